"""Experiments and their results, from records in the shapes of Langfuse's `/experiments` and `/experiment-items`."""

from collections.abc import Collection, Sequence
from datetime import datetime
from math import ceil

from django.db.models import Count, Q

from evalhub.db import OBSERVATIONS, SCORES, write_transaction
from evalhub.lib.text import as_text, decode, dump_json
from evalhub.masking.masks import mask_of
from evalhub.traces.ids import stored_id
from evalhub.traces.ingest.otlp import Span
from evalhub.traces.ingest.pieces import Piece
from evalhub.traces.models import Observation
from scoring.experiments.intake import find_sources, link_experiment_items, open_experiment
from scoring.experiments.models import Experiment, RunItem

from .copying import Change, Copier, Kind, date_of, owner_among
from .datasets import Datasets
from .remote import Json
from .traces import copy_files, store_imported

_OF_ITEM = {
    "expectedOutput": "langfuse.experiment.item.expected_output",
    "experimentItemMetadata": "langfuse.experiment.item.metadata",
}


class Experiments(Kind):
    """They get no evaluators, so nothing scores them unless someone asks for that."""

    name = "experiments"
    volatile = ("updatedAt", "startTime", "endTime", "itemCount")

    @staticmethod
    def moment_of_items(given: Json) -> datetime:
        """A time at which the dataset's items were as the experiment saw them. Raises ValueError."""
        return date_of(given, "createdAt", "startTime")

    def states(self, local_ids: Collection[str]) -> dict[str, object]:
        rows = self.project.experiments.filter(public_id__in=local_ids)
        return {row[0]: row[1:] for row in rows.values_list("public_id", "name", "description", "metadata")}

    def write_one(self, change: Change) -> str:
        record, mask = change.record, mask_of(self.project.pk)
        shown = {"name": record["name"], "description": mask.text(record.get("description") or "")}
        shown["metadata"] = mask.data(record.get("metadata"))
        dataset = self.project.datasets.filter(pk=self.copier.local_number(Datasets, record.get("datasetId"))).first()
        with write_transaction(self.project.pk, SCORES):
            if not self.project.experiments.filter(public_id=change.local_id).update(**shown):
                experiment = Experiment(project=self.project, public_id=change.local_id, dataset=dataset, **shown)
                experiment.created_at = date_of(record, "createdAt", "startTime")
                experiment.dataset_version = dataset.version if dataset else 0
                settle(open_experiment(experiment, []))
        return change.local_id


def settle(experiment: Experiment) -> None:
    """Make a new experiment one of the past, which lacks none of the items that were added to its dataset since."""
    if dataset := experiment.dataset:
        experiment.expected_items = dataset.active_items().filter(created_at__lte=experiment.created_at).count()
    experiment.updated_at = experiment.created_at
    experiment.save(update_fields=["expected_items", "updated_at"])
    experiment.stored_assignments.all().delete()


def expect_as_many(copier: Copier, summary: Json) -> None:
    """Make an imported experiment lack the results that another evalhub counts and that are not here."""
    own = copier.copies(Experiments).filter(key=summary["id"]).exclude(state="").values("local_id")
    if experiment := copier.project.experiments.filter(public_id__in=own).first():
        here = experiment.items.aggregate(results=Count("pk"), items=Count("item_id", distinct=True))
        lacking = ceil(max(summary["items"]["total"] - here["results"], 0) / max(summary["repetitions"], 1))
        expect(experiment, here["items"] + lacking)


def expect(experiment: Experiment, count: int) -> None:
    with write_transaction(experiment.project_id, SCORES):
        Experiment.objects.filter(pk=experiment.pk).update(expected_items=count)


class Results(Kind):
    """A result ties an experiment to an observation, or to the root of a trace."""

    name = "experiment results"
    step = 100

    def key(self, given: Json) -> str:
        ids = (given["experimentId"], given["experimentItemId"], stored_id(given["traceId"]))
        return dump_json([*map(str, ids), stored_id(given["id"] or "")])

    def owner(self, record: Json) -> str:
        return owner_among(self.project, record["traceId"])

    def states(self, local_ids: Collection[str]) -> dict[str, object]:
        rows = RunItem.objects.filter(project=self.project, trace_id__in={decode(id)[2] for id in local_ids})
        found = rows.values_list("experiment__public_id", "item_id", "trace_id", "span_id")
        keys = {dump_json([*ids, span]) for *ids, own in found for span in (own, "")}
        return dict.fromkeys(keys.intersection(local_ids))

    def write(self, changes: Sequence[Change]) -> None:
        places = [decode(change.local_id) for change in changes]
        runs = self.project.experiments.filter(public_id__in={place[0] for place in places})
        experiments = {one.public_id: one for one in runs}
        # An attempt at a larger group may have stored some of them.
        present = self.states([change.local_id for change in changes])
        spans, new, described, pieces = self._spans(places), [], [], []
        for change, (run_id, item_id, trace_id, span_id) in zip(changes, places, strict=True):
            experiment, span = experiments.get(run_id), spans.get((trace_id, span_id))
            if not experiment or not span:
                change.problem = f"Its {'trace' if experiment else 'experiment'} is not here."
                continue
            if change.local_id not in present:
                result = RunItem(project=self.project, experiment=experiment, item_id=item_id, is_linked=True)
                result.trace_id, result.span_id, result.observation = trace_id, span.span_id, span
                result.queued_at, result.started_at = date_of(change.record, "createdAt", "startTime"), span.start_time
                new.append((result, span))
            said = {key: as_text(change.record.get(name)) for name, key in _OF_ITEM.items()}
            if any(said.values()) and span.is_imported and not span.is_stand_in:
                described.append(change)
                pieces.append(Piece(Span(trace_id, span.span_id, attributes=said), Piece.Kind.UPDATE))
        for run in experiments.values():
            find_sources(run, [(one, row) for one, row in new if one.experiment == run])
        with write_transaction(self.project.pk, OBSERVATIONS, SCORES):
            RunItem.objects.bulk_create(one for one, _ in new)
        copy_files(self.copier, described)
        store_imported(self, described, pieces)
        link_experiment_items(self.project.pk, {span.pk for span in spans.values()})
        with write_transaction(self.project.pk, SCORES):
            for experiment in experiments.values():
                runs.filter(pk=experiment.pk).update(updated_at=experiment.updated_at)

    def _spans(self, places: list[list[str]]) -> dict[tuple[str, str], Observation]:
        """By the ids of the trace and the span. Under an empty span id is the trace's first root."""
        wanted = {(trace_id, span_id) for *_, trace_id, span_id in places}
        rows = self.project.observations.filter(trace_id__in={trace_id for trace_id, _ in wanted})
        rows = rows.filter(Q(span_id__in={span_id for _, span_id in wanted}) | Q(is_root=True))
        rows = rows.only("project", "trace_id", "span_id", "is_root", "is_imported", "is_stand_in")
        found: dict[tuple[str, str], Observation] = {}
        for row in rows.order_by("-start_time", "-pk"):
            found |= {(row.trace_id, id): row for id in ([row.span_id, ""] if row.is_root else [row.span_id])}
        return {key: row for key, row in found.items() if key in wanted}
