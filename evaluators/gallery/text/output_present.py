def evaluate(ctx: EvaluationContext) -> EvaluationResult:
    output = ctx.observation.output
    if isinstance(output, dict) and "role" in output:
        output = output.get("content") or ctx.observation.tool_calls
    if isinstance(output, str):
        output = output.strip()
    return EvaluationResult(scores=[Score(name="output_present", value=output not in (None, "", [], {}))])
