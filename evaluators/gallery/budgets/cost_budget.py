BUDGET_USD = 0.01


def evaluate(ctx: EvaluationContext) -> EvaluationResult:
    calls = [item for item in ctx.trace or [ctx.observation] if item.usage or item.cost is not None]
    if not calls or any(call.cost is None for call in calls):
        return EvaluationResult(scores=[], skipped="The cost is unknown.")
    cost = sum(call.cost for call in calls)
    return EvaluationResult(scores=[Score(name="within_cost", value=cost <= BUDGET_USD, comment=f"${cost:.5f}")])
