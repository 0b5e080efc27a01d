"""Trends, splits and the overview at a million scores, each on an observation of its own."""

import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

import psycopg

from tests.support.api import eventually
from tests.support.pages import signed_in
from tests.support.server import Server
from tests.support.spans import span

from .steps import Figure, fresh_server, page_ms, seconds

SCORES = int(os.environ.get("EVALHUB_BENCHMARK_SPANS", 1_000_000))
_SOURCE = 'def evaluate(ctx):\n    return EvaluationResult(scores=[Score(name="quality 0", value=0.5)])\n'
_TREND = "analytics/?name=quality+0"
PAGES = {
    "Overview": "",
    "Overview of 30 days": "?period=30d",
    "A trend with its bins": _TREND,
    "A trend of 24 hours, by model": f"{_TREND}&period=24h&split=model",
    **{f"A trend by {split}": f"{_TREND}&split={split}" for split in ("model", "tag", "evaluatorVersion")},
}


def analytics() -> Iterator[Figure]:
    with fresh_server() as server:
        fill(server, days=6, names=1)
        server.start()
        with connected(server) as database:
            marks = "SELECT count(*) FROM analytics_staleslot"
            waited = seconds(lambda: eventually(lambda: database.execute(marks).fetchall() == [(0,)], 600))
        yield Figure("Rolling up a million scores, in the background", waited, "s")
        found = server.api.call("GET", "/api/v1/score-analytics", name="quality 0", split="model")
        counts = [found["n"], sum(one["n"] for one in found["series"]), sum(b["count"] for b in found["distribution"])]
        assert counts == [SCORES] * 3, "The figures are wrong."
        pages = signed_in(server)
        for name, path in PAGES.items():
            yield Figure(f"Page at a million scores: {name}", page_ms(pages, path), "ms")


@contextmanager
def connected(server: Server) -> Iterator[Any]:
    if url := server.environment.get("DATABASE_URL"):
        with psycopg.connect(url, autocommit=True) as connection:
            yield connection
    else:
        with closing(sqlite3.connect(server.folder / "data" / "evalhub.sqlite3", isolation_level=None)) as file:
            file.execute("PRAGMA cache_size = -500000")
            yield file


def fill(server: Server, days: int, names: int) -> None:
    """Score one span, stop the server, and copy that span, its execution and its score with SQL."""
    server.api.ingest(span())
    server.api.finished(server.api.batch(server.api.evaluator(_SOURCE)))
    server.kill()
    is_sqlite = not server.environment.get("DATABASE_URL")
    moment = f"{int(time.time()) - days * 86_400} + i * {days * 86_400 - 60} / {SCORES}"
    when = f"datetime({moment}, 'unixepoch')" if is_sqlite else f"to_timestamp({moment})"
    ids = {"trace_id": f"(10000000 + i / 2) || '{'a' * 24}'", "span_id": f"(10000000 + i) || '{'a' * 8}'"}
    copies = {
        "traces_observation": ids
        | {"start_time": when, "model": "'model ' || (i % 5)", "name": "'step ' || (i % 7)"}
        | {"release": "'r' || (i / 100000)", "tags": """'["all","tag ' || (i % 3) || '"]'"""},
        "scoring_execution": {"observation_id": "i"},
        "scoring_score": ids
        | {"execution_id": "i", "timestamp": when, "name": f"'quality ' || (i % {names})"}
        | {"number": "(i * 7919 % 100003) / 100003.0"},
    }
    following = f"SELECT i + 1 FROM numbers WHERE i < {SCORES}"
    numbers = f"WITH RECURSIVE numbers(i) AS (SELECT CAST(2 AS bigint) UNION ALL {following})"
    with connected(server) as database:
        if not is_sqlite:
            # The copies refer to rows that exist, so checking each foreign key would only take time.
            database.execute("SET session_replication_role = replica")
            database.execute("ALTER TABLE scoring_score ENABLE ALWAYS TRIGGER mark_scoring_score_insert")
        for table, changes in copies.items():
            columns = [column[0] for column in database.execute(f"SELECT * FROM {table}").description]
            values = ", ".join((changes | {"id": "i"}).get(column, f'one."{column}"') for column in columns)
            first = f"(SELECT * FROM {table} WHERE id = 1) AS one"
            database.execute(f"{numbers} INSERT INTO {table} SELECT {values} FROM numbers, {first}")
            if not is_sqlite:
                database.execute(f"SELECT setval(pg_get_serial_sequence('{table}', 'id'), {SCORES})")
        if not is_sqlite:
            database.execute("VACUUM ANALYZE")
