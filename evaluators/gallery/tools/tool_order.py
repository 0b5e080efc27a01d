def evaluate(ctx: EvaluationContext) -> EvaluationResult:
    expected = ctx.experiment and ctx.experiment.item_expected_output
    if isinstance(expected, dict):
        expected = expected.get("tools")
    if not isinstance(expected, list):
        return EvaluationResult(scores=[], skipped="There is no expected list of tool names.")
    called = [call.name for observation in ctx.trace or [ctx.observation] for call in observation.tool_calls]
    remaining = iter(called)
    return EvaluationResult(
        scores=[
            Score(name="tools_in_order", value=all(name in remaining for name in expected), comment=" → ".join(called)),
            Score(name="tools_exact", value=called == expected),
        ]
    )
