"""Scores that an application sends. One with a known id replaces that score, so sending twice doubles nothing."""

import secrets
from copy import copy
from functools import partial
from typing import Any

from django.contrib.auth.models import User
from django.utils import timezone

from evalhub.api.spelling import misspellings
from evalhub.db import SCORES, Given, Prepared, insert_rows, update_rows, write_transaction
from evalhub.db.keyset import Keyset
from evalhub.lib.limits import check_entries
from evalhub.masking.scores import mask_scores
from evalhub.projects import audit
from evalhub.projects.models import Project
from evalhub.traces.ids import MAX_ID_BYTES, is_too_long
from evalhub.traces.ingest.langfuse_events import read_time
from evalhub.traces.ingest.mapping import clean_environment
from evalhub.traces.ingest.mapping.observation import MAX_ID_LENGTH
from evalhub.traces.ingest.storing import WRITE_TIMEOUT_SECONDS
from evaluators.contract.values import DataType, ScoreValue
from scoring.executions.evaluation import NamedConfigs
from scoring.experiments.models import RunItem
from scoring.models import Score
from scoring.review.filling import fill_review_queues

from .corrections import read_score
from .models import EVALUATOR_ID_PREFIX, ScoreQuerySet

_PER_TRANSACTION = 500
_TARGETS = {
    "traceId": "trace_id",
    "observationId": "span_id",
    "sessionId": "session_id",
    "datasetRunId": "experiment_id",
}
_FIELDS = {*_TARGETS, "id", "name", "value", "dataType", "comment", "metadata", "configId"}
_FIELDS |= {"source", "environment", "queueId", "timestamp"}
# What the parser leaves of numbers that JSON does not have, and what the SDKs write for them.
_NOT_FINITE = ("NaN", "Infinity", "-Infinity")

_run_items = Prepared(
    lambda: RunItem.objects.filter(project_id=Given("project"), trace_id__one_of=Given("traces")).values("trace_id")
)
_same_scores = Prepared(
    lambda: Score.objects.filter(
        project_id=Given("project"), sent_id__one_of=Given("ids"), sent_id__isnull=False
    ).values("id", "sent_id", "timestamp", "comment", "metadata")
)


def store_scores(
    project: Project, bodies: list[Any], author: User | None = None, *, imported: bool = False
) -> list[str | ValueError]:
    """For each body, the id of its score or what is wrong with it. A bad one costs no other.

    An `imported` score may be an evaluator's, need not fit its config as that is today, and fills no review queue.
    """
    check_entries(len(bodies), "scores")
    read = [_attempt(partial(_read, imported=imported), body) for body in mask_scores(project.pk, bodies)]
    configs = NamedConfigs(project.pk, (entry[0] for entry in read if isinstance(entry, tuple)))
    lenient = {str(pk) for pk in project.score_configs.values_list("pk", flat=True)} if imported else set()
    outcomes: list[str | ValueError] = []
    rows: dict[str, dict[str, Any]] = {}
    for entry in read:
        if isinstance(entry, ValueError):
            outcomes.append(entry)
            continue
        sent, columns = entry
        problem = _attempt(configs.enforce, fitted := copy(sent))
        if problem and sent.config_id not in lenient:
            outcomes.append(problem)
        else:
            row = columns | Score.values_of(sent if problem else fitted) | {"author_id": author and author.pk}
            rows[row["sent_id"]] = _merged(rows[row["sent_id"]], row) if row["sent_id"] in rows else row
            outcomes.append(row["sent_id"])
    valid = list(rows.values())
    for start in range(0, len(valid), _PER_TRANSACTION):
        _write(project, valid[start : start + _PER_TRANSACTION], imported=imported)
    return outcomes


def delete_sent_scores(project: Project, scores: ScoreQuerySet) -> None:
    count = 0
    for ids in Keyset("pk").pages(scores.sent().values_list("pk", flat=True), _PER_TRANSACTION):
        with write_transaction(project.pk, SCORES):
            count += Score.objects.filter(pk__in=ids).delete()[0]
    audit.record(project.pk, f"Deleted {count:,} of the project's scores")


def _attempt(function: Any, argument: Any) -> Any:
    try:
        return function(argument)
    except ValueError as error:
        # Without its traceback and its cause, which would keep their frames.
        return ValueError(str(error))


def _read(body: Any, *, imported: bool) -> tuple[ScoreValue, dict[str, Any]]:
    if isinstance(body, dict) and (problems := misspellings(body, _FIELDS)):
        raise ValueError(" ".join(f"{key}: {problem}" for key, problem in problems.items()))
    score = read_score(_with_upper_case_type(body))
    try:
        if score.value in _NOT_FINITE and not (score.is_typed and score.data_type is not DataType.NUMERIC):
            raise ValueError(f"a NUMERIC value must be a finite number, not {score.value}")
        row: dict[str, Any] = {field: _id(body, key) for key, field in _TARGETS.items()}
        if sum(bool(row[field]) for field in ("trace_id", "session_id", "experiment_id")) != 1:
            raise ValueError("it needs exactly one of traceId, sessionId and datasetRunId")
        if row["span_id"] and not row["trace_id"]:
            raise ValueError("observationId needs traceId")
        row["sent_id"] = _text(body, "id", 255) or secrets.token_hex(12)
        if row["sent_id"].startswith(EVALUATOR_ID_PREFIX) and row["sent_id"][len(EVALUATOR_ID_PREFIX) :].isdigit():
            raise ValueError(f"ids of the form {EVALUATOR_ID_PREFIX}123 are those of evaluators' scores")
        row["source"] = str(body.get("source") or Score.Source.API.value).upper()
        if row["source"] not in (Score.Source.values if imported else (Score.Source.API, Score.Source.ANNOTATION)):
            raise ValueError("the source must be API or ANNOTATION")
        row["environment"] = clean_environment(_text(body, "environment", MAX_ID_LENGTH))
        row["queue_id"] = _text(body, "queueId", MAX_ID_LENGTH)
        row["timestamp"] = read_time(body, "timestamp") or timezone.now()
    except ValueError as error:
        raise ValueError(f"Score “{score.name}”: {error}.") from None
    return score, row


def _text(body: dict[str, Any], key: str, max_length: int) -> str:
    value = body.get(key)
    if value is not None and (not isinstance(value, str) or len(value) > max_length):
        raise ValueError(f"{key} must be text of at most {max_length} characters")
    return value or ""


def _id(body: dict[str, Any], key: str) -> str:
    if key not in ("traceId", "observationId"):
        return _text(body, key, MAX_ID_LENGTH)
    if is_too_long(identifier := _text(body, key, MAX_ID_BYTES)):
        raise ValueError(f"{key} may have at most {MAX_ID_BYTES} bytes in UTF-8")
    return identifier


def _with_upper_case_type(body: Any) -> Any:
    kind = body.get("dataType") if isinstance(body, dict) else None
    return body | {"dataType": kind.upper()} if isinstance(kind, str) else body


def _merged(earlier: dict[str, Any], later: dict[str, Any]) -> dict[str, Any]:
    """The score keeps its date, and whatever the later body leaves out."""
    kept = {key: earlier[key] for key in ("comment", "metadata") if not later[key]}
    return later | kept | {"timestamp": earlier["timestamp"]}


def _write(project: Project, rows: list[dict[str, Any]], *, imported: bool) -> None:
    with write_transaction(project.pk, SCORES, timeout=WRITE_TIMEOUT_SECONDS):
        traces = {row["trace_id"] for row in rows}
        tried = {item["trace_id"] for item in _run_items(project=project.pk, traces=traces)}
        rows = [row | {"in_experiment": bool(row["experiment_id"]) or row["trace_id"] in tried} for row in rows]
        now = {"updated_at": timezone.now()}
        same = _same_scores(project=project.pk, ids=[row["sent_id"] for row in rows])
        stored = {row["sent_id"]: row for row in same}
        known = [(stored[row["sent_id"]], row) for row in rows if row["sent_id"] in stored]
        update_rows(Score, [{"id": earlier["id"]} | _merged(earlier, row) | now for earlier, row in known])
        new = [row for row in rows if row["sent_id"] not in stored]
        insert_rows(Score, new, shared=now | {"project_id": project.pk})
        if not imported:
            fill_review_queues(project.pk, traces)
