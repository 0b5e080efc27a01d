"""Programs on LangSmith's unmodified SDK. They find the server in the environment, and print what they saw as JSON."""

import asyncio
import base64
import json
import os
import sys

from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.tools import tool
from langchain_core.tracers import LangChainTracer
from langfuse import Langfuse
from langfuse.langchain import CallbackHandler
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langsmith import Client, aevaluate, evaluate, traceable, tracing_context
from langsmith.schemas import Attachment
from langsmith.wrappers import wrap_openai
from openai import OpenAI

assert os.environ["LANGSMITH_ENDPOINT"].startswith("http://127.0.0.1:")
errors = []
client = Client(tracing_error_callback=lambda error: errors.append(repr(error)))
PICTURE = b"\x89PNG\r\n\x1a\n" + bytes(range(256)) * 8
PICTURE_URI = f"data:image/png;base64,{base64.b64encode(PICTURE).decode()}"


class Model(GenericFakeChatModel):
    model: str = "gpt-4o"

    @property
    def _identifying_params(self):
        return {"model": self.model}


@tool
def weather(city: str) -> str:
    """The weather in a city."""
    return f"Sunny in {city}"


def agent():
    def usage(asked, answered):
        counts = {"input_tokens": asked, "output_tokens": answered, "total_tokens": asked + answered}
        return counts | {"input_token_details": {"cache_read": 40}}

    call = {"name": "weather", "args": {"city": "Köln"}, "id": "call-1"}
    answers = [
        AIMessage("", tool_calls=[call], usage_metadata=usage(100, 10)),
        AIMessage("It is sunny in Köln.", usage_metadata=usage(150, 20)),
    ]
    model, graph = Model(messages=iter(answers)), StateGraph(MessagesState)
    graph.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
    graph.add_node("tools", ToolNode([weather]))
    graph.add_edge(START, "model").add_conditional_edges("model", tools_condition).add_edge("tools", "model")
    return graph.compile()


def trace_the_agent_through_both():
    langfuse = Langfuse()
    parts = [{"type": "text", "text": "Weather here?"}, {"type": "image_url", "image_url": {"url": PICTURE_URI}}]
    for handler in (CallbackHandler(), LangChainTracer(project_name="agent", client=client)):
        agent().invoke({"messages": [HumanMessage(parts)]}, {"callbacks": [handler]})
    langfuse.shutdown()
    client.flush()
    [root] = client.list_runs(project_name="agent", is_root=True)
    return {"picture_is_back": PICTURE_URI in json.dumps(root.inputs), "tokens": root.total_tokens}


def trace_functions():
    openai = wrap_openai(OpenAI(base_url=sys.argv[1], api_key="none"))

    @traceable(metadata={"thread_id": "t1"}, client=client, project_name="functions")
    def describe(question, photo: Attachment, run_tree):
        client.create_feedback(key="thumbs", score=1, trace_id=run_tree.trace_id)
        return openai.chat.completions.create(model="gpt-4o", messages=[{"role": "user", "content": question}]).id

    with tracing_context(enabled=True):
        describe("What is it?", Attachment("image/png", PICTURE))
    client.flush()
    call, root = client.list_runs(project_name="functions")
    return {
        "attachment_is_back": root.attachments["photo"]["reader"].read() == PICTURE,
        "call": [call.run_type, call.prompt_tokens, call.completion_tokens, call.total_cost > 0],
        "feedback": list(root.feedback_stats),
        "threads": [[one["thread_id"], one["count"]] for one in client.list_threads(project_name="functions")],
    }


def correct(outputs, reference_outputs):
    if outputs["a"] == -1:
        raise ValueError("It cannot tell.")
    return outputs["a"] == reference_outputs["a"]


def run_experiments():
    def count(outputs):
        return {"key": "count", "score": len(outputs)}

    def even(outputs):
        return outputs["a"] % 2 == 0

    async def double(inputs, attachments):
        return {"a": 2 * inputs["q"] if attachments["photo"]["reader"].read() == PICTURE else None}

    examples = [
        {"inputs": {"q": n}, "outputs": {"a": 2 * n}, "attachments": {"scan": ("image/png", PICTURE)}}
        for n in (1, 2, 3)
    ]
    ids = client.create_examples(dataset_name="quiz", examples=examples)["example_ids"]
    renamed = [{"id": id, "attachments_operations": {"rename": {"scan": "photo"}}} for id in ids]
    client.update_examples(dataset_name="quiz", updates=renamed)
    shared = {"data": "quiz", "evaluators": [correct], "client": client}
    before = evaluate(
        lambda inputs: {"a": {1: 2, 2: 5, 3: -1}[inputs["q"]]}, num_repetitions=2, summary_evaluators=[count], **shared
    )
    after = asyncio.run(aevaluate(double, max_concurrency=2, **shared))
    client.flush()
    evaluate(after.experiment_name, evaluators=[even], client=client)
    client.flush()
    stats = [client.read_project(project_name=one.experiment_name, include_stats=True) for one in (before, after)]
    return [
        {"id": str(one.id), "runs": one.run_count}
        | {key: [own["n"], own["avg"]] for key, own in (one.feedback_stats | one.session_feedback_stats).items()}
        for one in stats
    ]


seen = {"agent": trace_the_agent_through_both(), "functions": trace_functions(), "experiments": run_experiments()}
sys.stdout.write(json.dumps(seen | {"errors": errors}))
