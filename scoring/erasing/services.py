from contextlib import suppress

from evalhub.db import write_transaction
from evalhub.lib.secrets import UnreadableError, seal, unseal
from evalhub.masking.models import Erasure
from evalhub.projects import audit
from evalhub.projects.models import Project
from evalhub.work.wakeups import Work, wake

from .belongings import Belongings

_ERASURES = "erasures"


def order_erasure(project: Project, user_id: str) -> Erasure:
    """A worker carries it out. Neither the order nor the audit log has the id in readable form.

    While an erasure of the user is under way, that one is the answer.
    """
    counts = Belongings(project, user_id).counts()
    with write_transaction(project.pk, _ERASURES):
        for earlier in project.erasures.exclude(secrets=""):
            with suppress(UnreadableError):
                if unseal(earlier.secrets) == user_id:
                    return earlier
        erasure = project.erasures.create(secrets=seal(user_id), counts=counts, ordered_by=audit.actor.get())
        audit.record(project.pk, f"Ordered erasure {erasure.pk} of a user (traces: {counts['traces']:,})")
        wake(Work.ERASE)
    return erasure
