// Traces, reads and evaluates with LangSmith's SDK, and prints what it saw as JSON.
import { Client } from "langsmith";
import { evaluate } from "langsmith/evaluation";
import { traceable } from "langsmith/traceable";

if (!process.env.LANGSMITH_ENDPOINT.startsWith("http://127.0.0.1:")) throw new Error("The server must be local.");
const client = new Client();
const all = async (rows) => {
  const found = [];
  for await (const row of rows) found.push(row);
  return found;
};

const usage_metadata = { input_tokens: 9, output_tokens: 3, total_tokens: 12 };
const model = traceable(async () => ({ text: "ok", usage_metadata }), { name: "model", run_type: "llm" });
const answer = traceable(async (question) => (await model(question)).text, {
  name: "answer",
  project_name: "js",
  tracingEnabled: true,
  client,
  extractAttachments: (question) => [{ note: ["text/plain", new TextEncoder().encode("größe")] }, { question }],
});
await answer("Why?");
await client.awaitPendingTraceBatches();
const [listed] = await all(client.listRuns({ projectName: "js", filter: 'eq(name, "answer")' }));
await client.createFeedback(listed.id, "liked", { score: true, comment: "Good." });
const run = await client.readRun(listed.id, { loadChildRuns: true });

const queried = await all(
  client.runs.query({ project_ids: [run.session_id], is_root: false, selects: ["RUN_TYPE", "TOTAL_TOKENS"] }),
);
const retrieved = await client.runs.retrieve(run.id, { project_id: run.session_id, selects: ["NAME", "STATUS"] });

const dataset = await client.createDataset("sums");
await client.createExamples(
  [1, 2].map((q) => ({ dataset_id: dataset.id, inputs: { q }, outputs: { a: 2 * q }, split: "test" })),
);
const { experimentName } = await evaluate(async ({ q }) => ({ a: q * q }), {
  data: "sums",
  numRepetitions: 2,
  evaluators: [({ outputs, referenceOutputs }) => ({ key: "correct", score: outputs.a === referenceOutputs.a })],
  summaryEvaluators: [({ runs }) => ({ key: "count", score: runs.length })],
  client,
});
await client.awaitPendingTraceBatches();
const experiment = await client.readProject({ projectName: experimentName, includeStats: true });

console.log(
  JSON.stringify({
    run: [run.inputs, run.outputs, run.total_tokens, run.child_runs.map((child) => child.run_type)],
    v2: [queried.map((one) => [one.run_type, one.total_tokens]), retrieved.name, retrieved.status],
    note: await (await fetch(run.s3_urls["attachment.note"].presigned_url)).text(),
    feedback: (await all(client.listFeedback({ runIds: [run.id] }))).map((one) => [one.key, one.score, one.comment]),
    splits: await client.listDatasetSplits({ datasetId: dataset.id }),
    experiment: [experiment.run_count, experiment.feedback_stats.correct.avg, experiment.session_feedback_stats.count.avg],
  }),
);
