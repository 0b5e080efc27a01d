REQUIRED = ["answer", "confidence"]


def evaluate(ctx: EvaluationContext) -> EvaluationResult:
    output = ctx.observation.output
    if not isinstance(output, dict):
        return EvaluationResult(scores=[Score(name="required_fields", value=False, comment="Not a JSON object")])
    missing = [name for name in REQUIRED if output.get(name) is None]
    comment = f"Missing: {', '.join(missing)}" if missing else None
    return EvaluationResult(scores=[Score(name="required_fields", value=not missing, comment=comment)])
