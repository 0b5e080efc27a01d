"""Calls to the source. They wait out its rate limits and its passing failures."""

import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from time import sleep
from typing import Any

import click
import httpx2
from django.core.exceptions import ValidationError

from evalhub.lib import outbound
from evalhub.lib.text import parse_json

Json = dict[str, Any]

_TIMEOUT_SECONDS = 120
_MAX_BYTES = 64 * 2**20
# The seconds between the attempts at a request that failed.
_PAUSES = (1, 2, 4, 8, 16, 30)
# A request that the source is too slow for is soon given up, so that a smaller one can be tried.
_ATTEMPTS_IF_HEAVY = 3
_HEAVY_STATUSES = (500, 504, 524)
_LONGEST_WAIT_SECONDS = 3600


class SourceError(Exception):
    """The source did not give what was asked for. Other requests may still succeed."""


class MissingError(SourceError):
    """It has no such endpoint or record."""


class ForbiddenError(SourceError):
    """The keys may not read this."""


class HeavyError(SourceError):
    """It could not make the answer, or the answer is too large. A smaller page may succeed."""


class StoppedError(click.ClickException):
    """No request can succeed for now."""


class Remote:
    def __init__(self, address: str, headers: Mapping[str, str]) -> None:
        self.address, self._headers = address.strip().rstrip("/"), {"User-Agent": "evalhub", **headers}
        # An address that has never answered is more likely wrong than down, and is soon given up.
        self._has_answered = False
        try:
            outbound.validate_url(self.address)
        except ValidationError as error:
            raise StoppedError(f"The source's address cannot be used. {error.message}") from None
        if not all(value.isascii() and value.isprintable() for value in headers.values()):
            raise StoppedError("The source's key has a character that no key has. Copy it again.")

    def get(self, path: str, **query: Any) -> Any:
        return self._json(path, httpx2.Request("GET", self.address + path, params=query, headers=self._headers))

    def post(self, path: str, **body: Any) -> Any:
        return self._json(path, httpx2.Request("POST", self.address + path, json=body, headers=self._headers))

    def offers(self, path: str, **query: Any) -> bool:
        """A failure of the endpoint shows that it is there, and is reported when the list is read."""
        try:
            self.get(path, limit=1, **query)
        except SourceError as error:
            return not isinstance(error, MissingError)
        return True

    def download(self, link: str) -> httpx2.Response:
        """Links are signed, so no key goes with them. Only the source's own host may be private without a setting."""
        try:
            url = httpx2.URL(link if "://" in link else f"{self.address}/{link.lstrip('/')}")
            outbound.validate_url(str(url))
            request = httpx2.Request("GET", url)
            answer = self._send(request, _PAUSES[:2], is_trusted=url.host == httpx2.URL(self.address).host)
        except (outbound.RefusedError, outbound.NoAnswerError, httpx2.InvalidURL) as error:
            raise SourceError(f"A file could not be downloaded: {error}") from None
        if not answer.is_success:
            raise SourceError(f"A file could not be downloaded: its address answered {answer.status_code}.")
        return answer

    def _json(self, path: str, request: httpx2.Request) -> Any:
        try:
            answer = self._send(request, _PAUSES)
        except outbound.AddressRefusedError as error:
            raise StoppedError(f"Cannot use {self.address}: {error}") from None
        except (outbound.SlowAnswerError, outbound.RefusedError) as error:
            raise HeavyError(f"{path} gave no usable answer: {error}") from None
        except outbound.NoAnswerError as error:
            raise StoppedError(f"Cannot reach {self.address}: {error}") from None
        if not answer.is_success:
            raise _failure(path, answer)
        try:
            return parse_json(answer.text)
        except ValueError:
            kind = HeavyError if "json" in answer.headers.get("Content-Type", "") else MissingError
            raise kind(f"{path} did not answer with JSON that can be read.") from None

    def _send(self, request: httpx2.Request, pauses: tuple[int, ...], *, is_trusted: bool = True) -> httpx2.Response:
        failures, waited = 0, 0.0
        while True:
            try:
                answer = outbound.send(request, _TIMEOUT_SECONDS, is_trusted=is_trusted, max_bytes=_MAX_BYTES)
            except outbound.NoAnswerError as error:
                if failures >= (len(pauses) if self._has_answered else 2) or isinstance(
                    error, outbound.SlowAnswerError
                ):
                    raise
                cause, pause = f"The source did not answer ({error})", float(pauses[failures])
                failures += 1
            else:
                status, self._has_answered = answer.status_code, True
                allowed = _ATTEMPTS_IF_HEAVY - 1 if status in _HEAVY_STATUSES else len(pauses)
                if status == 429:
                    cause, pause = "The source limits its rate", _asked_pause(answer) or min(max(waited, 5), 60)
                elif (status == 408 or status >= 500) and status != 501 and failures < allowed:
                    cause, pause = f"The source answered {status}", _asked_pause(answer) or pauses[failures]
                    failures += 1
                else:
                    return answer
            if (waited := waited + pause) > _LONGEST_WAIT_SECONDS:
                raise StoppedError(f"{cause}, and asks to wait for more than an hour.")
            click.echo(f"{cause}. Waiting {pause:.0f} s.", err=True)
            sleep(pause)


def _asked_pause(answer: httpx2.Response) -> float:
    """Retry-After gives seconds or a date. Without it, this is 0."""
    asked = answer.headers.get("Retry-After", "")
    with suppress(ValueError):
        return max(1.0, float(asked))
    with suppress(ValueError):
        return max(1.0, parsedate_to_datetime(asked).timestamp() - time.time())
    return 0


def _failure(path: str, answer: httpx2.Response) -> Exception:
    status, said = answer.status_code, ""
    with suppress(ValueError, AttributeError):
        body = parse_json(answer.text)
        said = str(body.get("message") or body.get("detail") or "")[:300]
    text = f"The source answered {status} to {path}. {said}".strip()
    if status == 401:
        return StoppedError(f"{text} Check the keys, and that the address is that of their region.")
    if status == 403:
        return ForbiddenError(text)
    if status in (404, 405, 410, 501):
        return MissingError(text)
    # Langfuse answers 422 to a query that runs out of time or memory.
    if status in (413, 422, *_HEAVY_STATUSES):
        return HeavyError(text)
    return StoppedError(text) if status >= 500 else SourceError(text)
