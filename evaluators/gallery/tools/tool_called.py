TOOL = "lookup_order"


def evaluate(ctx: EvaluationContext) -> EvaluationResult:
    called = [call.name for call in ctx.observation.tool_calls]
    comment = f"Called: {', '.join(called) or 'nothing'}"
    return EvaluationResult(scores=[Score(name="tool_called", value=TOOL in called, comment=comment)])
