"""Makes the batch that scores runs again start from the parameters and gates that those runs are scored with."""

from typing import Any

from evalhub.lib.ids import parse_id
from evalhub.projects.middleware import ProjectRequest
from evalhub.ui.extending import extends
from scoring.batches.admin import BatchAdmin
from scoring.executions.assignments import Assignment, load_assignments, with_its_gates
from scoring.models import Batch


@extends(Batch)
class BatchOfExperiments(BatchAdmin):
    def get_changeform_initial_data(self, request: ProjectRequest) -> dict[str, Any]:
        """The dataset's assignment holds, since new runs get that one. Without it, the newest run's does."""
        initial = super().get_changeform_initial_data(request)
        if not initial["experiment"] or not initial["evaluators"]:
            return initial
        runs = request.project.experiments.filter(pk__in=map(parse_id, initial["experiment"])).order_by("created_at")
        owners = [*runs, *(run.dataset for run in runs if run.dataset)]
        known = {one.evaluator.pk: one for owner in owners for one in load_assignments(owner.stored_assignments)}
        chosen: list[Assignment | str] = []
        for given in initial["evaluators"]:
            chosen += with_its_gates(list(known.values()), parse_id(given)) or [given]
        return initial | {"evaluators": chosen}
