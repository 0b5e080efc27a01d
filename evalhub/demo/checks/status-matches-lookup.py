def evaluate(ctx: EvaluationContext) -> EvaluationResult:
    lookups = [step.output for step in ctx.trace or [] if step.name == "lookup_order"]
    statuses = [found["status"] for found in lookups if isinstance(found, dict) and "status" in found]
    if not statuses:
        return EvaluationResult(scores=[], skipped="No order was looked up in this trace.")
    agrees = statuses[-1] in (ctx.observation.output_text or "")
    return EvaluationResult(scores=[Score(name="status_right", value=agrees, comment=f"The tool said {statuses[-1]}.")])
