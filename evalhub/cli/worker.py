"""A Celery worker and its beat, in threads. The main thread renews their leases and gives signs of life."""

import logging
import os
import signal
import threading

import click
from celery.beat import Scheduler, Service
from django.conf import settings
from django.db import DatabaseError, InterfaceError, close_old_connections

from evalhub.calls import stopping
from evalhub.celery import app
from evalhub.llm import slots
from rules.tasks import CREWS
from scoring import health, leases

logger = logging.getLogger(__name__)

# Beyond the crews, for the periodic tasks and for wake-ups that find their crew complete.
_SPARE_THREADS = 3
_GRACE_SECONDS = 1.5


def work(*, with_parent: bool) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stopping.set())
    if with_parent:
        threading.Thread(target=_stop_with_parent, daemon=True).start()
    else:
        click.echo("The worker is running. Stop it with Ctrl-C.")
    app.set_default()
    concurrency = sum(crew.size for crew in CREWS) + _SPARE_THREADS
    consumer = app.WorkController(
        pool_cls="threads", concurrency=concurrency, without_mingle=True, without_gossip=True, without_heartbeat=True
    )
    beat = Service(app, scheduler_cls=Scheduler)
    threads = [threading.Thread(target=part.start, daemon=True) for part in (consumer, beat)]
    for thread in threads:
        thread.start()

    while not stopping.is_set() and all(thread.is_alive() for thread in threads):
        _pulse()
        stopping.wait(min(health.HEARTBEAT_SECONDS, settings.LEASE_SECONDS / 3))
    code = 0 if stopping.is_set() else 1
    stopping.set()
    try:
        leases.release_all(_GRACE_SECONDS)
        health.sign_off(os.getpid())
    finally:
        # An evaluator may keep a thread for half a minute, and nothing that it holds is lost.
        os._exit(code)


def _pulse() -> None:
    try:
        close_old_connections()
        leases.renew_all()
        slots.renew_all()
        health.beat(os.getpid())
    except (DatabaseError, InterfaceError) as error:
        logger.warning("The worker cannot reach the database, and keeps trying: %s", error)


def _stop_with_parent() -> None:
    while os.read(0, 1):
        pass
    stopping.set()
