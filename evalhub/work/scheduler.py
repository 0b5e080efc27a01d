"""Shares one kind of work fairly among a few of the worker's threads."""

import logging
import threading
import time
from collections.abc import Callable

from django.db import DatabaseError, InterfaceError, close_old_connections

from evalhub.lib.logs import summary

from .wakeups import Work, wake

logger = logging.getLogger(__name__)

_PAUSE_SECONDS = 5
_MAX_REMEMBERED = 1000

# Set when the worker has been told to stop. No step and no call starts after that.
stopping = threading.Event()
# When a step of each kind of work last started or ended in this process.
_active_at: dict[Work, float] = {}
_LATELY_SECONDS = 2


def is_at_work(*works: Work) -> bool:
    """Whether this process has lately started or ended a step of any of these."""
    return any(time.monotonic() - at < _LATELY_SECONDS for work in works if (at := _active_at.get(work)))


class Scheduler:
    """Work comes in short steps, each for one key, such as an evaluator's version.

    A key has at most one thread, and the key that has waited longest goes next, so a slow one starves no other.
    """

    def __init__(
        self, work: Work, size: int, due: Callable[[], list[int]], step: Callable[[int], None], *, gap: float = 0
    ) -> None:
        """A key's steps start at least `gap` seconds apart, so that work which trickles in is done in chunks."""
        self.work, self.size, self.due, self.step, self._gap = work, size, due, step, gap
        self._lock = threading.Lock()
        self._threads = 0
        self._woken = False
        self._busy: set[int] = set()
        # When each key's last step ended. For one that failed, a time that is yet to come.
        self._served: dict[int, float] = {}

    def drain(self) -> None:
        """Work until nothing is due, unless all of its threads are busy."""
        with self._lock:
            if self._threads == self.size:
                self._woken = True
                return
            self._threads += 1
        try:
            close_old_connections()
            while not stopping.is_set() and (key := self._next()) is not None:
                self._serve(key)
        except (DatabaseError, InterfaceError) as error:
            logger.warning("“%s” cannot use the database. A sweep takes it up again: %s", self.work, summary(error))
        finally:
            with self._lock:
                self._threads -= 1
                missed, self._woken = self._woken, False
            if missed:
                wake(self.work)

    def _next(self) -> int | None:
        self._woken = False
        due = self.due()
        with self._lock:
            now = time.monotonic()
            # Many keys, such as those of a batch's chunks, never come again.
            if len(self._served) > _MAX_REMEMBERED:
                self._served = {key: self._served[key] for key in due if key in self._served}
            free = [key for key in due if key not in self._busy and self._served.get(key, 0) <= now]
            if not free:
                return None
            key = min(free, key=lambda key: self._served.get(key, 0))
            self._busy.add(key)
        if len(free) > 1 and self._threads < self.size:
            wake(self.work)
        return key

    def _serve(self, key: int) -> None:
        pause, started = 0, time.monotonic()
        _active_at[self.work] = started
        try:
            self.step(key)
        except Exception:
            logger.exception("A step of “%s” failed. It is tried again shortly.", self.work)
            close_old_connections()
            pause = _PAUSE_SECONDS
        _active_at[self.work] = time.monotonic()
        stopping.wait(started + self._gap - time.monotonic())
        with self._lock:
            self._served[key] = time.monotonic() + pause
            self._busy.discard(key)
