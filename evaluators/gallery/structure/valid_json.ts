function evaluate(ctx: EvaluationContext): EvaluationResult {
  if (!ctx.reply && ctx.observation.toolCalls.length) return { scores: [], skipped: "This step only calls tools." };
  try {
    parsed(ctx.reply ?? "", ctx.parameters.allow_code_fence);
  } catch (error) {
    return { scores: [{ name: "valid_json", value: false, comment: String(error) }] };
  }
  return { scores: [{ name: "valid_json", value: true }] };
}

function parsed(text: string, allowCodeFence: boolean): any {
  const fenced = text.trim().match(/^```(?:json)?(.*)```$/is);
  if (fenced && !allowCodeFence) throw new SyntaxError("It is in a code fence");
  return JSON.parse(fenced ? fenced[1] : text);
}
