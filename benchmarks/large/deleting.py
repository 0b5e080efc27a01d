"""Deletions beside a large project, in a project of their own, while spans go on arriving."""

import re
import threading
import time
from collections.abc import Callable, Iterator

from tests.support.api import RULES, TRACES, Api, eventually
from tests.support.pages import Pages, signed_in
from tests.support.server import Server
from tests.support.spans import export, span

from ..analytics import connected
from ..steps import Figure, seconds
from .agents import Agents
from .filling import add_rule, send_and_wait

_HOUR = 3600


def deletions(server: Server, spans: int = 20_000) -> Iterator[Figure]:
    """Each deletion takes a part of the project's spans. Its rate counts them until the worker has done."""
    signed_in(server).submit("projects/project/new/", name="Deleting")
    pages, api = _member_and_key(server)
    add_rule(api)
    send_and_wait(api, Agents(spans, seed=3).requests())

    def stored() -> int:
        return _count(server, "traces_observation")

    def measure(what: str, order: Callable[[], object], is_done: Callable[[], object]) -> Iterator[Figure]:
        before, started = stored(), time.perf_counter()
        with _Arrivals(server.api) as arrivals:
            yield Figure(f"Deleting {what}: the request", seconds(order) * 1000, "ms")
            eventually(is_done, _HOUR)
            taken = time.perf_counter() - started
        if (deleted := before - stored()) > spans / 100:
            yield Figure(f"Deleting {what}", deleted / taken, "spans/s")
            yield Figure(f"Deleting {what}: the longest wait of a span that arrives", max(arrivals.waits) * 1000, "ms")

    [trace] = api.call("GET", "/api/public/traces", limit=1)["data"]
    yield from measure("a trace", lambda: api.call("DELETE", f"/api/public/traces/{trace['id']}"), lambda: True)
    yield from measure(
        "the busiest user",
        lambda: api.call("POST", "/api/v1/erasures", {"userId": "user-1"}),
        lambda: api.rows("/api/v1/erasures")[0]["finishedAt"],
    )
    every_row = {"action": "delete_traces", "select_across": 1, "_selected_action": 1, "index": 0, "confirmed": ""}
    yield from measure(
        "the traces of a week",
        lambda: pages.submit("traces/observation/?period=7d", **every_row),
        lambda: not _count(server, "projects_tracedeletion"),
    )
    two_weeks_ago = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() - 14 * 86_400 - _HOUR))
    yield from measure(
        "by retention",
        lambda: pages.submit("projects/project/", name="Deleting", retention_days=14, confirmed=""),
        lambda: not api.call("GET", "/api/public/v2/observations", toStartTime=two_weeks_ago, limit=1)["data"],
    )
    rule = api.rows(RULES)[0]["id"]
    yield from measure(
        "a rule", lambda: api.call("DELETE", f"{RULES}/{rule}"), lambda: not _count(server, "rules_rule")
    )
    yield from measure(
        "a project",
        lambda: pages.submit("projects/project/delete/", name="Deleting", confirmed=""),
        lambda: not stored(),
    )


def _member_and_key(server: Server) -> tuple[Pages, Api]:
    pages = signed_in(server, "deleting")
    form = {"name": "key", "scope": "full", "csrfmiddlewaretoken": pages.cookies["evalhub_csrf"]}
    text = pages.post("projects/apikey/add/", data=form, follow_redirects=True).text
    return pages, Api(server.url, tuple(re.findall(rf"{kind}-lf-[0-9a-f]{{20,}}", text)[0] for kind in ("pk", "sk")))


def _count(server: Server, table: str) -> int:
    project = "SELECT id FROM projects_project WHERE slug = 'deleting'"
    with connected(server) as database:
        return int(database.execute(f"SELECT count(*) FROM {table} WHERE project_id IN ({project})").fetchone()[0])


class _Arrivals(threading.Thread):
    """Sends a trace to the other project five times a second, and notes how long each takes to be stored."""

    def __init__(self, api: Api) -> None:
        super().__init__()
        self._api, self._is_over = api, threading.Event()
        self.waits: list[float] = []

    def run(self) -> None:
        while not self._is_over.wait(0.2) or not self.waits:
            self.waits.append(seconds(self._send))

    def _send(self) -> None:
        """An exporter tries again after a 503, and that counts as waiting."""
        body = export(span(environment="beside-deletions"))
        while (answer := self._api.post(TRACES, json=body)).status_code == 503:
            pass
        answer.raise_for_status()

    def __enter__(self) -> "_Arrivals":
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._is_over.set()
        self.join()
