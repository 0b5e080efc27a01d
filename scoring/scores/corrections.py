"""A correction is the output as it should have been. It is stored as a score, and counts in no figure."""

from dataclasses import replace
from typing import Any, cast

from evaluators.contract.values import DataType, ScoreValue

from .models import CORRECTION

# Langfuse gives every correction this name.
NAME = "output"


def read_score(body: Any) -> ScoreValue:
    """A score that was sent. Unlike an evaluator's, it may be a correction. Raises ValueError."""
    if not isinstance(body, dict) or str(body.get("dataType")).upper() != CORRECTION:
        return ScoreValue.read(body)
    if not isinstance(body.get("value"), str) or not body["value"]:
        raise ValueError("The value of a correction must be text, and not empty.")
    score = ScoreValue.read(body | {"name": NAME, "dataType": DataType.TEXT})
    if score.config_id or not body.get("traceId"):
        raise ValueError("A correction is of a trace or an observation, so it needs a traceId, and it has no configId.")
    return replace(score, data_type=cast(DataType, CORRECTION))
