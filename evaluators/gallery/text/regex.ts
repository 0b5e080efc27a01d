function evaluate(ctx: EvaluationContext): EvaluationResult {
  const pattern = compiled(ctx.parameters.pattern);
  if (!ctx.reply && ctx.observation.toolCalls.length) return { scores: [], skipped: "This step only calls tools." };
  const found = unescaped(ctx.reply ?? "").match(pattern);
  const comment = found && `Found ${found[0].slice(0, 200)}`;
  return { scores: [{ name: "matches_pattern", value: Boolean(found), comment }] };
}

/** Only Unicode mode reads \p{L} and emoji rightly, and only the other mode accepts a needless escape such as \-. */
function compiled(pattern: string): RegExp {
  try {
    return new RegExp(pattern, /\\[pPu]\{|[\u{10000}-\u{10ffff}]/u.test(pattern) ? "u" : "");
  } catch (error) {
    throw new SyntaxError(`The parameter pattern is no valid regular expression: ${(error as Error).message}.`);
  }
}

/** JSON writes a line break with a letter, which would stick to the next word. */
function unescaped(text: string): string {
  if (!/[[{]\s*"/.test(text)) return text;
  return text.replace(/\\u[0-9a-fA-F]{4}|\\["\\/bfnrt]/g, (escape) => JSON.parse(`"${escape}"`));
}
