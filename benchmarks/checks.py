"""How long an application waits for a check."""

import secrets
import statistics
import time
from collections.abc import Iterator

from .data import PYTHON, Traffic
from .steps import Figure, fresh_server, seconds, send

_SPANS = 20_000
_BATCH_EVALUATORS = 8


def checks() -> Iterator[Figure]:
    with fresh_server() as server:
        api = server.api
        body = {"ruleId": api.rule(api.evaluator(), target="request"), "context": {"observation": {"output": "ok"}}}

        def empty() -> None:
            api.call("GET", "/api/public/projects")

        def check() -> None:
            assert api.call("POST", "/api/v1/checks", body)["passed"]

        def check_with_ids() -> None:
            ids = {"traceId": secrets.token_hex(16), "observationId": secrets.token_hex(8)}
            assert api.call("POST", "/api/v1/checks", body | ids)["passed"]

        names = {
            empty: "An empty authenticated request",
            check: "A check",
            check_with_ids: "A check that stores scores",
        }
        check()
        # They take turns, so that all meet the same load.
        rounds = [[seconds(action) for action in names] for _ in range(300)]
        medians = [statistics.median(times) * 1000 for times in zip(*rounds, strict=True)]
        for name, median in zip(names.values(), medians, strict=True):
            yield Figure(f"{name}, median", median, "ms")
        yield Figure("A check, in empty requests", medians[1] / medians[0], "×")
        time.sleep(15)
        yield Figure("A check after 15 idle seconds", seconds(check) * 1000, "ms")

        send(api, Traffic(1).requests(_SPANS))
        evaluators = [api.evaluator(PYTHON.replace("confident", f"score_{n}")) for n in range(_BATCH_EVALUATORS)]
        batch, rounds = api.batch(*evaluators), []
        while api.progress(batch)["status"] == "RUNNING" and len(rounds) < 400:
            rounds += [[seconds(action) for action in names] for _ in range(20)]
        for name, times in zip(names.values(), zip(*rounds, strict=True), strict=True):
            p95 = statistics.quantiles(times, n=20)[-1] * 1000
            yield Figure(f"{name}, p95 of {len(times)} beside a batch", p95, "ms")
