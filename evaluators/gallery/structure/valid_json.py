import json
import re


def evaluate(ctx: EvaluationContext) -> EvaluationResult:
    if not ctx.reply and ctx.observation.tool_calls:
        return EvaluationResult(scores=[], skipped="This step only calls tools.")
    try:
        parsed(ctx.reply or "", ctx.parameters["allow_code_fence"])
    except (ValueError, RecursionError) as error:
        return EvaluationResult(scores=[Score(name="valid_json", value=False, comment=str(error))])
    return EvaluationResult(scores=[Score(name="valid_json", value=True)])


def parsed(text: str, allow_code_fence: bool):
    if fenced := re.fullmatch(r"```(?:json)?(.*)```", text.strip(), re.DOTALL | re.IGNORECASE):
        if not allow_code_fence:
            raise ValueError("It is in a code fence")
        text = fenced[1]
    return json.loads(text, parse_constant=refuse)


def refuse(word: str):
    raise ValueError(f"JSON has no {word}")
