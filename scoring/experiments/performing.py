"""Performs one item's task, a prompt or a call to the user's application, and makes its span. It needs no database."""

import time
from dataclasses import dataclass, field
from typing import TypedDict

from evalhub.lib import outbound
from evalhub.lib.secrets import credentials_among, redact
from evalhub.lib.text import as_text, clean, dump_json
from evalhub.llm.providers import Request, complete
from evalhub.llm.providers.content import Messages
from evalhub.llm.providers.failures import UNREACHABLE
from evalhub.llm.services import Model
from evalhub.prompts.models import Prompt
from evalhub.prompts.services import render
from evalhub.traces.conversation import replace_attachments
from evalhub.traces.ingest.otlp import Span
from evalhub.work.calls import MAX_TIMEOUTS, CallError, asked_wait, tries_after
from evaluators.judges.files import load_files, load_images
from evaluators.judges.images import Images

from .models import Experiment, RunItem

ENDPOINT_TIMEOUT_SECONDS = 120


class PromptTask(TypedDict):
    """The `task` of an experiment that runs a prompt."""

    prompt: str
    version: int
    content: str | list[dict[str, str]]
    provider: str
    model: str
    temperature: float | None
    max_tokens: int | None


@dataclass
class Outcome:
    """What one attempt at an item's task came to."""

    output: str | None = None
    error: CallError | None = None
    # Further attributes of its span.
    attributes: dict[str, object] = field(default_factory=dict)
    start_ns: int = field(default_factory=time.time_ns)
    end_ns: int = 0
    # Who served the call, on which its price depends.
    served_by: dict[str, str] = field(default_factory=dict)

    def ended(self) -> "Outcome":
        self.end_ns = time.time_ns()
        return self


def run_prompt(task: PromptTask, model: Model, input: object) -> Outcome:
    server = model.endpoint.base_url.partition("?")[0]
    outcome = Outcome(served_by={"gen_ai.provider.name": model.endpoint.adapter, "server.address": server})
    try:
        messages = render(Prompt(content=task["content"]), input)
        outcome.attributes = {
            "type": "generation",
            "model.name": model.name,
            "prompt.name": task["prompt"],
            "prompt.version": task["version"],
            "metadata": dump_json({"messages": messages}),
        }
        sent = load_images(model.connection.project_id, _with_images(messages))
        reply = complete(model.endpoint, Request(model.name, sent, task["temperature"], task["max_tokens"]))
        outcome.output = None if reply.error else reply.text
        outcome.attributes |= {"usage_details": dump_json(reply.usage)} if reply.usage else {}
        if reply.cost is not None:
            outcome.attributes["cost_details"] = dump_json({"total": reply.cost})
        outcome.error = CallError(reply.problem) if reply.problem else reply.error
    except ValueError as error:
        outcome.error = CallError(str(error))
    except CallError as error:
        outcome.error = error
    return outcome.ended()


def _with_images(messages: Messages) -> Messages:
    """The images that variables put into the texts follow the last user message, as in a judge's prompt."""
    images = Images()
    marked = [
        one | {"content": replace_attachments(one["content"], images.mark, small_images=True)}
        if isinstance(one["content"], str)
        else one
        for one in messages
    ]
    return images.added_to(marked)


def call_endpoint(experiment: Experiment, headers: dict[str, str], run_item: RunItem) -> Outcome:
    """The expected output is not sent. With `traceparent`, the application's own spans join the item's trace."""
    item, outcome = run_item.source, Outcome()
    assert item
    sent = {"id": item.item_id, "input": item.input, "metadata": item.metadata, "experiment": experiment.name}
    parent = {"traceparent": f"00-{run_item.trace_id}-{run_item.span_id}-01"}
    credentials = credentials_among(headers.items())
    try:
        body = dump_json(load_files(experiment.project_id, sent)).encode()
        response = outbound.post_json(experiment.task["url"], body, headers | parent, ENDPOINT_TIMEOUT_SECONDS)
        if response.is_success:
            outcome.output = clean(response.text)
        else:
            text, status = clean(redact(response.text, credentials)), response.status_code
            # A plain 500 is the application's own bug on this item, which is a result.
            tries, wait = 1 if status == 500 else tries_after(status), asked_wait(response.headers)
            outcome.error = CallError(f"The application answered {status}: {text[:500]}", tries=tries, retry_after=wait)
    except CallError as error:
        outcome.error = error
    except outbound.RefusedError as error:
        blocks = UNREACHABLE if isinstance(error, outbound.AddressRefusedError) else ""
        outcome.error = CallError(str(error), blocks=blocks)
    except outbound.NoAnswerError as error:
        outcome.error = CallError(redact(f"The application did not answer: {error}", credentials), tries=MAX_TIMEOUTS)
    return outcome.ended()


def as_span(experiment: Experiment, run_item: RunItem, outcome: Outcome) -> Span:
    """Return the span that records the task, as an SDK would send it."""
    item = run_item.source
    own = {"input": as_text(item.input) if item else None, "output": outcome.output} | outcome.attributes
    of_run = {
        "id": experiment.public_id,
        "name": experiment.name,
        "dataset.id": str(experiment.dataset_id),
        "item.id": run_item.item_id,
        "item.root_observation_id": run_item.span_id,
        "item.expected_output": as_text(item.expected_output) if item else None,
        "item.metadata": dump_json(item.metadata) if item and item.metadata is not None else None,
    }
    attributes = {f"langfuse.observation.{key}": value for key, value in own.items()} | outcome.served_by
    attributes |= {f"langfuse.experiment.{key}": value for key, value in of_run.items()}
    return Span(
        trace_id=run_item.trace_id,
        span_id=run_item.span_id,
        parent_id="",
        name="experiment-item",
        start_ns=outcome.start_ns,
        end_ns=outcome.end_ns,
        failed=bool(outcome.error),
        status_message=str(outcome.error or ""),
        attributes={"langfuse.environment": "experiment"} | {k: v for k, v in attributes.items() if v is not None},
        events=[],
        resource={},
        scope="evalhub",
        scope_version="",
    )
