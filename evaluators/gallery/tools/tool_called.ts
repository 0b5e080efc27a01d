function evaluate(ctx: EvaluationContext): EvaluationResult {
  const tool: string = ctx.parameters.tool.trim();
  if (!tool) throw new RangeError("The parameter tool must name a tool.");
  const called = ctx.trajectory.map((run) => run.name);
  const comment = `Called: ${called.slice(0, 100).join(", ") || "nothing"}`;
  return { scores: [{ name: "tool_called", value: called.includes(tool), comment }] };
}
