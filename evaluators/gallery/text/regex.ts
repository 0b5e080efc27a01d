const PATTERN = /\bORD-\d{6}\b/;

function evaluate(ctx: EvaluationContext): EvaluationResult {
  const found = textOf(ctx.observation.output).match(PATTERN);
  return { scores: [{ name: "matches_pattern", value: Boolean(found), comment: found && `Found ${found[0]}` }] };
}

/** A chat message's content; anything else that is not text, as JSON. */
function textOf(value: any): string {
  const content = value?.role ? value.content : value;
  return typeof content === "string" ? content : content == null ? "" : JSON.stringify(content);
}
