"""Results that are stored, but that no worker has joined to their run yet."""

from django.db.models import QuerySet
from django.utils import timezone

from evalhub.traces.models import Arrival


def arriving_items(project_id: int) -> QuerySet[Arrival]:
    """Ask this before reading a run: every result that it does not find has been joined by then."""
    return Arrival.objects.filter(project=project_id, due_at__lte=timezone.now(), observation__is_item_root=True)
