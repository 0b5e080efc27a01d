def evaluate(ctx: EvaluationContext) -> EvaluationResult:
    if (budget := ctx.parameters["budget_ms"]) < 0:
        raise ValueError("The parameter budget_ms must not be negative.")
    latency = ctx.observation.latency_ms
    if latency is None:
        return EvaluationResult(scores=[], skipped="The latency is unknown.")
    return EvaluationResult(scores=[Score(name="within_latency", value=latency <= budget, comment=f"{latency:.0f} ms")])
