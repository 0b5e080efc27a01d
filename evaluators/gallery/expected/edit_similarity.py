import json
import unicodedata
from contextlib import suppress

from rapidfuzz.distance import Levenshtein


def evaluate(ctx: EvaluationContext) -> EvaluationResult:
    if ctx.experiment is None or ctx.experiment.expected_reply is None:
        return EvaluationResult(scores=[], skipped="There is no expected output.")
    if not ctx.reply and ctx.observation.tool_calls:
        return EvaluationResult(scores=[], skipped="This step only calls tools.")
    output, expected = comparable(ctx.reply or ""), comparable(ctx.experiment.expected_reply)
    similarity = 1.0 if output == expected else Levenshtein.normalized_similarity(output, expected)
    return EvaluationResult(scores=[Score(name="edit_similarity", value=similarity)])


def comparable(text: str) -> str:
    """JSON in one layout, and each accented letter in one encoding."""
    if text.lstrip().startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            text = json.dumps(json.loads(text), ensure_ascii=False, sort_keys=True)
    return unicodedata.normalize("NFC", text)
