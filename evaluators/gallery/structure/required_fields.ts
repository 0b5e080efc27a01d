function evaluate(ctx: EvaluationContext): EvaluationResult {
  if (!ctx.reply && ctx.observation.toolCalls.length) return { scores: [], skipped: "This step only calls tools." };
  let output: any;
  try {
    output = parsed(ctx.reply ?? "", ctx.parameters.allow_code_fence);
  } catch (error) {
    return { scores: [{ name: "required_fields", value: false, comment: `Not JSON: ${error}` }] };
  }
  const isObject = output !== null && typeof output === "object" && !Array.isArray(output);
  const required: string[] = ctx.parameters.required_fields;
  const missing = required.filter((name) => !isObject || !Object.hasOwn(output, name) || output[name] === null);
  const comment = missing.length ? `Missing: ${missing.join(", ")}` : null;
  return { scores: [{ name: "required_fields", value: !missing.length, comment }] };
}

function parsed(text: string, allowCodeFence: boolean): any {
  const fenced = text.trim().match(/^```(?:json)?(.*)```$/is);
  if (fenced && !allowCodeFence) throw new SyntaxError("It is in a code fence");
  return JSON.parse(fenced ? fenced[1] : text);
}
