def evaluate(ctx: EvaluationContext) -> EvaluationResult:
    status = None
    for run in ctx.trajectory:
        found = run.result
        is_lookup = run.name == "lookup_order"
        if is_lookup and isinstance(found, dict):
            status = found.get("status", status)

    if status is None:
        why = "No order was looked up in this trace."
        return EvaluationResult(scores=[], skipped=why)

    score = Score(
        name="status_right",
        value=status in (ctx.reply or ""),
        comment=f"The tool said {status}.",
    )
    return EvaluationResult(scores=[score])
