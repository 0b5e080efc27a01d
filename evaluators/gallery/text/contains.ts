function evaluate(ctx: EvaluationContext): EvaluationResult {
  if (!ctx.reply && ctx.observation.toolCalls.length) return { scores: [], skipped: "This step only calls tools." };
  const text = folded(unescaped(ctx.reply ?? ""));
  const missing = ctx.parameters.required_phrases.filter((phrase: string) => !mentions(text, folded(phrase)));
  const comment = missing.length ? `Missing: ${missing.join(", ")}` : null;
  return { scores: [{ name: "contains", value: !missing.length, comment }] };
}

/** A phrase may be part of a longer word, but "5 days" is not in "15 days". */
function mentions(text: string, phrase: string): boolean {
  const before = /^\p{Nd}/u.test(phrase) ? "(?<!\\p{Nd}[.,]?)" : "";
  const after = /\p{Nd}$/u.test(phrase) ? "(?![.,]?\\p{Nd})" : "";
  return new RegExp(before + phrase.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&") + after, "u").test(text);
}

/** One letter case, one width, and one kind of space, hyphen and apostrophe. No Markdown emphasis. */
function folded(text: string): string {
  text = text.replace(/(?<![*\p{Nd}])\*+|\*\*+|\*(?!\p{Nd})|`|~~|(?<![\p{L}\p{N}_])_+|(?<!_)_+(?![\p{L}\p{N}_])/gu, "");
  text = text.replace(/[\u00ad\u200b\u2060]/g, "").normalize("NFKC").toLowerCase().toUpperCase();
  return text.replace(/[\u2010-\u2013\u2212]/g, "-").replace(/\s+/g, " ").replaceAll("’", "'");
}

/** JSON writes a line break with a letter, which would stick to the next word. */
function unescaped(text: string): string {
  if (!/[[{]\s*"/.test(text)) return text;
  return text.replace(/\\u[0-9a-fA-F]{4}|\\["\\/bfnrt]/g, (escape) => JSON.parse(`"${escape}"`));
}
