REQUIRED = {"lookup_order": ["order_id"], "refund": ["order_id", "amount"]}


def evaluate(ctx: EvaluationContext) -> EvaluationResult:
    calls = [call for call in ctx.observation.tool_calls if call.name in REQUIRED]
    if not calls:
        return EvaluationResult(scores=[], skipped="None of the listed tools was called.")
    missing = [
        f"{call.name}.{name}"
        for call in calls
        for name in REQUIRED[call.name]
        if not isinstance(call.arguments, dict) or call.arguments.get(name) is None
    ]
    comment = f"Missing: {', '.join(missing)}" if missing else None
    return EvaluationResult(scores=[Score(name="tool_arguments", value=not missing, comment=comment)])
