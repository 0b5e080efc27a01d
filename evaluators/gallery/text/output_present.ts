function evaluate(ctx: EvaluationContext): EvaluationResult {
  let output = ctx.observation.output;
  if (output?.role) output = output.content || ctx.observation.toolCalls;
  if (typeof output === "string") output = output.trim();
  const isEmpty = output == null || output === "" || (typeof output === "object" && !Object.keys(output).length);
  return { scores: [{ name: "output_present", value: !isEmpty }] };
}
