"""The pages and exports that have the most to read: previews, a long session, large runs and wide or large files."""

import os
import random
import time
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import urlencode

import psutil

from evalhub.lib.text import dump_json
from tests.support.api import eventually
from tests.support.experiments import item_span, make_dataset, run_named
from tests.support.pages import Pages, signed_in
from tests.support.server import Server
from tests.support.spans import span, where

from .analytics import connected
from .steps import Figure, fresh_server, median_ms, page_ms, seconds

_SPANS = int(os.environ.get("EVALHUB_BENCHMARK_SPANS", 1_000_000))
_RUNS, _ITEMS, _TURNS, _NAMES, _LARGE = 10, 10_000, 2000, 5000, 200
_DAYS = 6
_SOURCE = """def evaluate(ctx):
    return EvaluationResult(scores=[Score(name="good", value=True), Score(name="quality", value=0.7)])
"""
# The ids of the copies start here, above those of the rows that were sent.
_FIRST = 10_000
_TRACE = "CAST(1000000000 + {} * 2654435761 % 4294967296 AS text) || 'aaaaaaaaaaaaaaaaaaaaaa'"


def _ids(number: str = "i") -> dict[str, str]:
    return {"trace_id": _TRACE.format(number), "span_id": f"(10000000 + {number}) || 'aaaaaaaa'"}


def _named(name: str) -> str:
    return dump_json([where("name", "any of", [name])])


_RULE = {"target": "observation", "sampling": "50", "filter": "[]"}
FORMS = {
    "A rule's preview": ("rules/rule/preview/", _RULE),
    "A rule's preview, by name": ("rules/rule/preview/", _RULE | {"filter": _named("step 3")}),
    "A rule's preview, of traces": ("rules/rule/preview/", _RULE | {"target": "trace"}),
    "A rule's preview, of sessions": ("rules/rule/preview/", _RULE | {"target": "session"}),
    "A batch's estimate": ("scoring/batch/estimate/", _RULE),
    "A batch's estimate, of traces": ("scoring/batch/estimate/", _RULE | {"target": "trace"}),
}
PAGES = {
    f"The last page of a session of {_TURNS:,} turns": f"sessions/?id=long&page={_TURNS // 50}",
    f"The list of {_RUNS} experiments of {_ITEMS:,} items": "experiments/experiment/",
    f"The comparison of two runs of {_ITEMS:,} items": "experiments/results?baseline=run1&candidate=run2",
    "Observations by a name that none has": "traces/observation/?" + urlencode({"filter": _named("absent")}),
}
EXPORTS = {
    f"CSV export of 2,000 observations with {_NAMES:,} score names": "wide",
    f"CSV export of {_LARGE} spans of 1 MB": "large",
    f"CSV export of {_LARGE} spans with an image of 1 MB": "image",
}


def heavy() -> Iterator[Figure]:
    with fresh_server() as server:
        fill(server)
        pages = signed_in(server.start("--no-worker"))
        for name, (path, fields) in FORMS.items():
            yield Figure(f"{name}, at {_SPANS:,} observations", _post_ms(pages, path, fields), "ms")
        for name, path in PAGES.items():
            yield Figure(name, page_ms(pages, path), "ms")
        listing = median_ms(lambda: server.api.call("GET", "/api/v1/experiments"), 3)
        yield Figure(f"The API's list of {_RUNS} experiments of {_ITEMS:,} items", listing, "ms")
        for name, spans in EXPORTS.items():
            taken, growth = _export(server, pages, spans)
            yield Figure(name, taken, "s")
            yield Figure(f"{name}: growth of the server's memory", growth, "MB")


def _post_ms(pages: Pages, path: str, fields: Mapping[str, str]) -> float:
    data = {**fields, "csrfmiddlewaretoken": pages.cookies["evalhub_csrf"]}
    return median_ms(lambda: pages.post(path, data=data).raise_for_status(), 1)


def export_path(name: str) -> str:
    return "traces/observation/export.csv?" + urlencode({"filter": _named(name)})


def _export(server: Server, pages: Pages, name: str) -> tuple[float, float]:
    """Its seconds, and by how many megabytes the server grew at most."""
    processes: list[psutil.Process] = server.family()

    def size() -> int:
        return sum(process.memory_info().rss for process in processes)

    def download() -> None:
        with pages.stream("GET", export_path(name)) as answer:
            sizes.extend(size() for _ in answer.raise_for_status().iter_bytes(2**20))

    sizes = [size()]
    return seconds(download), (max(sizes) - sizes[0]) / 1e6


def fill(server: Server) -> None:
    """Send one span of each kind, stop the server, and copy them with SQL."""
    api, chance = server.api, random.Random(1)
    api.ingest(item_span(make_dataset(api, 1, api.evaluator(_SOURCE)), "first", "quiz-0", "0.7"))
    eventually(lambda: (run := run_named(api, "first")) and run["items"]["scored"], 60)
    words = ["order", "refund", "注文", "заказ", "delivery", "can't", "please", "account"]
    said = [" ".join(chance.choices(words, k=15)) for _ in range(2 * _TURNS)]
    history = [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(said)]
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "QUJD" * 250_000}}
    api.ingest(
        span("plain", input=said[0], output=said[1]),
        span("turn", type="generation", input={"messages": history[:-1]}, output=history[-1]),
        span("large", input="a few words " * 85_000),
        span("image", input=[{"role": "user", "content": [image]}]),
    )
    server.kill()
    with connected(server) as database:
        _Copier(database, is_sqlite=not server.environment.get("DATABASE_URL")).fill()


class _Copier:
    def __init__(self, database: Any, *, is_sqlite: bool) -> None:
        self._database, self._is_sqlite, self._next = database, is_sqlite, _FIRST

    def fill(self) -> None:
        if not self._is_sqlite:
            # The copies refer to rows that exist, so checking each foreign key would only take time.
            self._database.execute("SET session_replication_role = replica")
        self._runs()
        self._spans("plain", _TURNS - 50, session_id="'long'")
        self._spans("turn", 50, session_id="'long'")
        self._spans("large", _LARGE - 1)
        self._spans("image", _LARGE - 1)
        wide = self._spans("plain", 2000, name="'wide'")
        named = {"id": "10000000 + i", "name": "'name ' || i", "execution_id": "NULL"}
        named |= _ids(f"({wide.start} + i % 2000)")
        self._copy("scoring_score", "name = 'quality'", range(_NAMES), named)
        steps = {"trace_id": _TRACE.format("(10000000 + i / 4)"), "name": "'step ' || (i % 4)", "is_root": "i % 4 = 0"}
        self._spans("plain", _SPANS + _FIRST - self._next, session_id="'session ' || (i / 20)", **steps)
        self._database.execute("PRAGMA wal_checkpoint(TRUNCATE)" if self._is_sqlite else "VACUUM ANALYZE")

    def _runs(self) -> None:
        named = {"id": "i + 1", "public_id": "'run' || i", "name": "'run' || i", "expected_items": str(_ITEMS)}
        self._copy("experiments_experiment", "id = 1", range(1, _RUNS + 1), named)
        ids = self._spans("reply", _RUNS * _ITEMS)
        of_run = {"experiment_id": f"2 + (i - {ids.start}) / {_ITEMS}", "item_id": f"'item ' || (i % {_ITEMS})"}
        self._copy("experiments_runitem", "id = 1", ids, _ids() | of_run | {"id": "i", "observation_id": "i"})
        self._copy("scoring_execution", "id = 1", ids, {"id": "i", "observation_id": "i"})
        values = {"good": "i * 7919 % 100003 % 2", "quality": "i * 7919 % 100003 / 100003.0"}
        for n, (name, value) in enumerate(values.items()):
            changes = _ids() | {"id": f"2 * i + {n}", "execution_id": "i", "number": value}
            self._copy("scoring_score", f"name = '{name}'", ids, changes)

    def _spans(self, original: str, count: int, **changes: str) -> range:
        """Copy the span of that name. The copies' times follow their ids, over the last days."""
        ids = range(self._next, self._next + count)
        self._next = ids.stop
        moment = f"{int(time.time()) - _DAYS * 86_400} + (i - {_FIRST}) * {(_DAYS * 86_400 - 600) / _SPANS}"
        when = f"datetime({moment}, 'unixepoch')" if self._is_sqlite else f"to_timestamp({moment})"
        varied = {"id": "i", "start_time": when, "end_time": when, "sampling_point": "i * 7919 % 1009 / 1009.0"}
        self._copy("traces_observation", f"name = '{original}' AND id < {_FIRST}", ids, _ids() | varied | changes)
        source = f"observation_id = (SELECT id FROM traces_observation WHERE name = '{original}' AND id < {_FIRST})"
        self._copy("traces_content", source, ids, {"observation_id": "i"})
        return ids

    def _copy(self, table: str, original: str, numbers: range, changes: Mapping[str, str]) -> None:
        """Copy the row that meets the condition once for each number, which the changes know as `i`."""
        columns = [column[0] for column in self._database.execute(f"SELECT * FROM {table} LIMIT 0").description]
        values = ", ".join(changes.get(column, f'one."{column}"') for column in columns)
        following = f"SELECT i + 1 FROM numbers WHERE i < {numbers[-1]}"
        self._database.execute(
            f"WITH RECURSIVE numbers(i) AS (SELECT CAST({numbers[0]} AS bigint) UNION ALL {following}) "
            f"INSERT INTO {table} SELECT {values} FROM (SELECT * FROM {table} WHERE {original} LIMIT 1) AS one, numbers"
        )
