function evaluate(ctx: EvaluationContext): EvaluationResult {
  const output = ctx.observation.output;
  return {
    scores: [{ name: "has_output", value: Boolean(output) }],
  };
}
