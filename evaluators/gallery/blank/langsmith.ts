function perform_eval(run: Run, example: Example | null) {
  const scores: Record<string, boolean> = { has_output: Object.values(run.outputs).some(Boolean) };
  if (example) scores.exact_match = JSON.stringify(run.outputs) === JSON.stringify(example.outputs);
  return scores;
}
