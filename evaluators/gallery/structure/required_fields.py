import json
import re


def evaluate(ctx: EvaluationContext) -> EvaluationResult:
    if not ctx.reply and ctx.observation.tool_calls:
        return EvaluationResult(scores=[], skipped="This step only calls tools.")
    try:
        output = parsed(ctx.reply or "", ctx.parameters["allow_code_fence"])
    except (ValueError, RecursionError) as error:
        return EvaluationResult(scores=[Score(name="required_fields", value=False, comment=f"Not JSON: {error}")])
    required = ctx.parameters["required_fields"]
    missing = [name for name in required if not isinstance(output, dict) or output.get(name) is None]
    comment = f"Missing: {', '.join(missing)}" if missing else None
    return EvaluationResult(scores=[Score(name="required_fields", value=not missing, comment=comment)])


def parsed(text: str, allow_code_fence: bool):
    if fenced := re.fullmatch(r"```(?:json)?(.*)```", text.strip(), re.DOTALL | re.IGNORECASE):
        if not allow_code_fence:
            raise ValueError("It is in a code fence")
        text = fenced[1]
    return json.loads(text, parse_constant=refuse)


def refuse(word: str):
    raise ValueError(f"JSON has no {word}")
