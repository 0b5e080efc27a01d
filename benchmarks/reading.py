"""Langfuse's reading API and its metrics. A trace has four observations, and a session five traces."""

import json
import os
import time
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from functools import partial

from evalhub.traces.summaries.bitmaps import BLOCK_SIZE
from tests.support.api import eventually
from tests.support.pages import signed_in
from tests.support.server import Server
from tests.support.spans import span, where

from .analytics import connected
from .steps import Figure, fresh_server, median_ms, page_ms

SIZES = [int(size) for size in os.environ.get("EVALHUB_BENCHMARK_SPANS", "1000,100000").split(",")]
_DAYS, _HOUR = 30, 3600
_TRACE = "CAST(1000000000 + {} * 2654435761 % 4294967296 AS text) || 'aaaaaaaaaaaaaaaaaaaaaa'"


def reading() -> Iterator[Figure]:
    for size in SIZES:
        with fresh_server() as server:
            _fill(server, size)
            get = partial(server.api.call, "GET")
            totals = [get(f"/api/public/{path}")["meta"]["totalItems"] for path in ("observations", "traces")]
            assert totals == [size + 1, size // 4 + 1], "The counts are wrong."
            for name, (path, query) in _requests(get("/api/public/traces")["data"][1]["id"], size).items():
                yield Figure(
                    f"{name}, at {size:,} observations",
                    median_ms(partial(get, f"/api/public/{path}", **query), 3),
                    "ms",
                )
            yield Figure(f"Page of sessions, at {size:,} observations", page_ms(signed_in(server), "sessions/"), "ms")


def _requests(trace_id: str, size: int) -> dict[str, tuple[str, dict[str, object]]]:
    now = datetime.now(UTC)
    day, month = ((now - timedelta(days=days)).isoformat() for days in (1, _DAYS + 1))

    def metrics(view: str, by: str, measure: str, aggregation: str) -> dict[str, object]:
        asked = {
            "view": view,
            "dimensions": [{"field": by}],
            "metrics": [{"measure": measure, "aggregation": aggregation}],
        }
        period = {"fromTimestamp": month, "toTimestamp": now.isoformat(), "timeDimension": {"granularity": "day"}}
        return {"query": json.dumps(asked | period)}

    return {
        "Traces": ("traces", {}),
        "Traces of a day": ("traces", {"fromTimestamp": day}),
        "Traces of a month": ("traces", {"fromTimestamp": month}),
        "Traces, the last page": ("traces", {"page": size // 200}),
        "Traces of a session": ("traces", {"sessionId": "session 7"}),
        "Traces of a user": ("traces", {"userId": "user 7"}),
        "Traces of an environment": ("traces", {"environment": "default"}),
        "Traces of a day, by cost": (
            "traces",
            {"fromTimestamp": day, "filter": json.dumps([where("totalCost", ">", 0)])},
        ),
        "One trace": (f"traces/{trace_id}", {}),
        "Observations, version 1": ("observations", {}),
        "Observations of a name, version 1": ("observations", {"name": "step 3"}),
        "Observations, version 2": ("v2/observations", {"fields": "basic,io,usage"}),
        "Sessions": ("sessions", {}),
        "One session": ("sessions/session 7", {}),
        "Metrics: daily cost by name": ("v2/metrics", metrics("observations", "name", "totalCost", "sum")),
        "Metrics: daily p95 latency by name": ("v2/metrics", metrics("observations", "name", "latency", "p95")),
        "Metrics: daily traces by name": ("metrics", metrics("traces", "name", "count", "count")),
    }


def _fill(server: Server, size: int) -> None:
    """Send one span, and copy it with SQL."""
    server.api.ingest(
        span(input="question " * 20, output="answer " * 20, cost={"total": 0.01}, metadata={"plan": "pro"})
    )
    is_sqlite = not server.environment.get("DATABASE_URL")
    moment = f"{int(time.time()) - _DAYS * 86_400} + i * {(_DAYS * 86_400 - 600) / size}"
    when = f"strftime('%Y-%m-%d %H:%M:%f', {moment}, 'unixepoch') || '001'" if is_sqlite else f"to_timestamp({moment})"
    copies = {
        "traces_observation": {
            "id": "i + 2",
            "trace_id": _TRACE.format("i / 4"),
            "span_id": "(10000000 + i) || 'aaaaaaaa'",
        }
        | {"start_time": when, "end_time": when, "is_root": "i % 4 = 0", "name": "'step ' || (i % 4)"}
        | {
            "session_id": "'session ' || (i / 20)",
            "user_id": "'user ' || (i / 20 % 1000)",
            "latency_ms": "i * 7919 % 1009",
        },
        "traces_content": {"observation_id": "i + 2"},
    }
    following = f"SELECT i + 1 FROM numbers WHERE i < {size - 1}"
    numbers = f"WITH RECURSIVE numbers(i) AS (SELECT CAST(0 AS bigint) UNION ALL {following})"
    with connected(server) as database:
        if not is_sqlite:
            # The copies refer to rows that exist, so checking each foreign key would only take time.
            database.execute("SET session_replication_role = replica")
        for table, changes in copies.items():
            columns = [column[0] for column in database.execute(f"SELECT * FROM {table}").description]
            values = ", ".join(changes.get(column, f'one."{column}"') for column in columns)
            database.execute(
                f"{numbers} INSERT INTO {table} SELECT {values} FROM numbers, (SELECT * FROM {table} LIMIT 1) AS one"
            )
        if not is_sqlite:
            # That setting has switched off the trigger that marks new blocks too.
            blocks = f"SELECT DISTINCT project_id, id / {BLOCK_SIZE} FROM traces_observation ORDER BY 2"
            database.execute(f"INSERT INTO traces_mark (project_id, block) {blocks}")
        unsummarized = "SELECT count(DISTINCT block) FROM traces_mark"
        eventually(lambda: database.execute(unsummarized).fetchall() == [(1,)], _HOUR)
        database.execute("PRAGMA wal_checkpoint(TRUNCATE)" if is_sqlite else "VACUUM ANALYZE")
