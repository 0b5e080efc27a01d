function evaluate(ctx: EvaluationContext): EvaluationResult {
  if (ctx.experiment?.itemExpectedOutput == null) return { scores: [], skipped: "There is no expected output." };
  const same = words(ctx.observation.output) === words(ctx.experiment.itemExpectedOutput);
  return { scores: [{ name: "normalised_match", value: same }] };
}

/** A number keeps its sign and its decimal point. */
function words(value: any): string {
  const text = textOf(value).toLowerCase().normalize("NFKD").replace(/[\u0300-\u036f]/g, "");
  return text.match(/-?\d+(?:\.\d+)?|\p{L}+/gu)?.join(" ") ?? "";
}

/** A chat message's content; anything else that is not text, as JSON. */
function textOf(value: any): string {
  const content = value?.role ? value.content : value;
  return typeof content === "string" ? content : content == null ? "" : JSON.stringify(content);
}
