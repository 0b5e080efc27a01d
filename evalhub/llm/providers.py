"""One request to a model, through its provider's SDK. Nothing here touches the database."""

import os
import re
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cache, lru_cache
from typing import Any

from evalhub import outbound
from evalhub.calls import CallError
from evalhub.text import as_text, clean, parse_json
from evalhub.vault import redact

from .failures import from_answer, from_exception

TIMEOUT_SECONDS = 120
DEFAULT_URLS = {
    "openai": "https://api.openai.com/v1",
    "anthropic": "https://api.anthropic.com",
    "google-ai-studio": "https://generativelanguage.googleapis.com/v1beta/openai",
}
_AZURE_API_VERSION = "2025-04-01-preview"
# Anthropic requires a limit. Others get none unless it is set, since reasoning counts against it.
_ANTHROPIC_MAX_TOKENS = 8192
_TOOL = "verdict"
_MAX_TOKEN_COUNT = 10**9

Messages = list[dict[str, str]]


class Mode(StrEnum):
    """The ways of asking for JSON, best first."""

    SCHEMA = "structured output"
    TOOL = "tool call"
    PLAIN = "plain JSON"


@dataclass(frozen=True)
class Endpoint:
    adapter: str
    base_url: str
    api_version: str
    key: str = field(repr=False)
    headers: tuple[tuple[str, str], ...] = field(repr=False)

    def redact(self, text: str) -> str:
        return redact(text, [self.key, *(value for _, value in self.headers)])


@dataclass(frozen=True)
class Request:
    model: str
    messages: Messages
    temperature: float | None = None
    max_tokens: int | None = None
    schema: dict[str, Any] | None = None
    mode: Mode = Mode.PLAIN


@dataclass
class Reply:
    text: str
    # The whole answer, as it came.
    raw: str
    model: str
    # In the vocabulary of observations. Empty if the provider did not say.
    usage: dict[str, int]
    # Why the text is not a whole answer, if it is not.
    problem: str = ""


def complete(endpoint: Endpoint, request: Request) -> Reply:
    """Raises CallError."""
    client, is_anthropic = _client(endpoint), endpoint.adapter == "anthropic"
    calls = client.messages if is_anthropic else client.chat.completions
    body = _anthropic_body(request) if is_anthropic else _openai_body(request)
    try:
        response = calls.with_raw_response.create(**body).http_response
    except (outbound.RefusedError, _sdk(is_anthropic).APIError) as error:
        raise from_exception(error, endpoint.redact) from None
    raw = clean(endpoint.redact(response.text))
    try:
        answer = parse_json(raw)
        # Routers report a failure of the provider behind them with a 200.
        if answer.get("error"):
            code = answer["error"].get("code")
            raise from_answer(code if isinstance(code, int) else 400, raw, "")
        text, usage, ending = _read_anthropic(answer) if is_anthropic else _read_openai(answer)
    except (ValueError, LookupError, TypeError, AttributeError):
        raise CallError(f"The answer is not one of a chat model. Check the address. It began: {raw[:200]}") from None
    if not all(type(count) is int and 0 <= count < _MAX_TOKEN_COUNT for count in usage.values()):
        usage = {}
    return Reply(text, raw, str(answer.get("model") or request.model)[:200], usage, _problem(ending, request))


def _problem(ending: str, request: Request) -> str:
    if ending in ("length", "max_tokens", "model_context_window_exceeded"):
        limit = f"the token limit of {request.max_tokens}" if request.max_tokens else "its token limit"
        return f"The model reached {limit} before it had answered. Raise the limit, or shorten the prompt."
    return "The model or its provider refused to answer." if ending in ("refusal", "content_filter") else ""


def _openai_body(request: Request) -> dict[str, Any]:
    body: dict[str, Any] = {"model": request.model, "messages": request.messages}
    if request.mode is Mode.SCHEMA:
        shape = {"name": _TOOL, "strict": True, "schema": request.schema}
        body["response_format"] = {"type": "json_schema", "json_schema": shape}
    elif request.mode is Mode.TOOL:
        body["tools"] = [{"type": "function", "function": {"name": _TOOL, "parameters": request.schema}}]
        body["tool_choice"] = {"type": "function", "function": {"name": _TOOL}}
    options = {"temperature": request.temperature, "max_completion_tokens": request.max_tokens}
    return body | {name: value for name, value in options.items() if value is not None}


def _read_openai(answer: dict[str, Any]) -> tuple[str, dict[str, Any], str]:
    choice, counts = answer["choices"][0], answer.get("usage") or {}
    message = choice["message"]
    text = message["tool_calls"][0]["function"]["arguments"] if message.get("tool_calls") else message.get("content")
    usage = {"input": counts.get("prompt_tokens"), "output": counts.get("completion_tokens")}
    if cached := (counts.get("prompt_tokens_details") or {}).get("cached_tokens"):
        usage |= {"input": usage["input"] - cached, "input_cached_tokens": cached}
    return _text_of(text), usage, "refusal" if message.get("refusal") else choice.get("finish_reason") or ""


def _anthropic_body(request: Request) -> dict[str, Any]:
    system = [{"type": "text", "text": m["content"]} for m in request.messages if m["role"] == "system"]
    body: dict[str, Any] = {
        "model": request.model,
        "messages": [message for message in request.messages if message["role"] != "system"],
        "max_tokens": request.max_tokens or _ANTHROPIC_MAX_TOKENS,
    }
    if system:
        body["system"] = system
    if request.temperature is not None:
        body["extra_body"] = {"temperature": request.temperature}
    if request.mode is Mode.SCHEMA:
        body["output_config"] = {"format": {"type": "json_schema", "schema": request.schema}}
    elif request.mode is Mode.TOOL:
        body["tools"] = [{"name": _TOOL, "input_schema": request.schema}]
        body["tool_choice"] = {"type": "tool", "name": _TOOL}
    return body


def _read_anthropic(answer: dict[str, Any]) -> tuple[str, dict[str, Any], str]:
    blocks, counts = answer["content"], answer.get("usage") or {}
    called = [block["input"] for block in blocks if block["type"] == "tool_use"]
    usage = {"input": counts.get("input_tokens"), "output": counts.get("output_tokens")}
    usage |= {key: counts[key] for key in ("cache_read_input_tokens", "cache_creation_input_tokens") if counts.get(key)}
    return _text_of(called[0] if called else blocks), usage, answer.get("stop_reason") or ""


def _text_of(content: Any) -> str:
    """Of a list of parts only the text counts, not the thinking."""
    if isinstance(content, list):
        return "".join(part["text"] for part in content if part["type"] == "text")
    return as_text(content) or ""


@cache
def _sdk(is_anthropic: bool) -> Any:
    """Imported late, as each takes a second."""
    # The SDKs would add the host's own keys and headers to calls that go to any address that a member enters.
    for name in [name for name in os.environ if name.startswith(("OPENAI_", "AZURE_OPENAI_", "ANTHROPIC_"))]:
        os.environ.pop(name, None)
    if is_anthropic:
        import anthropic

        return anthropic
    import openai

    return openai


@lru_cache(maxsize=64)
def _client(endpoint: Endpoint) -> Any:
    url = (endpoint.base_url or DEFAULT_URLS[endpoint.adapter]).rstrip("/")
    options: dict[str, Any] = {
        "api_key": endpoint.key or "none",
        "default_headers": dict(endpoint.headers),
        "http_client": outbound.client(),
        "max_retries": 0,
        "timeout": TIMEOUT_SECONDS,
    }
    sdk = _sdk(endpoint.adapter == "anthropic")
    if endpoint.adapter == "anthropic":
        return sdk.Anthropic(base_url=url.removesuffix("/v1"), **options)
    if endpoint.adapter == "azure":
        resource = re.sub(r"/openai(/.*)?$", "", url)
        return sdk.AzureOpenAI(
            azure_endpoint=resource, api_version=endpoint.api_version or _AZURE_API_VERSION, **options
        )
    return sdk.OpenAI(base_url=url, **options)
