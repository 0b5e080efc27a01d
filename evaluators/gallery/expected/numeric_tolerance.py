import json
import math
import re

RELATIVE, ABSOLUTE = 0.01, 0.0


def evaluate(ctx: EvaluationContext) -> EvaluationResult:
    if ctx.experiment is None or ctx.experiment.item_expected_output is None:
        return EvaluationResult(scores=[], skipped="There is no expected output.")
    output, expected = last_number(ctx.observation.output), last_number(ctx.experiment.item_expected_output)
    if expected is None:
        return EvaluationResult(scores=[], skipped="The expected output has no number.")
    close = output is not None and math.isclose(output, expected, rel_tol=RELATIVE, abs_tol=ABSOLUTE)
    return EvaluationResult(scores=[Score(name="within_tolerance", value=close, comment=f"{output} for {expected}")])


def last_number(value) -> float | None:
    """Commas are taken to separate thousands."""
    numbers = re.findall(r"(?<![\w.])-?(?:\d+(?:,\d{3})*(?:\.\d+)?|\.\d+)(?:[eE][-+]?\d+)?", text_of(value))
    return float(numbers[-1].replace(",", "")) if numbers else None


def text_of(value) -> str:
    """A chat message's content; anything else that is not text, as JSON."""
    if isinstance(value, dict) and "role" in value:
        value = value.get("content")
    return value if isinstance(value, str) else "" if value is None else json.dumps(value, ensure_ascii=False)
