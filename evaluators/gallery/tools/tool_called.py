def evaluate(ctx: EvaluationContext) -> EvaluationResult:
    if not (tool := ctx.parameters["tool"].strip()):
        raise ValueError("The parameter tool must name a tool.")
    called = [run.name for run in ctx.trajectory]
    comment = f"Called: {', '.join(called[:100]) or 'nothing'}"
    return EvaluationResult(scores=[Score(name="tool_called", value=tool in called, comment=comment)])
