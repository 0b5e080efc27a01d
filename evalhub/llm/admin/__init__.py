from . import connections, prompts

__all__ = ["connections", "prompts"]
