from django.apps import AppConfig


class RulesConfig(AppConfig):
    name = "rules"

    def ready(self) -> None:
        """Workers and commands need these receivers too."""
        from . import deletion, retries  # noqa: F401
        from .checks import stops  # noqa: F401
