"""Filling the search index with agents' traffic: its speed and size, and what ingestion, scoring and searches notice.

The machine may be shared, so the speed also comes as CPU time, of evalhub and PostgreSQL together.
Searches of a filled index are in large/requests/searches.py.
"""

import os
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from urllib.parse import quote

import psutil
import psycopg

from tests.support.pages import signed_in
from tests.support.server import Server

from .large.agents import PLANTED, Agents
from .steps import Figure, fresh_server, live_latency, page_ms, seconds, send

_SPANS = int(os.environ.get("EVALHUB_BENCHMARK_SPANS", 60_000))
_PER_REQUEST, _TIMED_REQUESTS, _LIVE_SECONDS = 500, 20, 5
_SIZES = {
    "sqlite": "SELECT total(pgsize) FROM dbstat WHERE aggregate = 1 AND name IN "
    "(SELECT name FROM sqlite_schema WHERE tbl_name LIKE '{}%')",
    "postgresql": "SELECT sum(pg_total_relation_size(oid)) FROM pg_class WHERE relkind = 'r' AND relname LIKE '{}%'",
}


def search() -> Iterator[Figure]:
    with fresh_server("--no-worker") as server:
        bodies, timed = list(Agents(_SPANS).requests(_PER_REQUEST)), _TIMED_REQUESTS * _PER_REQUEST
        alone, beside = bodies[:_TIMED_REQUESTS], bodies[-_TIMED_REQUESTS:]
        yield Figure("Ingestion without a worker", timed / seconds(partial(send, server.api, alone)), "spans/s")
        yield from _searches(server, timed)
        send(server.api, bodies[_TIMED_REQUESTS:-_TIMED_REQUESTS])
        yield from _searches(server, _SPANS - timed)
        server.add_worker()
        waiting, cpu = partial(_ask, server, "SELECT count(*) FROM search_change"), _cpu_clock(server)
        # The rules see the spans first.
        while _ask(server, "SELECT count(*) FROM traces_arrival"):
            time.sleep(0.2)
        yield Figure("Ingestion while a worker indexes", timed / seconds(partial(send, server.api, beside)), "spans/s")
        yield Figure("Live scoring while a worker indexes, p95", live_latency(server, _LIVE_SECONDS) * 1000, "ms")
        left, started, before = waiting(), time.perf_counter(), cpu()
        while waiting():
            time.sleep(0.5)
        yield Figure("Indexing", left / (time.perf_counter() - started), "spans/s")
        yield Figure("Indexing, by CPU time", left / (cpu() - before), "spans/s")
        spans = _ask(server, "SELECT count(*) FROM traces_observation")
        for name, tables in (("The search index", "search_"), ("The observations that it describes", "traces_")):
            yield Figure(name, _ask(server, _SIZES[_vendor(server)].format(tables)) / spans, "bytes per span")


def _searches(server: Server, waiting: int) -> Iterator[Figure]:
    pages = signed_in(server)
    slowest = max(page_ms(pages, f"traces/observation/?q={quote(word)}") for word in list(PLANTED)[:3])
    yield Figure(f"The slowest of three searches while {waiting:,} spans wait for the index", slowest, "ms")


def _vendor(server: Server) -> str:
    return "postgresql" if "DATABASE_URL" in server.environment else "sqlite"


def _ask(server: Server, sql: str) -> float:
    url = server.environment.get("DATABASE_URL")
    with closing(psycopg.connect(url) if url else sqlite3.connect(server.folder / "data/evalhub.sqlite3")) as database:
        return float(database.execute(sql).fetchall()[0][0])


def _cpu_clock(server: Server) -> Callable[[], float]:
    database = []
    if _vendor(server) == "postgresql":
        writer = _ask(server, "SELECT pid FROM pg_stat_activity WHERE backend_type = 'checkpointer'")
        database = psutil.Process(int(writer)).parents()[:1]

    def read() -> float:
        roots = [*database, *(psutil.Process(one.pid) for one in (server.process, *server.workers))]
        processes = [one for root in roots for one in (root, *root.children(recursive=True))]
        return sum(sum(times[:4]) for one in processes if (times := _cpu_times(one)))

    return read


def _cpu_times(process: psutil.Process) -> tuple[float, ...]:
    try:
        return process.cpu_times()
    except psutil.NoSuchProcess:
        return ()
