from . import connections, evaluators, modules

__all__ = ["connections", "evaluators", "modules"]
