"""Wake-ups tell a worker that there is work. The work itself is in the database, so a lost one only delays it."""

import logging
import time
from enum import StrEnum
from functools import partial

from django.db import transaction

from .celery import app

logger = logging.getLogger(__name__)

_PAUSE_SECONDS = 5
_paused_until = 0.0


class Work(StrEnum):
    """The kinds of work, named as their tasks are."""

    ROUTE = "route"
    LIVE = "run_live"
    QUEUE_BATCHES = "queue_batches"
    BATCH = "run_batch"
    JUDGE = "run_judges"
    EXPERIMENT = "run_experiments"


def wake(work: Work) -> None:
    """Wake a worker once the current transaction, if any, has committed."""
    transaction.on_commit(partial(_send, work))


def _send(work: Work) -> None:
    global _paused_until
    if time.monotonic() < _paused_until:
        return
    try:
        app.send_task(work.value, ignore_result=True)
    except Exception:
        # Requests should not each wait for a broker that is down.
        _paused_until = time.monotonic() + _PAUSE_SECONDS
        logger.exception("Could not wake a worker. The next sweep finds the work.")
