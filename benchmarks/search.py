"""Searching realistic chats: the speed of searches and of indexing, the index's size, and what ingestion notices.

The machine may be shared, so the main figures also come as CPU time, of evalhub and PostgreSQL together.
"""

import json
import os
import random
import sqlite3
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from itertools import accumulate, islice
from typing import Any

import psutil
import psycopg

from tests.support.api import TRACES
from tests.support.pages import signed_in
from tests.support.server import Server
from tests.support.spans import export, span

from .steps import Figure, fresh_server, seconds

_SPANS = int(os.environ.get("EVALHUB_BENCHMARK_SPANS", 50_000))
_PER_REQUEST = 250
_WORDS = 50_000
# Each script's syllables, the separator of its words, and its share of the conversations.
_SCRIPTS = [
    ([a + b + c for a in "bcdfghlmnprstvw" for b in "aeiou" for c in ("", "n", "r", "s", "t")], " ", 70),
    ([chr(0x4E00 + 7 * number) for number in range(2500)], "", 12),
    ([a + b for a in "бвгдклмнпрст" for b in "аеиоуя"], " ", 8),
    ([a + b for a in "بتجدرسعفقلمن" for b in "اوي"], " ", 5),
    ([a + b for a in "กขคงจดตนบปมรลวส" for b in "าิีุู"], "", 5),
]
# The share of the conversations in whose first question each of these stands.
_PLANTED = {"注文": 0.001, "can\u2019t": 0.1, "chargeback": 0.0002, "warranty": 0.015, "invoice": 0.03}
_SIZES = {
    "sqlite": "SELECT total(pgsize) FROM dbstat WHERE aggregate = 1 AND name IN "
    "(SELECT name FROM sqlite_schema WHERE tbl_name LIKE '{}%')",
    "postgresql": "SELECT sum(pg_total_relation_size(oid)) FROM pg_class WHERE relkind = 'r' AND relname LIKE '{}%'",
}


class Chats:
    """Conversations of up to 40 turns, in which each call repeats the history. Words follow Zipf's law."""

    def __init__(self) -> None:
        self.chance = chance = random.Random(1)
        self.vocabularies = [
            ["".join(chance.choices(syllables, k=chance.randint(1 + (rank > 200), 3))) for rank in range(_WORDS)]
            for syllables, _, _ in _SCRIPTS
        ]
        self.weights = list(accumulate(1 / rank for rank in range(1, _WORDS + 1)))
        self.prompts = [self.text(0, 80) for _ in range(5)]
        self.spans = self._spans()

    def text(self, script: int, words: int) -> str:
        return _SCRIPTS[script][1].join(
            self.chance.choices(self.vocabularies[script], cum_weights=self.weights, k=words)
        )

    def _spans(self) -> Iterator[dict[str, Any]]:
        chance = self.chance
        while True:
            (script,) = chance.choices(range(len(_SCRIPTS)), [share for *_, share in _SCRIPTS])
            history = [{"role": "system", "content": chance.choice(self.prompts)}]
            planted = [word for word, share in _PLANTED.items() if chance.random() < share]
            ids = {"session": chance.randbytes(8).hex(), "user": f"user-{chance.randrange(20_000)}"}
            for _ in range(chance.choices([1, 3, 8, 40], [55, 30, 14, 1])[0]):
                question, answer, planted = " ".join([self.text(script, 12), *planted]), self.text(script, 45), []
                history.append({"role": "user", "content": question})
                self.trace = chance.randbytes(16).hex()
                root = span("turn", trace=self.trace, input=question, output=answer, metadata={"plan": "pro"}, **ids)
                yield root
                yield span("call", parent=root, input=history, output={"role": "assistant", "content": answer}, **ids)
                history.append({"role": "assistant", "content": answer})

    def bodies(self, count: int) -> Iterator[str]:
        return (json.dumps(export(*islice(self.spans, _PER_REQUEST))) for _ in range(count // _PER_REQUEST))


def search() -> Iterator[Figure]:
    with fresh_server("--no-worker") as server:
        chats = Chats()
        _send(server, chats.bodies(_SPANS - 5000))
        trace, few = chats.trace, list(chats.bodies(2500))
        yield Figure("Ingestion of chats, without a worker", 2500 / seconds(partial(_send, server, few)), "spans/s")
        few, started, cpu = list(chats.bodies(2500)), time.perf_counter(), _cpu_clock(server)
        before, waiting = cpu(), partial(_ask, server, "SELECT count(*) FROM search_change")
        server.add_worker()
        while waiting() >= _SPANS - 2500:
            time.sleep(0.2)
        yield Figure(
            "Ingestion of chats, while a worker indexes", 2500 / seconds(partial(_send, server, few)), "spans/s"
        )
        while waiting():
            time.sleep(1)
        yield Figure("Indexing", _SPANS / (time.perf_counter() - started), "spans/s")
        yield Figure("Indexing and routing, by CPU time", _SPANS / (cpu() - before), "spans/s")
        for name, tables in (("The search index", "search_"), ("The observations that it describes", "traces_")):
            yield Figure(name, _ask(server, _SIZES[_vendor(server)].format(tables)) / _SPANS, "bytes per span")
        yield from _searches(server, chats, trace)


def _searches(server: Server, chats: Chats, trace: str) -> Iterator[Figure]:
    pages, words, cpu = signed_in(server), chats.vocabularies[0], _cpu_clock(server)
    searches = {f"“{word}”, in {share:.2%} of the chats": word for word, share in _PLANTED.items()} | {
        "nothing (the plain list)": "",
        "one letter": "e",
        "one Chinese character": chats.vocabularies[1][300][0],
        "a common word": words[3],
        "a word of middling frequency": words[2000],
        "two common words": f"{words[1]} {words[2]}",
        "a system prompt's sentence": chats.prompts[0][:80],
        "a text that is nowhere": "sorentamiker",
        "a trace id": trace,
        "a part of a trace id": trace[8:16],
    }
    for name, text in searches.items():
        times, before = [], cpu()
        for _ in range(3):
            started = time.perf_counter()
            pages.get("traces/observation/", params={"q": text}).raise_for_status()
            times.append(time.perf_counter() - started)
        yield Figure(f"Search for {name}", statistics.median(times) * 1000, "ms")
        yield Figure(f"Search for {name}, by CPU time", (cpu() - before) / len(times) * 1000, "ms")


def _send(server: Server, bodies: Iterator[str] | list[str]) -> None:
    for body in bodies:
        while (answer := server.api.post(TRACES, content=body, headers={"Content-Type": "application/json"})).is_error:
            assert answer.status_code == 503, answer.text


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
