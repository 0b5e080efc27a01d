const FORBIDDEN = ["guarantee", "risk-free", "as an AI"];

function evaluate(ctx: EvaluationContext): EvaluationResult {
  const text = textOf(ctx.observation.output);
  const found = FORBIDDEN.filter((word) => {
    const literal = word.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&");
    return new RegExp(`(?<![\\p{L}\\p{N}_])${literal}(?![\\p{L}\\p{N}_])`, "iu").test(text);
  });
  const comment = found.length ? `Found: ${found.join(", ")}` : null;
  return { scores: [{ name: "no_forbidden_words", value: !found.length, comment }] };
}

/** A chat message's content; anything else that is not text, as JSON. */
function textOf(value: any): string {
  const content = value?.role ? value.content : value;
  return typeof content === "string" ? content : content == null ? "" : JSON.stringify(content);
}
