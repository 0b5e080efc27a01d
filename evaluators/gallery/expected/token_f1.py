import json
import re
from collections import Counter


def evaluate(ctx: EvaluationContext) -> EvaluationResult:
    if ctx.experiment is None or ctx.experiment.item_expected_output is None:
        return EvaluationResult(scores=[], skipped="There is no expected output.")
    output, expected = words(ctx.observation.output), words(ctx.experiment.item_expected_output)
    total = output.total() + expected.total()
    f1 = 2 * (output & expected).total() / total if total else 1
    return EvaluationResult(scores=[Score(name="token_f1", value=f1)])


def words(value) -> Counter:
    return Counter(re.findall(r"\w+", text_of(value).lower()))


def text_of(value) -> str:
    """A chat message's content; anything else that is not text, as JSON."""
    if isinstance(value, dict) and "role" in value:
        value = value.get("content")
    return value if isinstance(value, str) else "" if value is None else json.dumps(value, ensure_ascii=False)
