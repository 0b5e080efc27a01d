"""Sorts a provider's errors: those that pass, those of one item, and those that every call would meet."""

import re
from collections.abc import Callable
from typing import Any

import httpx2

from evalhub.calls import MAX_ATTEMPTS, MAX_TIMEOUTS, CallError, retry_after, tries_after
from evalhub.outbound import AddressRefusedError, RefusedError
from evalhub.text import clean, decode

# The codes are Langfuse's.
BAD_KEY = "LLM_CONNECTION_AUTH_INVALID"
NO_CREDIT = "LLM_CONNECTION_BILLING_EXHAUSTED"
UNREACHABLE = "LLM_CONNECTION_ENDPOINT_UNREACHABLE"
NO_MODEL = "EVAL_MODEL_UNAVAILABLE"
NO_CONNECTION = "LLM_CONNECTION_MISSING"
NO_DEFAULT = "DEFAULT_EVAL_MODEL_MISSING"

# The code, the status and the wordings that show it, what it means and the remedy.
_LASTING = [
    (BAD_KEY, 401, r"invalid_api_key|API key not valid|API_KEY_INVALID", "refused the key", "Enter a valid key"),
    (NO_CREDIT, 402, r"insufficient_quota|credit balance is too low", "has no credit left", "Add credit there"),
    (
        NO_MODEL,
        404,
        r"model_not_found|not a valid model",
        "has no such model",
        "Check the model's name and the address",
    ),
]
_ABOUT_THE_PROMPT = re.compile(r"context.(length|size|window)|too long|content.(filter|policy)|too many tokens", re.I)


class RequestRefusedError(CallError):
    """A 400 that may be about the way in which JSON was asked for."""


def from_exception(error: Any, redact: Callable[[str], str]) -> CallError:
    for cause in (error, error.__cause__):
        if isinstance(cause, RefusedError):
            return CallError(str(cause), blocks=UNREACHABLE if isinstance(cause, AddressRefusedError) else "")
    if (response := getattr(error, "response", None)) is not None:
        return from_answer(response.status_code, redact(response.text), response.headers.get("Retry-After", ""))
    if isinstance(error.__cause__, httpx2.ReadTimeout):
        return CallError("The model did not finish in time. If it rambles, set a token limit.", tries=MAX_TIMEOUTS)
    return CallError(redact(f"The provider did not answer: {error.__cause__ or error}"), tries=MAX_ATTEMPTS)


def from_answer(status: int, body: str, retry_header: str) -> CallError:
    said = f"{status}: {clean(_message(body))[:500]}"
    for code, own_status, wordings, meaning, remedy in _LASTING:
        if status == own_status or (status < 500 and re.search(wordings, body)):
            return CallError(f"The provider {meaning}. {remedy}. It answered {said}", blocks=code)
    if status in (400, 422) and not _ABOUT_THE_PROMPT.search(body):
        return RequestRefusedError(f"The provider answered {said}")
    return CallError(f"The provider answered {said}", tries=tries_after(status), retry_after=retry_after(retry_header))


def _message(body: str) -> str:
    answer = decode(body)
    error = answer.get("error", answer) if isinstance(answer, dict) else body
    return str(error.get("message") or body if isinstance(error, dict) else error)
