// Thai, Lao, Burmese, Khmer, Japanese and Chinese have no spaces, and Korean joins particles to its words.
const UNSPACED = /[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005-\u30ff\u3400-\u9fff\uac00-\ud7a3\u{20000}-\u{3ffff}]/u;

function evaluate(ctx: EvaluationContext): EvaluationResult {
  if (!ctx.reply && ctx.observation.toolCalls.length) return { scores: [], skipped: "This step only calls tools." };
  if (ctx.reply == null) return { scores: [], skipped: "There is no output." };
  const text = ` ${folded(unescaped(ctx.reply))} `;
  const found = ctx.parameters.forbidden_words.filter((word: string) => uses(text, folded(word).trim()));
  const comment = found.length ? `Found: ${found.join(", ")}` : null;
  return { scores: [{ name: "no_forbidden_words", value: !found.length, comment }] };
}

function uses(text: string, word: string): boolean {
  if (!word || !text.includes(word)) return false;
  const [literal, letters] = [word.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&"), [...word]];
  const neighbours = [...text.matchAll(new RegExp(`(.)(?=${literal}(.))`, "gu"))];
  return neighbours.some(([, before, after]) => !isOneWord(before + letters[0]) && !isOneWord(letters.at(-1) + after));
}

function isOneWord(pair: string): boolean {
  return /^[\p{L}\p{M}\p{N}]+$/u.test(pair) && !UNSPACED.test(pair);
}

/** One letter case, one width, and one kind of space, hyphen and apostrophe. */
function folded(text: string): string {
  text = text.replace(/[\u00ad\u200b\u2060]/g, "").normalize("NFKC").toLowerCase().toUpperCase();
  return text.replace(/[\u2010-\u2013\u2212]/g, "-").replace(/\s+/g, " ").replaceAll("’", "'");
}

/** JSON writes a line break with a letter, which would stick to the next word. */
function unescaped(text: string): string {
  if (!/[[{]\s*"/.test(text)) return text;
  return text.replace(/\\u[0-9a-fA-F]{4}|\\["\\/bfnrt]/g, (escape) => JSON.parse(`"${escape}"`));
}
