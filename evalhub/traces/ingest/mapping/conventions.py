"""One table per instrumentation: which attributes say what. For each field, the first that has a value wins.

A key that ends in a dot stands for all the keys below it, rebuilt into lists and objects. One that ends
in `.#` stands for the numbered keys alone: `gen_ai.prompt.0.content` is a message, and `gen_ai.prompt.name` is none.
"""

from collections import defaultdict
from dataclasses import dataclass, field

_OBSERVATION = "langfuse.observation."
_EXPERIMENT = "langfuse.experiment."
_LANGSMITH = "langsmith.metadata."
_MASTRA = "mastra.metadata."
_TYPES = ["span", "generation", "event", "embedding", "agent", "tool", "chain", "retriever", "guardrail", "evaluator"]


@dataclass(frozen=True)
class Convention:
    # Field → attributes.
    fields: dict[str, list[str]] = field(default_factory=dict)
    # Attribute → its value in lower case → observation type.
    types: dict[str, dict[str, str]] = field(default_factory=dict)
    # Attribute → the type of a span that has it, and that states no type.
    marks: dict[str, str] = field(default_factory=dict)
    # Attributes that hold the application's metadata as one JSON object, and prefixes of those that hold one key.
    metadata: list[str] = field(default_factory=list)
    # Prefixes of the token counts.
    usage: list[str] = field(default_factory=list)


def _in_metadata(key: str) -> list[str]:
    return [f"{_OBSERVATION}metadata.{key}", f"langfuse.trace.metadata.{key}"]


LANGFUSE = Convention(
    fields={
        "input": [f"{_OBSERVATION}input"],
        "output": [f"{_OBSERVATION}output"],
        "user_id": ["langfuse.user.id", "user.id", *_in_metadata("langfuse_user_id")],
        "session_id": ["langfuse.session.id", "session.id", *_in_metadata("langfuse_session_id")],
        "tags": ["langfuse.trace.tags", "langfuse.tags", *_in_metadata("langfuse_tags")],
        "trace_name": ["langfuse.trace.name"],
        "environment": ["langfuse.environment"],
        "version": ["langfuse.version"],
        "release": ["langfuse.release"],
        "level": [f"{_OBSERVATION}level"],
        "status_message": [f"{_OBSERVATION}status_message"],
        "is_root": ["langfuse.internal.is_app_root"],
        "model": [f"{_OBSERVATION}model.name"],
        "model_parameters": [f"{_OBSERVATION}model.parameters"],
        "usage": [f"{_OBSERVATION}usage_details"],
        "cost": [f"{_OBSERVATION}cost_details"],
        "completion_start": [f"{_OBSERVATION}completion_start_time"],
        "prompt_name": [f"{_OBSERVATION}prompt.name", "langfuse.prompt.name"],
        "prompt_version": [f"{_OBSERVATION}prompt.version", "langfuse.prompt.version"],
        "experiment_id": [f"{_EXPERIMENT}id"],
        "experiment_name": [f"{_EXPERIMENT}name"],
        "experiment_description": [f"{_EXPERIMENT}description"],
        "experiment_metadata": [f"{_EXPERIMENT}metadata", f"{_EXPERIMENT}metadata."],
        "dataset_id": [f"{_EXPERIMENT}dataset.id"],
        "item_id": [f"{_EXPERIMENT}item.id"],
        "item_version": [f"{_EXPERIMENT}item.version"],
        "item_root": [f"{_EXPERIMENT}item.root_observation_id"],
        "item_expected_output": [f"{_EXPERIMENT}item.expected_output"],
        "item_metadata": [f"{_EXPERIMENT}item.metadata", f"{_EXPERIMENT}item.metadata."],
    },
    types={f"{_OBSERVATION}type": {name: name.upper() for name in _TYPES}},
    metadata=[
        *(f"{_OBSERVATION}metadata", f"{_OBSERVATION}metadata."),
        *("langfuse.trace.metadata", "langfuse.trace.metadata.", "langfuse.metadata", "langfuse.metadata."),
    ],
)

# Up to version 6. Later ones follow the GenAI conventions.
VERCEL_AI = Convention(
    fields={
        "name": ["ai.toolCall.name", "ai.operationId"],
        "name_prefix": ["ai.telemetry.functionId"],
        "input": ["ai.prompt.messages", "ai.prompt", "ai.toolCall.args", "ai.value", "ai.values"],
        "output": [
            *("ai.response.text", "ai.result.text", "ai.toolCall.result"),
            *("ai.response.object", "ai.result.object"),
        ],
        "tool_calls": ["ai.response.toolCalls", "ai.result.toolCalls"],
        "tools": ["ai.prompt.tools"],
        "user_id": ["ai.telemetry.metadata.userId"],
        "session_id": ["ai.telemetry.metadata.sessionId"],
        "tags": ["ai.telemetry.metadata.tags"],
        "model": ["gen_ai.response.model", "ai.model.id"],
        "model_parameters": ["ai.settings."],
        "first_chunk_ms": ["ai.response.msToFirstChunk"],
        "provider": ["ai.model.provider"],
        "tool_call_id": ["ai.toolCall.id"],
        "provider_metadata": ["ai.response.providerMetadata"],
    },
    types={
        "ai.operationId": {
            "ai.generatetext.dogenerate": "GENERATION",
            "ai.generateobject.dogenerate": "GENERATION",
            "ai.streamtext.dostream": "GENERATION",
            "ai.streamobject.dostream": "GENERATION",
            "ai.embed.doembed": "EMBEDDING",
            "ai.embedmany.doembed": "EMBEDDING",
            "ai.toolcall": "TOOL",
            # The outer spans name the model, but their children make the calls.
            **dict.fromkeys(["ai.generatetext", "ai.generateobject", "ai.streamtext", "ai.streamobject"], "SPAN"),
            **dict.fromkeys(["ai.embed", "ai.embedmany"], "SPAN"),
        }
    },
    metadata=["ai.telemetry.metadata."],
    usage=["ai.usage."],
)

OPENINFERENCE = Convention(
    fields={
        "input": ["input.value", "llm.input_messages.#", "llm.prompts", "llm.prompts.#", "reranker.query"],
        "output": [
            *("output.value", "llm.output_messages.#", "llm.choices.#"),
            *("retrieval.documents.#", "reranker.output_documents.#"),
        ],
        "input_messages": ["llm.input_messages.#"],
        "output_messages": ["llm.output_messages.#"],
        "tools": ["llm.tools.#"],
        "tool_name": ["tool.name"],
        "tool_call_id": ["tool.id", "tool_call.id"],
        "tags": ["tag.tags"],
        "model": ["llm.model_name", "llm.response.model_name", "llm.request.model_name", "embedding.model_name"],
        "model_parameters": ["llm.invocation_parameters", "llm.invocation_parameters."],
        "cost": ["llm.cost.total"],
        "provider": ["llm.provider"],
    },
    types={"openinference.span.kind": {"llm": "GENERATION"} | {name: name.upper() for name in _TYPES[3:]}},
    metadata=["metadata"],
    usage=["llm.token_count."],
)

OPENLLMETRY = Convention(
    fields={
        "input": ["traceloop.entity.input", "gen_ai.prompt", "gen_ai.prompt.#", "gen_ai.task.input"],
        "output": ["traceloop.entity.output", "gen_ai.completion", "gen_ai.completion.#", "gen_ai.task.output"],
        "tools": ["llm.request.functions.#"],
        "prompt_name": ["traceloop.prompt.key"],
        "prompt_version": ["traceloop.prompt.version"],
        "user_id": ["traceloop.association.properties.user_id"],
        "session_id": ["traceloop.association.properties.session_id"],
        "trace_name": ["traceloop.workflow.name"],
        "model": ["llm.response.model"],
        "server": ["gen_ai.openai.api_base", "openai.api_base"],
    },
    types={
        "traceloop.span.kind": {"agent": "AGENT", "tool": "TOOL"},
        "llm.request.type": {"chat": "GENERATION", "completion": "GENERATION", "embedding": "EMBEDDING"},
    },
    metadata=["traceloop.association.properties."],
    usage=["llm.usage."],
)

LANGSMITH = Convention(
    fields={
        "user_id": [f"{_LANGSMITH}user_id"],
        "session_id": [f"{_LANGSMITH}{key}" for key in ("session_id", "thread_id", "conversation_id")],
        "tags": ["langsmith.span.tags"],
        "usage_report": [f"{_LANGSMITH}usage_metadata"],
        "input_details": ["gen_ai.usage.input_token_details"],
        "output_details": ["gen_ai.usage.output_token_details"],
    },
    types={
        "langsmith.span.kind": {
            "llm": "GENERATION",
            **dict.fromkeys(["prompt", "parser"], "SPAN"),
            **{name: name.upper() for name in ("chain", "tool", "retriever", "embedding")},
        }
    },
    metadata=[_LANGSMITH],
)

GENAI = Convention(
    fields={
        "name": ["gen_ai.tool.name"],
        "input": [
            *("gen_ai.tool.call.arguments", "gen_ai.input.messages"),
            *("gen_ai.retrieval.query.text", "gen_ai.memory.query.text"),
        ],
        "output": [
            *("gen_ai.tool.call.result", "gen_ai.output.messages"),
            *("gen_ai.retrieval.documents", "gen_ai.retrieval.documents.#", "gen_ai.memory.records"),
        ],
        "tool_call_id": ["gen_ai.tool.call.id"],
        "prompt_name": ["gen_ai.prompt.name"],
        "prompt_version": ["gen_ai.prompt.version"],
        "instructions": ["gen_ai.system_instructions"],
        "tools": ["gen_ai.tool.definitions"],
        "session_id": ["gen_ai.conversation.id"],
        "environment": ["deployment.environment.name", "deployment.environment"],
        "version": ["service.version"],
        "model": ["gen_ai.request.model"],
        "model_parameters": ["gen_ai.request."],
        "cost": ["gen_ai.usage.cost"],
        # OpenInference's `llm.system` is the maker of the API, which another provider may serve.
        "provider": ["gen_ai.provider.name", "gen_ai.system", "llm.system"],
        "server": ["server.address"],
    },
    types={
        "gen_ai.operation.name": {
            **dict.fromkeys(["chat", "completion", "text_completion", "generate_content", "generate"], "GENERATION"),
            "embeddings": "EMBEDDING",
            "retrieval": "RETRIEVER",
            "invoke_workflow": "CHAIN",
            "invoke_agent": "AGENT",
            "create_agent": "AGENT",
            "agent_step": "SPAN",
            "execute_tool": "TOOL",
        }
    },
    marks={
        **dict.fromkeys(["gen_ai.tool.name", "gen_ai.tool.call.id"], "TOOL"),
        **dict.fromkeys(["gen_ai.retrieval.query.text", "gen_ai.retrieval.documents"], "RETRIEVER"),
    },
    usage=["gen_ai.usage."],
)

GOOGLE_ADK = Convention(
    fields={
        "input": ["gcp.vertex.agent.tool_call_args", "gcp.vertex.agent.llm_request"],
        "output": ["gcp.vertex.agent.tool_response", "gcp.vertex.agent.llm_response"],
        "session_id": ["gcp.vertex.agent.session_id"],
        "response": ["gcp.vertex.agent.llm_response"],
    }
)


def _livekit(*names: str) -> list[str]:
    """Later versions mark what may be personal."""
    return [f"lk.{mark}{name}" for name in names for mark in ("", "pii.")]


LIVEKIT = Convention(
    fields={
        "input": _livekit(
            "function_tool.arguments", "user_input", "user_transcript", "input_text", "chat_ctx", "instructions"
        ),
        "output": _livekit("function_tool.output", "response.text"),
        "tool_calls": _livekit("response.function_calls"),
        "tool_name": ["lk.function_tool.name"],
        "tool_call_id": ["lk.function_tool.id"],
        "failed": ["lk.function_tool.is_error"],
        "usage_report": ["lk.llm_metrics", "lk.realtime_model_metrics"],
    },
    marks={"lk.function_tool.name": "TOOL"},
)

MASTRA = Convention(
    fields={
        # `dialects` gives them these names. As sent, they have the span's type in the middle.
        "input": ["mastra.input"],
        "output": ["mastra.output"],
        "user_id": [f"{_MASTRA}userId"],
        "session_id": [f"{_MASTRA}sessionId", f"{_MASTRA}threadId"],
        "tags": ["mastra.tags"],
        "completion_start": ["mastra.completion_start_time"],
    },
    metadata=[_MASTRA],
)

MLFLOW = Convention(
    fields={
        "input": ["mlflow.spanInputs"],
        "output": ["mlflow.spanOutputs"],
        "model": ["mlflow.llm.model"],
        "provider": ["mlflow.llm.provider"],
        "usage_report": ["mlflow.chat.tokenUsage"],
    },
    types={
        "mlflow.spanType": dict.fromkeys(["llm", "chat_model"], "GENERATION")
        | {name: name.upper() for name in _TYPES[3:]}
    },
)

GENKIT = Convention(
    fields={"name": ["genkit:name"], "input": ["genkit:input"], "output": ["genkit:output"]},
    types={
        "genkit:metadata:subtype": {
            "model": "GENERATION",
            "embedder": "EMBEDDING",
            **{name: name.upper() for name in ("tool", "retriever", "evaluator")},
        }
    },
)

# An agent's whole run, the answer included.
PYDANTIC_HISTORIES = ("pydantic_ai.all_messages", "all_messages_events")
# With Logfire, and the bare keys that applications set.
PYDANTIC_AI = Convention(
    fields={
        "name": ["logfire.msg"],
        "input": ["input", *PYDANTIC_HISTORIES, "prompt", "tool_arguments", "request_data"],
        "output": ["output", "final_result", "tool_response", "response_data"],
        "model": ["model"],
        "model_parameters": ["model_config"],
    },
    marks=dict.fromkeys(PYDANTIC_HISTORIES, "AGENT"),
)

# What was set for the whole trace stands in where the span that carries it has nothing of its own.
LANGFUSE_TRACE = Convention(
    fields={
        "input": ["langfuse.trace.input"],
        "output": ["langfuse.trace.output"],
        "trace": ["langfuse.trace.input", "langfuse.trace.output", "langfuse.trace.public"],
    }
)

CONVENTIONS = [
    *(LANGFUSE, VERCEL_AI, OPENINFERENCE, OPENLLMETRY, LANGSMITH, GENAI),
    *(GOOGLE_ADK, LIVEKIT, MASTRA, MLFLOW, GENKIT, PYDANTIC_AI, LANGFUSE_TRACE),
]


def _merged_fields() -> dict[str, list[str]]:
    merged: dict[str, list[str]] = defaultdict(list)
    for convention in CONVENTIONS:
        for name, keys in convention.fields.items():
            merged[name] += keys
    return dict(merged)


FIELDS = _merged_fields()
TYPES = {key: values for convention in CONVENTIONS for key, values in convention.types.items()}
MARKS = {key: kind for convention in CONVENTIONS for key, kind in convention.marks.items()}
METADATA = [key for convention in CONVENTIONS for key in convention.metadata]
USAGE = [prefix for convention in CONVENTIONS for prefix in convention.usage]
# The application chose these keys for its metadata, so they stay there when they also fill a field.
KEPT = frozenset(key for keys in FIELDS.values() for key in keys if key.startswith((_LANGSMITH, _MASTRA)))
