"""A worker. Threads take wake-ups and do the work; the main thread sweeps, renews leases and gives signs of life."""

import logging
import os
import signal
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import click
from django.conf import settings
from django.db import DatabaseError, InterfaceError, OperationalError, close_old_connections

from evalhub.lib.logs import summary
from evalhub.site.schedulers import SCHEDULERS
from evalhub.work import leases, wakeups
from evalhub.work.scheduler import Scheduler, stopping
from evalhub.work.wakeups import Kind
from scoring.executions import health

from .schema import explaining_failures, refuse_newer_database

logger = logging.getLogger(__name__)

_SWEEP_SECONDS = 2
_GRACE_SECONDS = 1.5


def work(kinds: list[Kind], *, with_parent: bool) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stopping.set())
    if with_parent:
        threading.Thread(target=_stop_with_parent, daemon=True).start()
    else:
        # It outlasts an outage, but not a database that is too old or too new.
        with explaining_failures(), suppress(OperationalError):
            _wait_for_upgrade()
        if stopping.is_set():
            return
        click.echo(f"The worker is running, for {', '.join(kinds)} work. Stop it with Ctrl-C.")
    schedulers = [scheduler for scheduler in SCHEDULERS if scheduler.work.kind in kinds]
    # One more for each scheduler, for the wake-ups that find all of its threads busy.
    size = sum(scheduler.size + 1 for scheduler in schedulers)
    spare = ThreadPoolExecutor(size)
    threading.Thread(target=_listen, args=[kinds, schedulers, size], daemon=True).start()
    threading.Thread(target=_sweep_for_ever, args=[schedulers, spare], daemon=True).start()
    while not stopping.is_set():
        _despite_outage(leases.renew_all, lambda: health.beat(os.getpid(), kinds))
        stopping.wait(min(health.HEARTBEAT_SECONDS, settings.LEASE_SECONDS / 3))
    try:
        leases.release_all(_GRACE_SECONDS)
        health.sign_off(os.getpid())
    finally:
        # An evaluator may keep a thread for half a minute, and nothing that it holds is lost.
        os._exit(0)


def _wait_for_upgrade() -> None:
    if refuse_newer_database():
        click.echo("The worker waits until `evalhub serve` has brought the database up to date.")
        while not stopping.wait(_SWEEP_SECONDS) and refuse_newer_database():
            pass


def _listen(kinds: list[Kind], schedulers: list[Scheduler], size: int) -> None:
    while not stopping.is_set():
        try:
            wakeups.transport().listen(kinds, {scheduler.work: scheduler.drain for scheduler in schedulers}, size)
        except Exception as error:  # noqa: BLE001 (each transport has its own)
            logger.warning("The worker cannot listen to the broker, and keeps trying: %s", error)
        time.sleep(_SWEEP_SECONDS)


def _sweep_for_ever(schedulers: list[Scheduler], spare: ThreadPoolExecutor) -> None:
    """Finds what a lost wake-up left, and what has come due by itself: retries, ended leases, periodic jobs."""

    def sweep() -> None:
        for scheduler in schedulers:
            # Work that is still due at the next sweep is started here, so a broker that is down stops nothing.
            if not scheduler.due():
                unanswered.discard(scheduler)
            elif scheduler in unanswered or not wakeups.send(scheduler.work):
                spare.submit(scheduler.drain)
            else:
                unanswered.add(scheduler)

    unanswered: set[Scheduler] = set()
    while not stopping.is_set():
        _despite_outage(sweep)
        time.sleep(_SWEEP_SECONDS)


def _despite_outage(*actions: Callable[[], object]) -> None:
    try:
        close_old_connections()
        for action in actions:
            action()
    except (DatabaseError, InterfaceError) as error:
        logger.warning("The worker cannot use the database, and keeps trying: %s", summary(error))


def _stop_with_parent() -> None:
    while os.read(0, 1):
        pass
    stopping.set()
