FIELD = "confidence"
LOW, HIGH = 0, 1


def evaluate(ctx: EvaluationContext) -> EvaluationResult:
    output = ctx.observation.output
    value = output.get(FIELD) if isinstance(output, dict) else output
    try:
        in_range = not isinstance(value, bool) and LOW <= float(value) <= HIGH
    except (TypeError, ValueError):
        return EvaluationResult(scores=[Score(name="in_range", value=False, comment="Not a number")])
    return EvaluationResult(scores=[Score(name="in_range", value=in_range, comment=str(value))])
