from . import batches, executions, scores

__all__ = ["batches", "executions", "scores"]
