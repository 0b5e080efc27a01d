// Sends an image through Langfuse's JS SDK, and prints what the SDK makes of the stored reference.
import { LangfuseClient } from "@langfuse/client";
import { LangfuseSpanProcessor } from "@langfuse/otel";
import { startObservation } from "@langfuse/tracing";
import { NodeTracerProvider } from "@opentelemetry/sdk-trace-node";

const baseUrl = process.env.LANGFUSE_BASE_URL;
const provider = new NodeTracerProvider({ spanProcessors: [new LangfuseSpanProcessor({ baseUrl })] });
provider.register();
const span = startObservation("photo", { input: process.env.IMAGE });
span.end();
await provider.forceFlush();
await provider.shutdown();

const langfuse = new LangfuseClient({ baseUrl });
const { data } = await langfuse.api.observations.getMany({ traceId: span.traceId, fields: "io" });
const resolved = await langfuse.media.resolveReferences({ obj: data[0].input, resolveWith: "base64DataUri" });
console.log(JSON.stringify([data[0].input, resolved]));
