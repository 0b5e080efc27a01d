const REQUIRED = ["answer", "confidence"];

function evaluate(ctx: EvaluationContext): EvaluationResult {
  const output = ctx.observation.output;
  if (output === null || typeof output !== "object" || Array.isArray(output)) {
    return { scores: [{ name: "required_fields", value: false, comment: "Not a JSON object" }] };
  }
  const missing = REQUIRED.filter((name) => output[name] == null);
  const comment = missing.length ? `Missing: ${missing.join(", ")}` : null;
  return { scores: [{ name: "required_fields", value: !missing.length, comment }] };
}
