import json
import re


def evaluate(ctx: EvaluationContext) -> EvaluationResult:
    if ctx.experiment is None or ctx.experiment.item_expected_output is None:
        return EvaluationResult(scores=[], skipped="There is no expected output.")
    output = re.findall(r"\w+", text_of(ctx.observation.output).lower())
    expected = re.findall(r"\w+", text_of(ctx.experiment.item_expected_output).lower())
    f1 = 2 * common_length(output, expected) / max(len(output) + len(expected), 1)
    return EvaluationResult(scores=[Score(name="rouge_l", value=f1)])


def common_length(a: list[str], b: list[str]) -> int:
    above = [0] * (len(b) + 1)
    for word in a:
        row = [0]
        for j, other in enumerate(b):
            row.append(above[j] + 1 if word == other else max(above[j + 1], row[j]))
        above = row
    return above[-1]


def text_of(value) -> str:
    """A chat message's content; anything else that is not text, as JSON."""
    if isinstance(value, dict) and "role" in value:
        value = value.get("content")
    return value if isinstance(value, str) else "" if value is None else json.dumps(value, ensure_ascii=False)
