"""Projects of a million and of ten million observations."""

import os
import tempfile
import time
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path

from tests.support.server import Server

from ..analytics import connected
from ..steps import Figure, disk_bytes, fresh_server, seconds, send
from .agents import Agents
from .deleting import deletions
from .filling import add_rule, fill, score_newest, send_and_wait, send_feedback
from .multiplying import multiply
from .runs import runs
from .timing import time_requests
from .upgrading import install_first_release, upgrade

_SPANS = int(os.environ.get("EVALHUB_BENCHMARK_SPANS", 1_000_000))
_COPIES, _PERIOD = 100, timedelta(hours=7)
# The newest block of observations keeps its mark until it is full.
_WAITING = (
    "search_backlog",
    "search_change",
    "analytics_staleslot",
    "traces_mark WHERE block < (SELECT max(block) FROM traces_mark)",
)


def million() -> Iterator[Figure]:
    """Release 0.1.0 stores and scores the spans, and then today's code takes over."""
    with tempfile.TemporaryDirectory() as folder, Server(folder, install_first_release(Path(folder))).start() as server:
        fill(server.api, _SPANS)
        stop(server)
        yield from upgrade(server)
        yield Figure("The worker's indexing and summing after it", seconds(lambda: catch_up(server)), "s")
        yield Figure("The database", disk_bytes(server) / 1e9, "GB")
        yield from time_requests(server, 300)
        yield from runs(server)
        yield from deletions(server)


def ten_million() -> Iterator[Figure]:
    """On PostgreSQL only. It takes an hour and 30 GB of disk."""
    with fresh_server() as server:
        yield from rates(server, "an empty database")
    with fresh_server() as server:
        add_rule(server.api)
        send_and_wait(server.api, Agents(_SPANS // 10, days=_PERIOD / timedelta(days=1), small=True).requests())
        catch_up(server)
        stop(server)
        multiply(server.environment["DATABASE_URL"], _COPIES, _PERIOD)
        catch_up(server.start())
        yield Figure("The database", disk_bytes(server) / 1e9, "GB")
        yield from rates(server, "ten million")
        send_feedback(server.api, _SPANS // 200)
        catch_up(server)
        yield from time_requests(server, 1000)


def rates(server: Server, database: str, spans: int = _SPANS // 20) -> Iterator[Figure]:
    """New small spans are stored while the rule scores a quarter of them. Then a batch scores them all."""
    if not server.api.call("GET", "/api/public/v2/evaluation-rules")["data"]:
        add_rule(server.api)
    bodies = list(Agents(spans, seed=2, days=0.01, small=True).requests())
    yield Figure(f"Spans stored, on {database}", spans / seconds(lambda: send(server.api, bodies)), "per second")
    send_and_wait(server.api, [])
    taken = seconds(lambda: score_newest(server.api, spans))
    yield Figure(f"Python evaluations stored, on {database}", spans / taken, "per second")


def catch_up(server: Server) -> None:
    with connected(server) as database:
        while any(database.execute(f"SELECT 1 FROM {rows} LIMIT 1").fetchall() for rows in _WAITING):
            time.sleep(1)


def stop(server: Server) -> None:
    server.process.terminate()
    server.process.wait()
