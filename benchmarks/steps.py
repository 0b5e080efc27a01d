"""What the measurements have in common."""

import statistics
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import psycopg

from tests.support.api import TRACES, Api
from tests.support.pages import Pages
from tests.support.server import KEYS, Server
from tests.support.spans import where

from .data import PYTHON, Traffic


class Figure(NamedTuple):
    name: str
    value: float
    unit: str


@contextmanager
def fresh_server(*options: str) -> Iterator[Server]:
    with tempfile.TemporaryDirectory() as folder, Server(folder).start(*options) as server:
        yield server


def seconds(action: Callable[[], Any]) -> float:
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def median_ms(action: Callable[[], Any], times: int) -> float:
    action()
    return statistics.median(seconds(action) for _ in range(times)) * 1000


def page_ms(pages: Pages, path: str) -> float:
    return median_ms(lambda: pages.get(path).raise_for_status(), 5)


def disk_bytes(server: Server) -> int:
    if url := server.environment.get("DATABASE_URL"):
        with psycopg.connect(url) as connection:
            return connection.execute("SELECT pg_database_size(current_database())").fetchall()[0][0]
    return (server.folder / "data" / "evalhub.sqlite3").stat().st_size


def send(api: Api, bodies: Iterable[bytes]) -> None:
    """One after the other, on one connection, as an exporter does."""
    for body in bodies:
        while (
            status := api.post(TRACES, content=body, headers={"Content-Type": "application/x-protobuf"}).status_code
        ) == 503:
            pass
        assert status == 200, status


def check_scores(api: Api, traffic: Traffic, newest: int = 0, **query: str) -> None:
    """Compare the scores with what is expected of all the spans, or of the newest."""
    assert api.verdicts(**query) == sorted(list(traffic.expected.items())[-newest:]), "The scores are wrong."


def live_latency(server: Server, duration: float, seed: int = 2) -> float:
    """The 95th percentile of the seconds from a span's acknowledgement to its readable score, at 200 spans a second."""
    api, traffic = server.api, Traffic(seed, environment=f"live-{seed}")
    name = f"live-{seed}"
    evaluator = api.evaluator(PYTHON.replace("confident", name))
    api.rule(evaluator, filter=[where("environment", "any of", [name])])
    bodies = list(traffic.requests(int(duration * 200), per_request=20))
    ids = list(traffic.expected)
    acknowledged: list[float] = []

    def produce() -> None:
        sender, start = Api(server.url, KEYS), time.perf_counter()
        for number, body in enumerate(bodies):
            time.sleep(max(start + number / 10 - time.perf_counter(), 0))
            send(sender, [body])
            acknowledged.append(time.perf_counter())

    producer = threading.Thread(target=produce)
    producer.start()
    waits: list[float] = []
    # A request's last span stands for it: spans are scored in the order of their arrival.
    for number, last in enumerate(ids[19::20]):
        while len(acknowledged) <= number or not api.executions(
            observationId=last, status="COMPLETED", evaluatorId=evaluator
        ):
            time.sleep(0.02)
        waits.append(time.perf_counter() - acknowledged[number])
    producer.join()
    check_scores(api, traffic, name=name)
    return statistics.quantiles(waits, n=20)[-1]
