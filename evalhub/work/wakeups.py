"""Wake-ups tell a worker that there is work. The work itself is in the database, so a lost one only delays it."""

import logging
import threading
import time
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from enum import StrEnum
from functools import partial
from importlib import import_module
from typing import Protocol, cast

from django.conf import settings
from django.db import transaction

logger = logging.getLogger(__name__)

_PAUSE_SECONDS = 5
# Zero while the broker is well. After a failure, the time before which it is left alone.
_paused_until = 0.0
# One wake-up at a time, so that one connection carries them all, and a broker that hangs is waited for once.
_sending = threading.Lock()
# A wake-up costs as much as a small request, and the step that it starts costs several.
_GAP_SECONDS = 0.03


class Kind(StrEnum):
    """A kind of work. Each has its own queue, and a worker can be limited to some."""

    LIVE = "live"
    BATCH = "batch"
    NETWORK = "network"

    @property
    def queue(self) -> str:
        return f"evalhub-{self}"


class Work(StrEnum):
    """What a scheduler does, named as its task is."""

    ROUTE = "route"
    LIVE = "run_live"
    CHECK_ALERTS = "check_alerts"
    QUEUE_BATCHES = "queue_batches"
    CHUNK = "run_chunks"
    BATCH = "run_batch"
    UPKEEP = "tidy"
    ERASE = "erase_users"
    SUM_UP = "sum_up"
    ROLL_UP = "roll_up"
    INDEX = "index_text"
    SUMMARIZE = "summarize"
    SNAPSHOT = "snapshot_runs"
    JUDGE = "run_judges"
    EXPERIMENT = "run_experiments"
    PAIRWISE = "judge_pairs"
    NOTIFY = "notify"

    @property
    def kind(self) -> Kind:
        if self in (Work.ROUTE, Work.LIVE, Work.CHECK_ALERTS):
            return Kind.LIVE
        return Kind.NETWORK if self in (Work.JUDGE, Work.EXPERIMENT, Work.PAIRWISE, Work.NOTIFY) else Kind.BATCH


# When each wake-up was last sent, or is about to be.
_sent_at: dict[Work, float] = {}
_timers = ThreadPoolExecutor(len(Work))


class Transport(Protocol):
    """A module that carries wake-ups."""

    def send(self, work: Work) -> None: ...

    def listen(self, kinds: Collection[Kind], tasks: Mapping[Work, Callable[[], None]], threads: int) -> None:
        """Run the task of each wake-up in a thread, until the broker fails."""

    def check(self) -> str:
        """Try the broker, and return its name."""


def transport() -> Transport:
    return cast(Transport, import_module("evalhub.work.transports.rq" if settings.RQ_URL else "evalhub.celery"))


def wake(work: Work) -> None:
    """Wake a worker once the current transaction, if any, has committed."""
    transaction.on_commit(partial(_send_soon, work))


def _send_soon(work: Work) -> None:
    """The first wake-up goes at once. Those that follow it closely go as one, when the gap has passed.

    No request waits to find out whether a broker that failed is back.
    """
    now, last = time.monotonic(), _sent_at.get(work, 0)
    if now < last:
        return
    moment = _sent_at[work] = max(now, last + _GAP_SECONDS)
    if moment == now and not _paused_until:
        send(work)
    else:
        _timers.submit(_send_after, moment - now, work)


def _send_after(seconds: float, work: Work) -> None:
    time.sleep(seconds)
    send(work)


def send(work: Work) -> bool:
    """Send a wake-up now, and return whether the broker took it."""
    global _paused_until
    with _sending:
        if time.monotonic() < _paused_until:
            return False
        try:
            transport().send(work)
        except Exception as error:  # noqa: BLE001 (each transport has its own)
            _paused_until = time.monotonic() + _PAUSE_SECONDS
            logger.warning("The broker is unreachable, so work waits for the workers' sweeps: %s", error)
            return False
        _paused_until = 0
    return True
