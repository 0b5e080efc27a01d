"""LangSmith's feedback as scores. A score has one value, so its metadata holds whatever else the feedback says."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any
from uuid import UUID, uuid4

import msgspec
from django.core.exceptions import ValidationError
from django.db.models import Q

from evalhub.db import SCORES, update_rows, write_transaction
from evalhub.lib.text import as_text
from evalhub.projects.models import Project
from evaluators.contract.values import DataType
from scoring.models import Score
from scoring.scores.sent import store_scores
from scoring.scores.serializers import ScoreV3Serializer

from .ids import Kind, is_uuid, run_uuid, spellings
from .models import TracingProject
from .reading import Json, Strict, as_object, read
from .tracing_projects import tracing_projects

# The keys of a score's metadata that say how the feedback was sent. `holds` names the field that is the score's value.
SOURCE, _HOLDS = "feedback_source", "feedback_field"
SOURCES = {"API": "api", "EVAL": "model", "ANNOTATION": "app"}
_KEPT = ("value", "correction", "extra", "error", "feedback_config", "feedback_group_id", "session_id")
_NO_VALUE = "(no value)"
# The field in which a score that was not sent as feedback says what feedback cannot. An import reads it.
STORED = "evalhub"


class Source(msgspec.Struct):
    type: str = "api"
    metadata: Json | None = None


class Feedback(Strict, kw_only=True):
    id: UUID = msgspec.field(default_factory=uuid4)
    key: str
    run_id: UUID | None = None
    trace_id: UUID | None = None
    session_id: UUID | None = None
    feedback_thread_id: str = ""
    score: bool | float | None = None
    value: Any = None
    comment: str = ""
    correction: Any = None
    feedback_source: Source = msgspec.field(default_factory=Source)
    feedback_config: Json | None = None
    # As the JS SDK spells it.
    feedbackConfig: Json | None = None
    feedback_group_id: str | None = None
    extra: Json | None = None
    error: bool | None = None
    created_at: datetime | None = None
    # These tell LangSmith where it stores the run and for how long, which evalhub need not be told.
    modified_at: datetime | None = None
    start_time: datetime | None = None
    extend_trace_retention: bool = True
    _skip_trace_upgrade: bool = False


class RunPlace(msgspec.Struct):
    trace_id: str
    span_id: str
    environment: str


def find_runs(project: Project, ids: Iterable[UUID]) -> dict[str, RunPlace]:
    """Where the stored ones among these runs are, by their UUIDs."""
    rows = project.observations.filter(span_id__in=spellings(ids)).values_list(*RunPlace.__struct_fields__)
    return {run_uuid(row[1]): RunPlace(*row) for row in rows}


def as_score(feedback: Feedback, run: RunPlace | None, home: TracingProject | None) -> Json:
    """The body that `store_scores` takes. Feedback with only a comment or an error is text, and so in no mean."""
    fields = ("score", "value", "correction", "comment")
    holds = next((name for name in fields if getattr(feedback, name) not in (None, "")), "")
    value = getattr(feedback, holds) if holds else _NO_VALUE
    is_plain = holds in ("score", "value") and not isinstance(value, dict | list)
    kept = {name: getattr(feedback, name) for name in _KEPT} | {
        "feedback_config": feedback.feedback_config or feedback.feedbackConfig,
        "session_id": feedback.session_id and str(feedback.session_id),
        "source_info": feedback.feedback_source.metadata or None,
        SOURCE: feedback.feedback_source.type,
        _HOLDS: holds,
    }
    if is_plain:
        kept.pop(holds, None)
    return {
        "id": str(feedback.id),
        "name": feedback.key,
        "value": value if is_plain else as_text(value),
        "dataType": None if is_plain else DataType.TEXT,
        "comment": feedback.comment,
        "metadata": {name: one for name, one in kept.items() if one is not None},
        "timestamp": feedback.created_at and feedback.created_at.isoformat(),
        "environment": run.environment if run else home and home.environment,
        **_target(feedback, run, home),
    }


def _target(feedback: Feedback, run: RunPlace | None, home: TracingProject | None) -> Json:
    if run:
        return {"traceId": run.trace_id, "observationId": run.span_id}
    if id := feedback.run_id or feedback.trace_id:
        # If the run turns out to be no root, `join_runs` corrects the trace.
        return {"traceId": str(feedback.trace_id or id), "observationId": str(id)}
    if feedback.feedback_thread_id:
        return {"sessionId": feedback.feedback_thread_id}
    if home and home.experiment:
        return {"datasetRunId": home.experiment.public_id}
    raise ValidationError(f"The feedback “{feedback.key[:60]}” must be on a run, a thread or an experiment.")


def store_feedback(project: Project, sent: Sequence[Feedback]) -> list[str]:
    """Return what is wrong with those that were not stored."""
    if not sent:
        return []
    ids = {id for one in sent if (id := one.run_id or one.trace_id)}
    runs = find_runs(project, ids)
    homes = {row.uuid: row for row in tracing_projects(project).filter(uuid__in={one.session_id for one in sent})}
    bodies, problems = [], []
    for one in sent:
        try:
            bodies.append(as_score(one, runs.get(str(one.run_id or one.trace_id)), homes.get(one.session_id or one.id)))
        except ValidationError as error:
            problems += error.messages
    problems += [str(outcome) for outcome in store_scores(project, bodies) if isinstance(outcome, ValueError)]
    # A run may have been stored since it was looked for.
    join_runs(project, [id for id in ids if str(id) not in runs])
    return problems


def join_runs(project: Project, run_ids: Sequence[UUID]) -> None:
    """Give feedback that came before these runs their traces and their environments."""
    early = project.scores.sent().filter(trace_id__in=[str(id) for id in run_ids])
    rows = [row for row in early.values("id", *RunPlace.__struct_fields__) if is_uuid(row["span_id"])]
    runs = find_runs(project, (UUID(row["span_id"]) for row in rows))
    moved = [
        joined
        for row in rows
        if (run := runs.get(row["span_id"])) and (joined := row | msgspec.structs.asdict(run)) != row
    ]
    if moved:
        with write_transaction(project.pk, SCORES):
            update_rows(Score, moved)


def change_feedback(score: Score, change: Mapping[str, Any]) -> None:
    """A field that is null is cleared. Raises ValidationError."""
    before = as_feedback(score)
    after = {name: before[name] for name in ("key", "score", "value", "correction", "comment")} | dict(change)
    feedback = read(Feedback, after | {"run_id": before["id"]})
    new = as_score(feedback, None, None)
    kept = {name: one for name, one in (score.metadata or {}).items() if name not in ("value", "correction")}
    body = {name: new[name] for name in ("name", "value", "dataType", "comment")} | {
        "id": score.sent_id,
        "metadata": {SOURCE: SOURCES[score.source]} | kept | _without(new["metadata"], SOURCE),
        "traceId": score.trace_id,
        "observationId": score.span_id,
        "sessionId": score.session_id,
        "datasetRunId": score.experiment_id,
        "environment": score.environment,
        "source": score.source,
        "configId": score.config_id,
        "queueId": score.queue_id,
    }
    [outcome] = store_scores(score.project, [body], score.author)
    if isinstance(outcome, ValueError):
        raise ValidationError(str(outcome))
    if not feedback.comment:
        Score.objects.filter(pk=score.pk).update(comment="")


def _without(data: Json, key: str) -> Json:
    return {name: value for name, value in data.items() if name != key}


def with_feedback_id(id: UUID) -> Q:
    return Q(sent_id=str(id), sent_id__isnull=False) | Q(pk=Kind.FEEDBACK.number(id))


def as_feedback(score: Score) -> Json:
    """Any score, also one of an evaluator or of Langfuse's SDK."""
    metadata, value = score.metadata or {}, score.value
    is_feedback = _HOLDS in metadata
    kept = {name: metadata.get(name) if is_feedback else None for name in _KEPT}
    holds = metadata.get(_HOLDS, "value" if isinstance(value, str) else "score")
    if holds in ("score", "value") and kept.get(holds) is None:
        kept[holds] = value
    source_info = metadata.get("source_info") if is_feedback else metadata
    return {
        "score": None,
        **kept,
        "id": score.sent_id if is_uuid(score.sent_id or "") else Kind.FEEDBACK.uuid(score.pk),
        "key": score.name,
        "run_id": run_uuid(score.span_id or score.trace_id) if score.trace_id else None,
        "trace_id": run_uuid(score.trace_id) if score.trace_id else None,
        "session_id": next((id for id in (score.experiment_id, kept["session_id"]) if is_uuid(str(id))), None),
        "feedback_thread_id": score.session_id or None,
        "comment": score.comment or None,
        SOURCE: {
            "type": str(metadata.get(SOURCE) or SOURCES[score.source]),
            "metadata": as_object("info", source_info),
        },
        "created_at": score.timestamp,
        "modified_at": score.updated_at,
        **({} if is_feedback and score.source == Score.Source.API else {STORED: _stored(score)}),
    }


def _stored(score: Score) -> Json:
    stored = {"source": score.source, "dataType": score.data_type, "metadata": ScoreV3Serializer().get_metadata(score)}
    return stored | {"isOfTrace": bool(score.trace_id and not score.span_id)}
