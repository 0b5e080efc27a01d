"""Changes to a user's account, which belongs to no project, as the audit logs of the projects tell them."""

from functools import partial

from django.contrib.auth.models import User
from django.db import transaction

from . import audit
from .models import Project
from .sessions import end_sessions_of


def record_for(user: User, *changes: str, made_in: Project | None = None) -> None:
    """Record them in each project that is open to the user, and in the one whose pages they were made in."""
    concerned = {*Project.objects.open_to(user).values_list("pk", flat=True), *([made_in.pk] if made_in else [])}
    for project_id in sorted(concerned):
        audit.record(project_id, *changes)


@transaction.atomic
def save_user(user: User, *, made_in: Project | None = None) -> None:
    """Save an existing user's name, address and flags, and record what differs from the stored ones."""
    old = User.objects.select_for_update().get(pk=user.pk)
    changes = {
        "username": f"Renamed the user {old} to {user}",
        "email": f"Changed the address of {user} from {old.email or 'none'} to {user.email or 'none'}",
        "is_active": f"{'Activated' if user.is_active else 'Deactivated'} the user {user}",
        "is_superuser": f"Made {user} administrator" if user.is_superuser else f"Removed {user} as administrator",
    }
    changes = {field: words for field, words in changes.items() if getattr(old, field) != getattr(user, field)}
    if not changes:
        return
    user.save(update_fields=list(changes))
    record_for(old if old.is_superuser else user, *changes.values(), made_in=made_in)
    if "is_active" in changes:
        # Activating ends them too, since the user may have been deactivated in some other way.
        transaction.on_commit(partial(end_sessions_of, user))
