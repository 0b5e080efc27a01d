def evaluate(ctx: EvaluationContext) -> EvaluationResult:
    if (budget := ctx.parameters["budget_usd"]) < 0:
        raise ValueError("The parameter budget_usd must not be negative.")
    steps = ctx.trace or [ctx.observation]
    costs = [step.cost for step in steps if step.cost is not None]
    # Each answer of a model has a cost. A call that wraps another leaves the counting to that one.
    parents = {step.parent_id for step in steps if step.parent_id}
    calls = [step for step in steps if step.type == "GENERATION" and step.output and step.id not in parents]
    is_partial = any(step.cost is None for step in [*calls, *(step for step in steps if step.usage)])
    cost = sum(costs)
    if cost <= budget and (is_partial or not costs):
        return EvaluationResult(scores=[], skipped="The cost is unknown.")
    return EvaluationResult(scores=[Score(name="within_cost", value=cost <= budget, comment=f"${cost:.5f}")])
