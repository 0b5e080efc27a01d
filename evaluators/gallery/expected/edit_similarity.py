import json


def evaluate(ctx: EvaluationContext) -> EvaluationResult:
    if ctx.experiment is None or ctx.experiment.item_expected_output is None:
        return EvaluationResult(scores=[], skipped="There is no expected output.")
    output, expected = text_of(ctx.observation.output), text_of(ctx.experiment.item_expected_output)
    similarity = 1 - distance(output, expected) / max(len(output), len(expected), 1)
    return EvaluationResult(scores=[Score(name="edit_similarity", value=similarity)])


def distance(a: str, b: str) -> int:
    """The fewest insertions, deletions and substitutions. The time grows with the product of the lengths."""
    above = list(range(len(b) + 1))
    for i, letter in enumerate(a, 1):
        row = [i]
        for j, other in enumerate(b):
            row.append(min(above[j + 1] + 1, row[j] + 1, above[j] + (letter != other)))
        above = row
    return above[-1]


def text_of(value) -> str:
    """A chat message's content; anything else that is not text, as JSON."""
    if isinstance(value, dict) and "role" in value:
        value = value.get("content")
    return value if isinstance(value, str) else "" if value is None else json.dumps(value, ensure_ascii=False)
