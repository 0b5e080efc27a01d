// An application on Langfuse's JS SDK. The test gives it the server's address and keys.
import { LangfuseClient } from "@langfuse/client";
import { LangfuseSpanProcessor } from "@langfuse/otel";
import { propagateAttributes, startActiveObservation, startObservation } from "@langfuse/tracing";
import { NodeTracerProvider } from "@opentelemetry/sdk-trace-node";

const baseUrl = process.env.LANGFUSE_BASE_URL;
const provider = new NodeTracerProvider({ spanProcessors: [new LangfuseSpanProcessor({ baseUrl })] });
provider.register();
const langfuse = new LangfuseClient({ baseUrl });

for (const output of ["ok", "no"]) {
  await startActiveObservation("turn", (turn) =>
    propagateAttributes({ userId: "u1" }, () => {
      startObservation("reply", { input: "Hi", output, metadata: { plan: "pro" } }, { asType: "generation" }).end();
      langfuse.score.create({ traceId: turn.traceId, name: "thumbs", value: 1 });
    }),
  );
}
await provider.shutdown();
await langfuse.flush();
