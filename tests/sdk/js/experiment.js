// An experiment on Langfuse's JS SDK. The test gives it the server's address and keys.
import { LangfuseClient } from "@langfuse/client";
import { LangfuseSpanProcessor } from "@langfuse/otel";
import { NodeTracerProvider } from "@opentelemetry/sdk-trace-node";

const baseUrl = process.env.LANGFUSE_BASE_URL;
const provider = new NodeTracerProvider({ spanProcessors: [new LangfuseSpanProcessor({ baseUrl })] });
provider.register();
const langfuse = new LangfuseClient({ baseUrl });

const datasetName = "geo/capitals v1";

// Runs France and Peru once for each output, and ends the program.
async function repeat(outputs) {
  const items = (await langfuse.dataset.get(datasetName)).items.filter((item) => item.input.country !== "Chad");
  const left = Object.fromEntries(items.map((item) => [item.id, [...outputs]]));
  const task = async (item) => left[item.id].pop() && item.expectedOutput;
  await langfuse.experiment.run({ name: "quiz", runName: "repeated", data: outputs.flatMap(() => items), task });
  await provider.shutdown();
  await langfuse.flush();
  process.exit();
}
if (process.env.AGAIN) await repeat([true]);

await langfuse.api.datasets.create({ name: datasetName });
for (const [country, expectedOutput] of Object.entries({ France: "Paris", Peru: "Lima", Chad: "N'Djamena" })) {
  await langfuse.dataset.createItem({ datasetName, input: { country }, expectedOutput, metadata: { level: 2 } });
}
await langfuse.prompt.create({ name: "team/ask", type: "text", prompt: "Capital of {{country}}?", labels: ["production"] });
if ((await langfuse.prompt.get("team/ask")).compile({ country: "Peru" }) !== "Capital of Peru?") throw new Error("Another prompt.");

const options = {
  name: "quiz",
  task: async ({ input }) => ({ France: "Paris", Peru: "Cusco" })[input.country].trim(),
  evaluators: [async ({ output }) => ({ name: "length", value: output.length })],
  runEvaluators: [async ({ itemResults }) => ({ name: "answered", value: itemResults.length })],
};
await (await langfuse.dataset.get(datasetName)).runExperiment({ ...options, runName: "on dataset" });
const item = { input: { country: "France" }, expectedOutput: "Paris" };
await langfuse.experiment.run({ ...options, runName: "local", data: [item, item] });
await repeat([true, false, false, false, false]);
