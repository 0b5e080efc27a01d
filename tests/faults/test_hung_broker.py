import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from celery import Celery

from evalhub import celery
from evalhub.work import wakeups
from evalhub.work.transports import rq
from evalhub.work.wakeups import Work
from tests.support.redis import Redis

pytestmark = pytest.mark.without_database


@pytest.fixture(params=["rq", "celery"])
def redis(request, settings, monkeypatch):
    server = Redis().start()
    monkeypatch.setattr(wakeups, "_paused_until", 0)
    if request.param == "rq":
        settings.RQ_URL = server.url
    else:
        monkeypatch.setattr(celery, "app", Celery(broker=server.url, set_as_current=False))
        celery.app.conf.update(task_publish_retry=False, broker_transport_options={"max_retries": 0})
    caches = (rq._client, rq._queue, celery._sender)
    for cache in caches:
        cache.cache_clear()
    yield server
    for cache in caches:
        cache.cache_clear()
    server.stop()


def test_wake_ups_share_a_connection_and_a_redis_that_hangs_is_waited_for_once(redis, caplog):
    def connections():
        return redis.client.info("stats")["total_connections_received"]

    assert wakeups.send(Work.ROUTE)
    before = connections()
    with ThreadPoolExecutor(8) as threads:
        assert all(threads.map(wakeups.send, Work))
        assert connections() == before

        redis.process.send_signal(signal.SIGSTOP)
        assert not any(threads.map(wakeups.send, Work, timeout=4))
    redis.process.send_signal(signal.SIGCONT)

    assert [record.name for record in caplog.records] == ["evalhub.work.wakeups"]
    assert connections() == before
    wakeups._paused_until = 0
    assert wakeups.send(Work.ROUTE)
