"""What a provider's error says, whichever of the many shapes it has."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from evalhub.lib.text import as_text, decode
from evalhub.work.calls import asked_wait, retry_after

_MAX_LENGTH = 4000
_MAX_DEPTH = 5
# Only these are the provider's own words. Other keys may repeat the prompt or the model's text.
_CODE_KEYS = ("code", "type", "status", "error_code", "error_type", "reason", "param")
_MESSAGE_KEYS = ("message", "Message", "msg")
_INNER_KEYS = ("error", "errors", "detail", "details", "innererror", "metadata", "raw")

_RETRY_DELAY = re.compile(r'retry_?delay[\\"\s]*:[\\"\s]*(\d+(?:\.\d+)?)s', re.IGNORECASE)
_WAIT_IN_WORDS = re.compile(
    r"(?:retry|try again) (?:in|after) (?:(\d{1,3})h)?(?:(\d{1,3})m(?!s))?(?:([\d.]{1,20}) ?s)?", re.IGNORECASE
)
# The status that an error would have had, had it not come inside a 200.
_STATUSES = [
    (429, re.compile(r"rate.?limit|resource_exhausted|too many requests", re.IGNORECASE)),
    (401, re.compile(r"authentication_error|unauthenticated", re.IGNORECASE)),
    (502, re.compile(r"server.error|api_error|internal|overloaded|unavailable|upstream|time.?out|timed out", re.I)),
    (400, re.compile(r"invalid|unsupported|not supported|bad.?request", re.IGNORECASE)),
]


@dataclass(frozen=True)
class Complaint:
    status: int
    message: str
    # The names that it gives the error, and the parameter at fault.
    codes: str
    # How many seconds it asks for before the next request.
    wait: float
    # False for a page, which comes from a firewall or a proxy and not from the API.
    is_json: bool

    @classmethod
    def of(cls, status: int, body: str, headers: Mapping[str, str]) -> Self:
        data = decode(body)
        messages: list[str] = []
        # Amazon names the error in a header.
        codes = headers.get("x-amzn-errortype", "").split(":")[:1]
        _collect(data, messages, codes)
        message = " ".join(dict.fromkeys(messages))[:_MAX_LENGTH] or body[:_MAX_LENGTH]
        wait = asked_wait(headers) or _wait_in(body, message)
        return cls(status, message, " ".join(codes).strip()[:_MAX_LENGTH], wait, isinstance(data, dict | list))

    @classmethod
    def inside_answer(cls, error: object, headers: Mapping[str, str], *, broke_off: bool) -> Self:
        """`broke_off` is whether the request was accepted before the answer failed."""
        body = as_text(error) or ""
        said = cls.of(200, body, headers)
        named = (status for words in (said.codes, said.message) for status, names in _STATUSES if names.search(words))
        stated = re.search(r"\b[45]\d\d\b", said.codes)
        return cls.of(int(stated[0]) if stated else next(named, 502 if broke_off else 200), body, headers)

    def mentions(self, words: re.Pattern[str]) -> bool:
        return bool(words.search(self.codes) or words.search(self.message))


def _collect(data: object, messages: list[str], codes: list[str], depth: int = 0) -> None:
    """A router passes on its provider's error as JSON text."""
    data = decode(data) if isinstance(data, str) else data
    if isinstance(data, str):
        messages.append(data)
    elif depth < _MAX_DEPTH and isinstance(data, list):
        for item in data[:20]:
            _collect(item, messages, codes, depth + 1)
    elif depth < _MAX_DEPTH and isinstance(data, dict):
        codes += [str(data[key]) for key in _CODE_KEYS if isinstance(data.get(key), str | int)]
        # Pydantic's path to the parameter.
        codes += map(str, data["loc"]) if isinstance(data.get("loc"), list) else []
        for key in (*_MESSAGE_KEYS, *_INNER_KEYS):
            _collect(data.get(key), messages, codes, depth + 1)


def _wait_in(body: str, message: str) -> float:
    """Gemini's `retryDelay`, or a sentence such as "Please try again in 1m30s"."""
    if delay := _RETRY_DELAY.search(body):
        return retry_after(delay[1])
    if words := _WAIT_IN_WORDS.search(message):
        hours, minutes, seconds = words.groups("0")
        return retry_after(str(int(hours) * 3600 + int(minutes) * 60 + retry_after(seconds)))
    return 0
