"""LangSmith's projects, runs, feedback, datasets and examples, stored as its SDKs would have sent them here."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any
from uuid import UUID, uuid5

from evalhub.datasets.writing import Entry
from evalhub.db import write_transaction
from evalhub.lib.text import dump_json
from evalhub.media.references import references_in
from evalhub.media.services import store
from evalhub.traces.ingest.pieces import Piece
from scoring.langsmith import feedback
from scoring.langsmith.attachments import PREFIX
from scoring.langsmith.examples import Example, as_entry
from scoring.langsmith.ids import Kind as IdKind
from scoring.langsmith.ids import is_uuid
from scoring.langsmith.reading import read, read_time
from scoring.langsmith.runs import PROJECT_ID, as_span, read_run
from scoring.langsmith.storing import place
from scoring.langsmith.tracing_projects import (
    DEFAULT_NAME,
    NewProject,
    ProjectChange,
    change_tracing_project,
    create_tracing_project,
    tracing_projects,
)

from . import datasets
from .copying import IMPORTS, KEPT, Change, Copier, Kind, date_of, owner_among, reason
from .experiments import Experiments, expect, settle
from .models import span_key
from .remote import Json, SourceError
from .scores import Scores
from .traces import Files, Observations, copy_files

EXAMPLE_FIELDS = [
    *("id", "dataset_id", "inputs", "outputs", "metadata", "source_run_id", "attachment_urls"),
    *("created_at", "modified_at"),
]
_COSTS = {"input": "prompt_cost", "output": "completion_cost", "total": "total_cost"}
_TOKENS = {"input_tokens": "prompt_tokens", "output_tokens": "completion_tokens", "total_tokens": "total_tokens"}
_NOT_SENT = {*_COSTS.values(), *_TOKENS.values(), "first_token_time", "s3_urls", "thread_id"}
_OBSERVATION = "langfuse.observation."
# What an SDK sends is from the API, whatever it says of itself, so imported and later experiments compare.
_SOURCES = {"app": "ANNOTATION", "auto_eval": "EVAL"}


def _attachments(kind: Kind, change: Change, links: Json | None) -> dict[str, str]:
    """The references to the stored files, by name. A record is stored without a file that cannot be had."""
    references = {}
    for key, link in (links or {}).items():
        if key.startswith(PREFIX):
            try:
                answer = kind.remote.download(link["presigned_url"])
            except SourceError as error:
                change.problem = f"It was stored without an attachment. {reason(error)}"
            else:
                content_type = link.get("mime_type") or answer.headers.get("Content-Type", "")
                references[key.removeprefix(PREFIX)] = store(kind.project, answer.content, content_type)
    ids = {one.media_id for one in references_in(dump_json(references))}
    kind.copier.written[Files.name] += len(ids - kind.copier.local_ids(Files, ids).keys())
    kind.copier.copy(Files, [{"id": id} for id in sorted(ids)])
    return references


def _own_id(kind: Kind, numbered: IdKind, id: str) -> str:
    """Another evalhub makes UUIDs from the numbers of its rows as this one does, so they would be taken for ours."""
    return str(uuid5(UUID(id), kind.copier.source)) if is_uuid(id) and numbered.number(UUID(id)) else id


class Datasets(datasets.Datasets):
    def read(self, given: Json) -> Json:
        metadata = given.get("metadata") or {}
        if (data_type := given.get("data_type") or "kv") != "kv":
            metadata = metadata | {"ls_data_type": data_type}
        return {name: given.get(name) for name in ("id", "name", "description")} | {
            "metadata": metadata or None,
            "inputSchema": given.get("inputs_schema_definition"),
            "expectedOutputSchema": given.get("outputs_schema_definition"),
            "createdAt": given.get("created_at"),
        }


class Examples(datasets.Items):
    def read(self, given: Json) -> Json:
        dates = {"createdAt": given.get("created_at"), "updatedAt": given.get("modified_at")}
        return given | dates | {"datasetId": given["dataset_id"]}

    def find(self, record: Json) -> str:
        return _own_id(self, IdKind.EXAMPLE, self.key(record))

    def owner(self, record: Json) -> str:
        return owner_among(self.project, None, record.get("source_run_id"))

    def entry(self, change: Change) -> Entry:
        record = change.record
        example = read(Example, {name: record.get(name) for name in ("id", "inputs", "outputs", "metadata")})
        example.media = _attachments(self, change, record.get("attachment_urls"))
        return as_entry(example, Entry(change.local_id, source_span_id=record.get("source_run_id") or ""))


class Sessions(Kind):
    """A tracing project, which is an environment here. One of the same name that is here already gets the runs."""

    name = "tracing projects"

    def read(self, given: Json) -> Json:
        names = ("id", "name", "description", "extra", "start_time", "end_time", "reference_dataset_id")
        return {name: given.get(name) for name in (*names, "num_examples")}

    def find(self, record: Json) -> str:
        same = tracing_projects(self.project).filter(name=record["name"], experiment=None).first()
        return str(same.uuid if same else UUID(record["id"]))

    def states(self, local_ids: Collection[str]) -> dict[str, object]:
        rows = tracing_projects(self.project).filter(uuid__in=local_ids)
        return {str(row[0]): row[1:] for row in rows.values_list("uuid", "name", "description", "extra")}

    def write_one(self, change: Change) -> str:
        record = dict(change.record)
        if stored := tracing_projects(self.project).filter(uuid=change.local_id).first():
            changed = {name: record[name] for name in ProjectChange.__struct_fields__}
            change_tracing_project(stored, read(ProjectChange, changed))
            if stored.experiment and record["num_examples"]:
                expect(stored.experiment, record["num_examples"])
            return change.local_id
        if record["reference_dataset_id"]:
            if self.project.experiments.filter(public_id=change.local_id).exists():
                raise ValueError(KEPT)
            if not (number := self.copier.local_number(Datasets, record["reference_dataset_id"])):
                raise ValueError("Its dataset is not here.")
            record["reference_dataset_id"] = IdKind.DATASET.uuid(number)
        with write_transaction(self.project.pk, IMPORTS):
            if experiment := create_tracing_project(self.project, read(NewProject, record)).experiment:
                settle(experiment)
                expect(experiment, record["num_examples"] or experiment.expected_items)
        return change.local_id


class ExperimentSessions(Sessions, Experiments):
    name = Experiments.name

    @staticmethod
    def moment_of_items(given: Json) -> datetime:
        """`evaluate` notes the latest change among the examples that it ran on."""
        with suppress(LookupError, TypeError, ValueError):
            return read_time(given["extra"]["metadata"]["dataset_version"])
        return date_of(given, "start_time")

    def find(self, record: Json) -> str:
        return str(UUID(record["id"]))


class Runs(Observations):
    def key(self, given: Json) -> str:
        return span_key(given.get("trace_id") or given["id"], given["id"])

    def write(self, changes: Sequence[Change]) -> None:
        homes = self.copier.local_ids(Sessions, {change.record.get("session_id") for change in changes})
        examples = self.copier.local_ids(Examples, {change.record.get("reference_example_id") for change in changes})
        pieces = [self._piece(change, homes, examples) for change in changes]
        copy_files(self.copier, changes)
        spans = [piece.span for piece in pieces]
        place(self.project, spans, DEFAULT_NAME)
        for span in spans:
            span.attributes.pop(PROJECT_ID, None)
            # `Results` joins a root to its experiment. A worker that did would also start the dataset's evaluators.
            span.attributes.pop("langfuse.experiment.item.root_observation_id", None)
        self.store(changes, pieces)

    def _piece(self, change: Change, homes: dict[str, str], examples: dict[str, str]) -> Piece:
        record = change.record
        if not record["start_time"]:
            raise ValueError("It has no start time.")
        sent = {name: value for name, value in record.items() if name not in _NOT_SENT}
        if example := examples.get(record.get("reference_example_id", "")):
            sent["reference_example_id"] = example
        run = read_run(sent | {"session_id": homes.get(record.get("session_id", ""), record.get("session_id"))})
        run.trace_id, run.media = run.trace_id or run.id, _attachments(self, change, record.get("s3_urls"))
        span = as_span(run)
        if thread := record.get("thread_id"):
            span.attributes["session.id"] = thread
        # LangSmith adds a run's tokens and costs to those of its ancestors, so only a call's are its own.
        if run.run_type in ("llm", "embedding"):
            if record.get("total_cost") is not None:
                costs = {side: float(record[name]) for side, name in _COSTS.items() if record.get(name) is not None}
                span.attributes[f"{_OBSERVATION}cost_details"] = dump_json(costs)
            if record.get("total_tokens"):
                usage = {key: record[name] for key, name in _TOKENS.items() if record.get(name) is not None}
                span.attributes.setdefault("langsmith.metadata.usage_metadata", dump_json(usage))
            if first := record.get("first_token_time"):
                span.attributes.setdefault(f"{_OBSERVATION}completion_start_time", read_time(first).isoformat())
        return Piece(span)


def results_among(copier: Copier, runs: list[Any]) -> list[Json]:
    """The roots of experiments, as `Results` takes them."""
    roots = [run for run in runs if isinstance(run, dict) and run.get("reference_example_id")]
    experiments = copier.local_ids(Experiments, (run.get("session_id") for run in roots))
    examples = copier.local_ids(Examples, (run["reference_example_id"] for run in roots))
    return [
        {
            "experimentId": run["session_id"],
            "experimentItemId": examples.get(run["reference_example_id"], run["reference_example_id"]),
            "id": run.get("id"),
            "traceId": run.get("trace_id") or run.get("id"),
            "startTime": run.get("start_time"),
            "end": run.get("end_time"),
        }
        for run in roots
        if run.get("session_id") in experiments and not run.get("parent_run_id")
    ]


def _without_stored(record: Json) -> Json:
    return {name: value for name, value in record.items() if name != feedback.STORED}


class Feedback(Scores):
    def read(self, given: Json) -> Json:
        return {name: given.get(name) for name in (*feedback.Feedback.__struct_fields__, feedback.STORED)}

    def find(self, record: Json) -> str:
        return _own_id(self, IdKind.FEEDBACK, self.key(record))

    def owner(self, record: Json) -> str:
        return owner_among(self.project, record["trace_id"], record["run_id"], record["feedback_thread_id"])

    def write(self, changes: Sequence[Change]) -> None:
        sent = [read(feedback.Feedback, _without_stored(change.record)) for change in changes]
        runs = feedback.find_runs(self.project, {id for one in sent if (id := one.run_id or one.trace_id)})
        ids = {one.session_id for one in sent if one.session_id}
        homes = {str(row.uuid): row for row in tracing_projects(self.project).filter(uuid__in=ids)}
        bodies = []
        for change, one in zip(changes, sent, strict=True):
            stored, home = change.record[feedback.STORED] or {}, homes.get(str(one.session_id))
            if stored and not (one.run_id or one.feedback_thread_id or home):
                raise ValueError("Its experiment is not one that LangSmith's API lists.")
            body = feedback.as_score(one, runs.get(str(one.run_id or one.trace_id)), home)
            body["source"] = _SOURCES.get(one.feedback_source.type, "API")
            body |= {name: stored[name] for name in ("source", "dataType", "metadata") if name in stored}
            bodies.append(body | ({"observationId": None} if stored.get("isOfTrace") else {}))
        self.store(changes, bodies)
