def evaluate(ctx: EvaluationContext) -> EvaluationResult:
    output = ctx.observation.output
    return EvaluationResult(
        scores=[
            Score(name="has_output", value=bool(output)),
        ]
    )
