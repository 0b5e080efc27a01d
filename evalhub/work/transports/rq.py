"""Carries wake-ups through django-rq's queues.

RQ's own worker runs one job at a time and wants the main thread, so `evalhub worker` takes the jobs off the queues.
"""

from collections.abc import Callable, Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache

import django_rq
from django.conf import settings
from redis import Redis
from redis.backoff import NoBackoff
from redis.retry import Retry
from rq import Queue
from rq.exceptions import DequeueTimeout
from rq.serializers import JSONSerializer

from ..wakeups import Kind, Work

# A wake-up that nobody has collected by then has been overtaken by a sweep.
_TTL_SECONDS = 60
_WAIT_SECONDS = 2
# A broker that takes longer to answer has gone silent.
_ANSWER_SECONDS = 1


@cache
def _queue(kind: Kind, timeout: float) -> Queue:
    return django_rq.get_queue(kind.queue, commit_mode="auto", connection=_client(timeout))


@cache
def _client(timeout: float) -> Redis:
    """Given a URL, django-rq would make a new client for each call, and without timeouts."""
    return Redis.from_url(
        settings.RQ_URL, socket_connect_timeout=_ANSWER_SECONDS, socket_timeout=timeout, retry=Retry(NoBackoff(), 0)
    )


def send(work: Work) -> None:
    _queue(work.kind, _ANSWER_SECONDS).enqueue(wake_up, work.value, ttl=_TTL_SECONDS, failure_ttl=_TTL_SECONDS)


def wake_up(work: str) -> None:
    """The function that a wake-up's job names. Only a worker of RQ's own would call it."""
    raise RuntimeError(f"Start `evalhub worker`, and not `rqworker`, to do the work “{work}”.")


def listen(kinds: Collection[Kind], tasks: Mapping[Work, Callable[[], None]], threads: int) -> None:
    pool = ThreadPoolExecutor(threads)
    queues = [_queue(kind, _WAIT_SECONDS + _ANSWER_SECONDS) for kind in kinds]
    while True:
        with suppress(DequeueTimeout):
            if taken := Queue.dequeue_any(queues, _WAIT_SECONDS, queues[0].connection, serializer=JSONSerializer):
                job, queue = taken
                # A job from a single queue is parked there until it is known to have started.
                queue.intermediate_queue.remove(job.id)
                job.delete()
                pool.submit(tasks[Work(job.args[0])])


def check() -> str:
    _client(_ANSWER_SECONDS).ping()
    return "RQ on Redis"
