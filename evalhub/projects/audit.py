"""Who changed what. Services record their changes; the entrance that called them has said who is acting."""

from contextvars import ContextVar

from .models import AuditEntry

actor: ContextVar[str] = ContextVar("actor", default="the system")


def record(project_id: int, *changes: str) -> None:
    AuditEntry.objects.bulk_create(
        AuditEntry(project_id=project_id, actor=actor.get(), change=change) for change in changes
    )
