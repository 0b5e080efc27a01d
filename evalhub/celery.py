"""Carries wake-ups through Celery."""

from collections.abc import Callable, Collection, Mapping
from functools import cache
from typing import Any

from celery import Celery
from kombu import Connection

from evalhub.work.wakeups import Kind, Work

app = Celery("evalhub", fixups=[])
app.config_from_object("django.conf:settings", namespace="CELERY")


@cache
def _sender() -> Connection:
    """Wake-ups go one at a time, so one connection serves. A request waits for it, so it gives up sooner."""
    return app.connection_for_write(transport_options={"socket_timeout": 1})


def send(work: Work) -> None:
    app.send_task(work.value, queue=work.kind.queue, ignore_result=True, connection=_sender())


def listen(kinds: Collection[Kind], tasks: Mapping[Work, Callable[[], None]], threads: int) -> None:
    """Run the task of each wake-up in a thread, for ever."""
    for work, task in tasks.items():
        app.task(name=work.value, shared=False)(task)
    app.set_default()
    quiet: dict[str, Any] = {"without_mingle": True, "without_gossip": True, "without_heartbeat": True}
    app.WorkController(pool_cls="threads", concurrency=threads, queues=[kind.queue for kind in kinds], **quiet).start()


def check() -> str:
    """Send a message and receive it. Returns what carried it."""
    with app.connection_for_write() as connection:
        connection.ensure_connection(max_retries=1, interval_start=0)
        queue = connection.SimpleBuffer("evalhub-doctor")
        queue.put("hello", headers={"task": "doctor"})
        queue.get(timeout=3)
        return f"Celery on {connection.transport.driver_name}"
