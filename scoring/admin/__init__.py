from . import batches, configs, executions, scores

__all__ = ["batches", "configs", "executions", "scores"]
