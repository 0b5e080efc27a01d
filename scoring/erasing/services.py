from django.db import transaction

from evalhub.lib.secrets import seal
from evalhub.masking.models import Erasure
from evalhub.projects import audit
from evalhub.projects.models import Project
from evalhub.work.wakeups import Work, wake

from .belongings import Belongings


def order_erasure(project: Project, user_id: str) -> Erasure:
    """A worker carries it out. Neither the order nor the audit log has the id in readable form."""
    counts = Belongings(project, user_id).counts()
    with transaction.atomic():
        erasure = project.erasures.create(secrets=seal(user_id), counts=counts, ordered_by=audit.actor.get())
        audit.record(project.pk, f"Ordered erasure {erasure.pk} of a user (traces: {counts['traces']:,})")
        wake(Work.ERASE)
    return erasure
