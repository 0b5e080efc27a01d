"""Importing a large file, and comparing two large runs."""

import random
from collections.abc import Iterator

from tests.support.api import eventually
from tests.support.experiments import attach, compare, item_span, run_named, upload
from tests.support.pages import signed_in

from .steps import Figure, fresh_server, page_ms, seconds

_ITEMS = 10_000
TWO_SCORES = """def evaluate(ctx):
    value = float(ctx.observation.output)
    return EvaluationResult(scores=[Score(name="good", value=value > 0.5), Score(name="quality", value=value)])
"""


def experiments() -> Iterator[Figure]:
    with fresh_server() as server:
        api, chance = server.api, random.Random(1)
        rows = [f"item-{n},{'question ' * 20}{n},answer {n}\n" for n in range(10 * _ITEMS)]

        def import_all() -> None:
            assert upload(
                api,
                "a.csv",
                "id,input,output\n" + "".join(rows[_ITEMS:] + rows[:_ITEMS]).replace("item-", "big-"),
                "big",
            ).json()["created"] == len(rows)

        yield Figure("Import of 100,000 rows", seconds(import_all), "s")
        upload(api, "a.csv", "id,input,output\n" + "".join(rows[:_ITEMS]), "quiz")
        dataset = api.call("GET", "/api/public/v2/datasets/quiz")["id"]
        attach(api, "quiz", api.evaluator(TWO_SCORES))
        values = {run: [chance.random() for _ in range(_ITEMS)] for run in "ab"}
        for run, outputs in values.items():
            api.ingest(*(item_span(dataset, run, f"item-{n}", str(output)) for n, output in enumerate(outputs)))
        eventually(
            lambda: all((run := run_named(api, name)) and run["items"]["scored"] == _ITEMS for name in values), 600
        )
        assert compare(api, "a", "b")["scores"][1]["improved"] == sum(
            a < b for a, b in zip(*values.values(), strict=True)
        )
        yield Figure(
            "Comparison of two runs of 10,000 items, two scores",
            page_ms(signed_in(server), "experiments/results?baseline=a&candidate=b"),
            "ms",
        )
