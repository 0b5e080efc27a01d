import json
import re
from itertools import islice

from jsonschema import Draft202012Validator, SchemaError


def evaluate(ctx: EvaluationContext) -> EvaluationResult:
    schema = ctx.parameters["schema"]
    try:
        Draft202012Validator.check_schema(schema)
    except SchemaError as error:
        raise ValueError(f"The parameter schema is no valid JSON Schema. {error.json_path}: {error.message}") from None
    if not ctx.reply and ctx.observation.tool_calls:
        return EvaluationResult(scores=[], skipped="This step only calls tools.")
    try:
        output = parsed(ctx.reply or "", ctx.parameters["allow_code_fence"])
    except (ValueError, RecursionError) as error:
        return EvaluationResult(scores=[Score(name="schema_valid", value=False, comment=f"Not JSON: {error}")])
    errors = islice(Draft202012Validator(schema).iter_errors(output), 10)
    problems = [f"{error.json_path}: {error.message[:200]}" for error in errors]
    return EvaluationResult(scores=[Score(name="schema_valid", value=not problems, comment="\n".join(problems))])


def parsed(text: str, allow_code_fence: bool):
    if fenced := re.fullmatch(r"```(?:json)?(.*)```", text.strip(), re.DOTALL | re.IGNORECASE):
        if not allow_code_fence:
            raise ValueError("It is in a code fence")
        text = fenced[1]
    return json.loads(text, parse_constant=refuse)


def refuse(word: str):
    raise ValueError(f"JSON has no {word}")
