"""Sends a request in its endpoint's protocol, and checks that what came back is a whole answer."""

from types import ModuleType
from typing import Any

import httpx2

from evalhub.lib import outbound
from evalhub.lib.text import clean, dump_json, parse_json
from evalhub.traces.ingest.mapping.usage import as_number, provider_usage, side_total
from evalhub.work.calls import CallError

from . import anthropic_messages, bedrock_converse, openai_chat, openai_responses, vertex_gemini
from .cloud_keys import BEDROCK, VERTEX
from .complaints import Complaint
from .content import prompt_text, without_image_data
from .endings import error_of, problem_of
from .exchange import Endpoint, Reading, Reply, Request
from .failures import LimitNameRefusedError, from_complaint, from_exception
from .truncation import cut_prompt_error

# Anything more is nonsense, and would not fit a call's row.
_MAX_TOKENS = 10**9
_MAX_DOLLARS = 10**6
_OWN_PROTOCOLS = {"anthropic": anthropic_messages, BEDROCK: bedrock_converse, VERTEX: vertex_gemini}


def complete(endpoint: Endpoint, request: Request) -> Reply:
    """Raises CallError where nothing was paid for. A failure inside an answer is the reply's `error`."""
    limit_name = openai_chat.limit_name(endpoint, request.model)
    try:
        response = _send(endpoint, request)
    except LimitNameRefusedError:
        if _protocol(endpoint) is not openai_chat or request.max_tokens is None:
            raise
        openai_chat.avoid_limit_name(endpoint, request.model, limit_name)
        response = _send(endpoint, request)
    return _read(response, endpoint, request)


def _protocol(endpoint: Endpoint) -> ModuleType:
    return _OWN_PROTOCOLS.get(endpoint.adapter, openai_responses if endpoint.uses_responses else openai_chat)


def _send(endpoint: Endpoint, request: Request) -> httpx2.Response:
    try:
        response: httpx2.Response = _protocol(endpoint).send(endpoint, request)
    except (outbound.RefusedError, outbound.NoAnswerError) as error:
        raise from_exception(error, endpoint.redact) from None
    if not response.is_success:
        body = clean(endpoint.redact(without_image_data(response.text)))
        complaint = Complaint.of(response.status_code, body, response.headers)
        raise from_complaint(complaint, prompt_text(request.messages))
    return response


def _read(response: httpx2.Response, endpoint: Endpoint, request: Request) -> Reply:
    """What the model wrote stays as it is. Credentials are struck from errors, and from the raw answer."""
    answer, prompt = _object_in(clean(response.text)), prompt_text(request.messages)
    raw = without_image_data(clean(endpoint.redact(response.text)))
    model = str(answer.get("model") or answer.get("modelVersion") or request.model)
    reply = Reply(raw, model[:200], _stated_usage(answer), _stated_cost(answer))
    try:
        reading = Reading("", "", answer["error"]) if answer.get("error") else _protocol(endpoint).read(answer)
        reply.text, reply.error = reading.text, error_of(reading.ending)
    except (LookupError, TypeError, AttributeError):
        reply.error = CallError(f"The answer is not one of a chat model. Check the address. It began: {raw[:200]}")
        return reply
    if reading.error:
        # A router has sent its 200 before the provider behind it fails.
        error = _object_in(endpoint.redact(dump_json({"error": reading.error}))).get("error")
        broke_off = bool(reply.error or answer.get("choices"))
        complaint = Complaint.inside_answer(error, response.headers, broke_off=broke_off)
        reply.error = from_complaint(complaint, prompt)
    elif not reply.error and endpoint.is_third_party:
        tokens, is_ollama = side_total(reply.usage, "input") or 0, answer.get("system_fingerprint") == "fp_ollama"
        reply.error = cut_prompt_error(prompt, tokens, is_ollama=is_ollama)
    if not reply.error:
        reply.problem = problem_of(reading.ending, request.max_tokens)
    return reply


def _object_in(text: str) -> dict[str, Any]:
    try:
        answer = parse_json(text)
    except ValueError:
        return {}
    # Gemini puts an error in a list.
    answer = answer[0] if isinstance(answer, list) and answer else answer
    return answer if isinstance(answer, dict) else {}


def _stated_usage(answer: dict[str, object]) -> dict[str, int]:
    usage = provider_usage(answer.get("usage") or answer.get("usageMetadata"))
    return usage if usage.get("total", 0) < _MAX_TOKENS else {}


def _stated_cost(answer: dict[str, object]) -> float | None:
    """In US dollars. OpenRouter gives a number, and Perplexity a breakdown."""
    usage = answer.get("usage")
    if not isinstance(usage, dict):
        return None
    given, details = usage.get("cost"), usage.get("cost_details")
    cost = as_number(given.get("total_cost") if isinstance(given, dict) else given)
    if cost is not None and usage.get("is_byok") and isinstance(details, dict):
        # With the customer's own key, OpenRouter's cost is only its fee.
        cost += as_number(details.get("upstream_inference_cost")) or 0
    return cost if cost is not None and cost < _MAX_DOLLARS else None
