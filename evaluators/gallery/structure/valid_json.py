import json


def evaluate(ctx: EvaluationContext) -> EvaluationResult:
    output, text = ctx.observation.output, ctx.observation.output_text
    if isinstance(output, dict) and "role" in output and isinstance(output.get("content"), str):
        text = output["content"]
    try:
        json.loads(text or "", parse_constant=refuse)
    except ValueError as error:
        return EvaluationResult(scores=[Score(name="valid_json", value=False, comment=str(error))])
    return EvaluationResult(scores=[Score(name="valid_json", value=True)])


def refuse(word: str):
    raise ValueError(f"JSON has no {word}")
