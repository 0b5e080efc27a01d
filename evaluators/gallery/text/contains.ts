const REQUIRED = ["refund", "5 business days"];

function evaluate(ctx: EvaluationContext): EvaluationResult {
  const text = textOf(ctx.observation.output).toLowerCase();
  const missing = REQUIRED.filter((phrase) => !text.includes(phrase.toLowerCase()));
  const comment = missing.length ? `Missing: ${missing.join(", ")}` : null;
  return { scores: [{ name: "contains", value: !missing.length, comment }] };
}

/** A chat message's content; anything else that is not text, as JSON. */
function textOf(value: any): string {
  const content = value?.role ? value.content : value;
  return typeof content === "string" ? content : content == null ? "" : JSON.stringify(content);
}
