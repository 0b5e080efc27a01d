function evaluate(ctx: EvaluationContext): EvaluationResult {
  const { output, outputText } = ctx.observation;
  try {
    JSON.parse(output?.role && typeof output.content === "string" ? output.content : (outputText ?? ""));
  } catch (error) {
    return { scores: [{ name: "valid_json", value: false, comment: String(error) }] };
  }
  return { scores: [{ name: "valid_json", value: true }] };
}
