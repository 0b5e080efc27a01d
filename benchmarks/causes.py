"""The causes of failures at a million scores, among which one model is made to fail more."""

from collections.abc import Iterator

from tests.support.api import eventually
from tests.support.pages import signed_in

from .analytics import SCORES, connected, fill
from .steps import Figure, fresh_server, page_ms, seconds

_NAME = "quality 0"
_QUESTION = """CASE id % 3
    WHEN 0 THEN 'Where is my order ' || id || '? I heard last week that it had left the shop, but it is not here.'
    WHEN 1 THEN 'Write a Python function that takes ' || id || ' records and sorts them by date, newest first.'
    ELSE '请把下面第' || id || '段关于城市交通和天气变化的文章翻译成英文，并且保留原来的格式。' END"""
PLANTING = [
    "UPDATE scoring_score SET number = number / 2, comment = 'Expected ' || id || ' words' WHERE id % 5 = 3",
    "INSERT INTO traces_content (observation_id, input, metadata, tool_calls, details) "
    f"SELECT id, {_QUESTION}, '{{}}', '[]', '{{}}' FROM traces_observation WHERE id > 1",
]


def causes() -> Iterator[Figure]:
    with fresh_server() as server:
        fill(server, days=6, names=1)
        with connected(server) as database:
            for statement in PLANTING:
                database.execute(statement)
            server.start()
            eventually(lambda: database.execute("SELECT count(*) FROM analytics_staleslot").fetchall() == [(0,)], 600)

        def ask() -> None:
            found = server.api.call("GET", "/api/v1/score-causes", name=_NAME)
            assert [one["value"] for one in found["segments"]] == ["model 3"], "The segments are wrong."
            assert (len(found["themes"]), abs(found["n"] / SCORES - 1) < 0.02) == (3, True), "The figures are wrong."

        yield Figure("Causes with themes through the API, the first time", seconds(ask) * 1000, "ms")
        yield Figure("Causes with themes through the API, at a million scores", seconds(ask) * 1000, "ms")
        pages = signed_in(server)
        for name, path in {"a week": "", "24 hours, with the day before": "&period=24h"}.items():
            yield Figure(f"Page of causes: {name}", page_ms(pages, f"analytics/causes/?name={_NAME}{path}"), "ms")
