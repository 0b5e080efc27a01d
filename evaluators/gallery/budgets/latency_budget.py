BUDGET_MS = 3000


def evaluate(ctx: EvaluationContext) -> EvaluationResult:
    latency = ctx.observation.latency_ms
    if latency is None:
        return EvaluationResult(scores=[], skipped="The latency is unknown.")
    return EvaluationResult(
        scores=[Score(name="within_latency", value=latency <= BUDGET_MS, comment=f"{latency:.0f} ms")]
    )
