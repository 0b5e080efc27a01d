import json
import re
import unicodedata


def evaluate(ctx: EvaluationContext) -> EvaluationResult:
    if ctx.experiment is None or ctx.experiment.item_expected_output is None:
        return EvaluationResult(scores=[], skipped="There is no expected output.")
    same = words(ctx.observation.output) == words(ctx.experiment.item_expected_output)
    return EvaluationResult(scores=[Score(name="normalised_match", value=same)])


def words(value) -> list[str]:
    """A number keeps its sign and its decimal point."""
    text = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text_of(value).lower()))
    return re.findall(r"-?\d+(?:\.\d+)?|[^\W\d_]+", text)


def text_of(value) -> str:
    """A chat message's content; anything else that is not text, as JSON."""
    if isinstance(value, dict) and "role" in value:
        value = value.get("content")
    return value if isinstance(value, str) else "" if value is None else json.dumps(value, ensure_ascii=False)
