const TOOL = "lookup_order";

function evaluate(ctx: EvaluationContext): EvaluationResult {
  const called = ctx.observation.toolCalls.map((call) => call.name);
  const comment = `Called: ${called.join(", ") || "nothing"}`;
  return { scores: [{ name: "tool_called", value: called.includes(TOOL), comment }] };
}
