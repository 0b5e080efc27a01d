// Scripts without spaces, each with the usual length of a word in characters.
const UNSPACED: [RegExp, number][] = [
  [/[\u3005-\u3007\u3041-\u30fa\u30fc\u3400-\u9fff\uff66-\uff9f]+/g, 1.7], // Chinese and Japanese
  [/[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff]+/g, 4], // Thai, Lao, Burmese and Khmer
];

function evaluate(ctx: EvaluationContext): EvaluationResult {
  const { min_words: least, max_words: most } = ctx.parameters;
  if (least > most) throw new RangeError(`The parameter min_words (${least}) is above max_words (${most}).`);
  if (!ctx.reply && ctx.observation.toolCalls.length) return { scores: [], skipped: "This step only calls tools." };
  let text = unescaped(ctx.reply ?? "");
  let estimated = 0;
  for (const [script, length] of UNSPACED) {
    for (const run of text.match(script) ?? []) estimated += Math.max(1, Math.round(run.length / length));
    text = text.replace(script, " ");
  }
  const words = estimated + text.split(/[\s"—、。，]/).filter((piece) => /[\p{L}\p{N}]/u.test(piece)).length;
  const comment = estimated ? "Estimated, as the script has no spaces" : null;
  return {
    scores: [
      { name: "length_ok", value: words >= least && words <= most },
      { name: "words", value: words, comment },
    ],
  };
}

/** JSON writes a line break with a letter, which would stick to the next word. */
function unescaped(text: string): string {
  if (!/[[{]\s*"/.test(text)) return text;
  return text.replace(/\\u[0-9a-fA-F]{4}|\\["\\/bfnrt]/g, (escape) => JSON.parse(`"${escape}"`));
}
