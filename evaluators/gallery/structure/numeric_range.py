import json
import re
import unicodedata


def evaluate(ctx: EvaluationContext) -> EvaluationResult:
    low, high = ctx.parameters["min"], ctx.parameters["max"]
    if low > high:
        raise ValueError(f"The parameter min ({low}) is above max ({high}).")
    if not ctx.reply and ctx.observation.tool_calls:
        return EvaluationResult(scores=[], skipped="This step only calls tools.")
    text = re.sub(r"(?is)\A```(?:json)?(.*)```\Z", r"\1", (ctx.reply or "").strip())
    try:
        output = json.loads(text)
    except (ValueError, RecursionError):
        output = text
    value = number(str(output.get(ctx.parameters["field"]) if isinstance(output, dict) else output))
    if value is None:
        return EvaluationResult(scores=[Score(name="in_range", value=False, comment="Not a number")])
    return EvaluationResult(scores=[Score(name="in_range", value=low <= value <= high, comment=str(value))])


def number(text: str) -> float | None:
    """A comma separates thousands where it can, as in 1,234. Otherwise it is a decimal comma."""
    text = unicodedata.normalize("NFKC", text).strip().replace("\u2212", "-")
    is_grouped = re.fullmatch(r"[-+]?(?!0)\d{1,3}(,\d{3})+(\.\d+)?", text)
    text = text.replace(",", "" if is_grouped else ".")
    return float(text) if re.fullmatch(r"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?", text) else None
