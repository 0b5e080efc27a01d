"""Reads what `perform_eval` returned: feedback as LangSmith's SDK takes it, or one score per key as its editor does."""

import json
from typing import Any

from evalhub.lib.text import clean

from .values import DataType, describe

_MAIN_FIELDS = frozenset({"key", "score", "value", "comment"})
_IDS = frozenset({"source_run_id", "target_run_id", "sourceRunId", "targetRunId"})
# Each of these holds an object.
_DETAILS = frozenset(
    {"metadata", "extra", "correction", "evaluator_info", "evaluatorInfo", "feedback_config", "feedbackConfig"}
)


def read_feedback(returned: Any, name: str) -> tuple[list[dict[str, Any]], str]:
    """Return the scores, or the reason to skip. `name` is the evaluator's. Raises ValueError."""
    read = _scores_in(returned, name)
    if scores := [score for score in read if score["value"] is not None]:
        return scores, ""
    comments = (score["comment"] for score in read if isinstance(score.get("comment"), str))
    return [], clean(" ".join(comments).strip()) or "The evaluator returned no feedback."


def _scores_in(returned: Any, name: str) -> list[dict[str, Any]]:
    if isinstance(returned, dict) and isinstance(returned.get("results"), list):
        returned = returned["results"]
    if isinstance(returned, list):
        feedback = [_listed(each) for each in returned]
    elif isinstance(returned, dict):
        if not _is_one_feedback(returned):
            return [{"name": key, "value": value} for key, value in returned.items()]
        feedback = [returned]
    elif returned is None or returned == "":
        raise ValueError(f'perform_eval returned {describe(returned)}. It must return scores, as in {{"correct": 1}}.')
    else:
        feedback = [{"score": returned}]
    return [_score(each, name) for each in feedback]


def _is_one_feedback(given: dict[str, Any]) -> bool:
    if isinstance(given.get("key"), str) and (len(given) == 1 or len(given.keys() & _MAIN_FIELDS) > 1):
        return True
    others = given.keys() - _MAIN_FIELDS - _IDS
    has_only_details = all(key in _DETAILS and isinstance(given[key], dict | None) for key in others)
    return has_only_details and not given.keys().isdisjoint({"score", "value"})


def _listed(given: Any) -> dict[str, Any]:
    if not isinstance(given, dict) or not given.get("key"):
        raise ValueError('Each of several results must be an object with a key, as in {"key": "correct", "score": 1}.')
    return given


def _score(feedback: dict[str, Any], name: str) -> dict[str, Any]:
    """A score has one value. So a label beside a number goes into its metadata, as do the other fields."""
    if feedback.keys().isdisjoint({"score", "value", "comment"}):
        raise ValueError(f"The result {describe(feedback['key'])} needs a score or a value.")
    rest = {key: value for key, value in feedback.items() if value is not None}
    score = {"name": rest.pop("key", "") or name, "comment": rest.pop("comment", None)}
    score["value"] = rest.pop("score" if "score" in rest else "value", None)
    if feedback.get("score") is None and isinstance(score["value"], dict):
        score |= {"value": json.dumps(score["value"], ensure_ascii=False), "dataType": DataType.TEXT}
    if isinstance(rest.get("metadata"), dict):
        rest |= rest.pop("metadata")
    return score | {"metadata": rest or None}
