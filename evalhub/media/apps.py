from django.apps import AppConfig


class MediaConfig(AppConfig):
    name = "evalhub.media"

    def ready(self) -> None:
        from . import sweeping  # noqa: F401
