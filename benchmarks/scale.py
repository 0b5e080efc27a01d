"""Rates and memory while a project grows to a million observations, and a batch scores them all."""

import os
import threading
import time
from collections.abc import Iterator
from urllib.parse import urlencode

import psutil

from evalhub.lib.text import dump_json
from tests.support.api import eventually
from tests.support.pages import signed_in
from tests.support.server import Server
from tests.support.spans import where

from .data import PYTHON, Traffic
from .steps import Figure, disk_bytes, fresh_server, page_ms, seconds, send

_SPANS = int(os.environ.get("EVALHUB_BENCHMARK_SPANS", 1_000_000))
_TENTH = _SPANS // 10


def scale() -> Iterator[Figure]:
    with fresh_server() as server:
        api, traffic = server.api, Traffic(over=(_SPANS, 6 * 86_400))
        rates, peaks = [], []
        for tenth in range(10):
            bodies = list(traffic.requests(_TENTH))
            rates.append(_TENTH / seconds(lambda: send(api, bodies)))  # noqa: B023
            if tenth == 0:
                peaks.append(_batch(server, api.evaluator(PYTHON.replace("confident", "early"), active=False), _TENTH))
        eventually(lambda: not api.call("GET", "/api/public/health")["oldestJobSeconds"], 600)
        yield Figure("Spans stored, the first 100,000", rates[0], "per second")
        yield Figure("Spans stored, the last 100,000 of a million", rates[-1], "per second")
        before, evaluator = disk_bytes(server), api.evaluator(PYTHON)
        peaks.append(_batch(server, evaluator, _SPANS))
        found = api.call("GET", "/api/v1/score-analytics", name="confident")
        assert (found["n"], found["distribution"][0]["count"]) == (_SPANS, sum(traffic.expected.values())), (
            "The scores are wrong."
        )
        for size, (rate, memory) in zip(("100,000", "a million"), peaks, strict=True):
            yield Figure(f"Python evaluations stored, in a batch of {size}", rate, "per second")
            yield Figure(f"The worker's peak memory (RSS) in a batch of {size}", memory, "MB")
        per_execution = (disk_bytes(server) - before) / _SPANS
        yield Figure("Disk per observation with 4 KB of text", (before - per_execution * _TENTH) / _SPANS, "bytes")
        yield Figure("Disk per execution with its score", per_execution, "bytes")
        yield from _pages_beside_a_batch(server, evaluator)


def _pages_beside_a_batch(server: Server, evaluator: str) -> Iterator[Figure]:
    api, pages = server.api, signed_in(server)
    newest = api.call("GET", "/api/public/v2/observations", limit=1)["data"][0]

    def listed(*conditions: object, **others: str) -> str:
        return "traces/observation/?" + urlencode({"filter": dump_json(conditions)} | others)

    everyday = [
        listed(),
        listed(where("name", "any of", ["generate"]), period="24h"),
        listed(where("metadata", "=", "pro", key="plan")),
        listed(where("scores", "=", 0, key="confident")),
        listed(roots="on"),
        f"traces/{newest['traceId']}",
        "scoring/execution/",
        f"evaluators/evaluator/{evaluator}/change/",
    ]
    batch = api.batch(api.evaluator(PYTHON.replace("confident", "beside"), active=False))
    time.sleep(2)
    slowest = max(page_ms(pages, path) for path in everyday)
    assert api.progress(batch)["status"] == "RUNNING", "The batch ended before the measurement did."
    api.call("POST", f"/api/v1/batches/{batch}/cancel")
    yield Figure(f"The slowest of {len(everyday)} everyday pages while a batch runs", slowest, "ms")


def _batch(server: Server, evaluator: str, size: int) -> tuple[float, float]:
    """Its rate, and the most megabytes that the worker had."""
    worker, sizes, ended = eventually(server.own_worker), [0], threading.Event()

    def watch(process: psutil.Process) -> None:
        while not ended.wait(0.5):
            sizes.append(process.memory_info().rss)

    def run() -> None:
        assert server.api.finished(server.api.batch(evaluator), 3600)["completed"] == size

    threading.Thread(target=watch, args=[worker]).start()
    try:
        return size / seconds(run), max(sizes) / 1e6
    finally:
        ended.set()
