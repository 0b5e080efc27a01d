const MIN_WORDS = 3;
const MAX_WORDS = 150;

function evaluate(ctx: EvaluationContext): EvaluationResult {
  const words = textOf(ctx.observation.output).match(/\S+/g)?.length ?? 0;
  return {
    scores: [
      { name: "length_ok", value: words >= MIN_WORDS && words <= MAX_WORDS },
      { name: "words", value: words },
    ],
  };
}

/** A chat message's content; anything else that is not text, as JSON. */
function textOf(value: any): string {
  const content = value?.role ? value.content : value;
  return typeof content === "string" ? content : content == null ? "" : JSON.stringify(content);
}
