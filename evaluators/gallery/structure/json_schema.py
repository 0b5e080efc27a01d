from jsonschema import Draft202012Validator

SCHEMA = {
    "type": "object",
    "properties": {
        "answer": {"type": "string"},
        "confidence": {"type": "number", "minimum": 0, "maximum": 1},
    },
    "required": ["answer", "confidence"],
}


def evaluate(ctx: EvaluationContext) -> EvaluationResult:
    errors = Draft202012Validator(SCHEMA).iter_errors(ctx.observation.output)
    problems = [f"{error.json_path}: {error.message[:200]}" for error in errors]
    return EvaluationResult(scores=[Score(name="schema_valid", value=not problems, comment="\n".join(problems[:10]))])
