function evaluate(ctx: EvaluationContext): EvaluationResult {
  if (ctx.experiment?.itemExpectedOutput == null) return { scores: [], skipped: "There is no expected output." };
  return { scores: [{ name: "exact_match", value: equal(ctx.observation.output, ctx.experiment.itemExpectedOutput) }] };
}

function equal(a: any, b: any): boolean {
  if (a === null || b === null || typeof a !== "object" || typeof b !== "object") return a === b;
  const keys = Object.keys(a);
  const sameShape = Array.isArray(a) === Array.isArray(b) && keys.length === Object.keys(b).length;
  return sameShape && keys.every((key) => Object.hasOwn(b, key) && equal(a[key], b[key]));
}
