"""What all slow network calls share: how they fail, and when they are tried again. This needs no Django."""

import random
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime

MAX_ATTEMPTS = 8
# A call that timed out may have been paid for, and a small model that rambles does so every time.
MAX_TIMEOUTS = 3
MAX_IN_FLIGHT = 256
_MAX_BACK_OFF_SECONDS = 600
_MAX_RETRY_AFTER_SECONDS = 3600


class CallError(Exception):
    def __init__(self, message: str, *, tries: int = 1, retry_after: float = 0, blocks: str = "") -> None:
        """`tries` is how many attempts it is worth. `blocks` names a cause that every later call would meet too."""
        super().__init__(message)
        self.tries, self.retry_after, self.blocks = tries, retry_after, blocks

    def delay(self, attempts: int) -> timedelta | None:
        """Return how long to wait after this many attempts, or None if there is to be no other."""
        if attempts >= self.tries:
            return None
        back_off = min(4 ** (attempts - 1), _MAX_BACK_OFF_SECONDS) * random.uniform(0.8, 1)
        return timedelta(seconds=max(back_off, self.retry_after))


def tries_after(status: int) -> int:
    """Return how many attempts a call is worth that was answered with this HTTP status."""
    return MAX_ATTEMPTS if status in (408, 409, 429) or status >= 500 else 1


def retry_after(header: str, at_most: float = _MAX_RETRY_AFTER_SECONDS) -> float:
    """The seconds that a Retry-After header asks for. It holds either those or a date."""
    seconds = 0.0
    try:
        seconds = float(header)
    except ValueError:
        with suppress(ValueError, TypeError):
            seconds = (parsedate_to_datetime(header) - datetime.now(UTC)).total_seconds()
    return min(seconds, at_most) if seconds > 0 else 0


def asked_wait(headers: Mapping[str, str]) -> float:
    """The seconds that an answer's headers ask for. OpenAI and Azure also give them in milliseconds."""
    with suppress(ValueError):
        if seconds := retry_after(str(float(headers.get("retry-after-ms", "")) / 1000)):
            return seconds
    return retry_after(headers.get("retry-after", ""))
