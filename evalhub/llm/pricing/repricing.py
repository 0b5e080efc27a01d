"""Works out the cost of stored observations again, a few at a time, by the prices of now."""

from evalhub.db import OBSERVATIONS, among, update_rows, write_transaction
from evalhub.db.keyset import Keyset, Position
from evalhub.projects import audit
from evalhub.projects.models import Project
from evalhub.traces.ingest.measuring import Costs, costs_of
from evalhub.traces.models import Observation
from evalhub.work.wakeups import Work, wake

from ..models import Repricing
from .prices import PriceList

_OBSERVATIONS_PER_STEP = 500
_REPRICING = "repricing"


def start_repricing(project: Project) -> None:
    """One that is under way starts again, since the prices may have changed."""
    total = project.observations.count()
    with write_transaction(project.pk, _REPRICING):
        Repricing.objects.filter(project=project).delete()
        Repricing.objects.create(project=project, total=total)
        audit.record(project.pk, "Had the stored observations priced again")
        wake(Work.UPKEEP)


def stop_repricing(project: Project) -> None:
    Repricing.objects.filter(project=project).delete()


def reprice_some(project_id: int) -> None:
    """One step of the project's repricing, if it has one. The newest observations go first."""
    if (job := Repricing.objects.filter(project_id=project_id).first()) is None:
        return
    position = Position(job.last_start, job.last_id or 0) if job.last_start else None
    rest = Keyset("-start_time").after(Observation.objects.filter(project_id=project_id), position)
    page = list(rest.values_list("pk", "start_time")[:_OBSERVATIONS_PER_STEP])
    # Matches nothing if another worker takes this step first, or a person starts again.
    unmoved = Repricing.objects.filter(pk=job.pk, done=job.done)
    if not page:
        unmoved.delete()
        return
    costs = _other_costs(PriceList.of(project_id), [pk for pk, _ in page])
    with write_transaction(project_id, OBSERVATIONS):
        if unmoved.update(done=job.done + len(page), last_id=page[-1][0], last_start=page[-1][1]):
            # A span that was sent again meanwhile has been priced on its way in.
            stored = Observation.objects.filter(among("pk", [pk for pk, _ in costs])).values_list("pk", "revision")
            update_rows(Observation, [{"id": key[0], **costs[key]} for key in stored if key in costs])


def _other_costs(prices: PriceList, ids: list[int]) -> dict[tuple[int, int], Costs]:
    """Id and revision → the new costs, where they differ and the sender stated none."""
    calls = Observation.objects.filter(among("pk", ids)).exclude(model="")
    columns = ("pk", "revision", "model", "usage", "start_time", "content__details", "content__metadata")
    rows = calls.values_list(*columns, "cost", "input_cost", "output_cost")
    changed = {}
    for pk, revision, model, usage, start, details, metadata, *before in rows.iterator(50):
        if usage and not details.get("costs"):
            costs = costs_of(prices, model, usage, start, details, metadata)
            if list(costs.values()) != before:
                changed[pk, revision] = costs
    return changed
