"""How long `evalhub mcp` takes to start, and each tool's time and answer size, as the SDK's client sees them."""

import re
import time
from collections.abc import Iterator
from functools import partial
from typing import Any

from tests.support.agent import agent_of
from tests.support.api import IS_OK, eventually
from tests.support.experiments import MATCHES, make_dataset, send_run
from tests.support.spans import span, where

from .steps import Figure, fresh_server, median_ms, seconds

_TURNS = 2000


def mcp_tools() -> Iterator[Figure]:
    with fresh_server() as server:
        api, start, replies = server.api, time.time() - 2 * _TURNS, [where("name", "any of", ["reply"])]
        turns = [
            span(
                input=f"Question {n}",
                output="ok" if n % 5 else "no",
                session="long",
                start=start + n,
                model=f"m{n % 5}",
            )
            for n in range(_TURNS)
        ]
        api.ingest(*turns, large := span("large", input="Go on.", output="word " * 10**6))
        api.finished(api.batch(evaluator := api.evaluator(), filter=replies))
        dataset = make_dataset(api, 20, api.evaluator(MATCHES))
        for run, marks in (("old", "1" * 20), ("new", "10" * 10)):
            send_run(api, dataset, run, marks, name="item")
        eventually(lambda: len(api.scores(name="right")) == 40)
        draft = {"name": "draft", "sourceCode": IS_OK, "sourceCodeLanguage": "PYTHON"}

        started = time.perf_counter()
        with agent_of(server.client_environment) as agent:
            yield Figure("From the start to the list of tools", (time.perf_counter() - started) * 1000, "ms")
            listed = sum(len(tool.model_dump_json(exclude_none=True)) for tool in agent.tools.values())
            yield Figure("The list of tools", listed, "characters")

            def measure(tool: str, what: str = "", /, *, once: bool = False, **arguments: Any) -> Figure:
                def call() -> None:
                    assert agent.attempt(tool, **arguments), agent.text

                elapsed = seconds(call) * 1000 if once else median_ms(call, 3)
                return Figure(f"{tool}{what}", elapsed, f"ms, {len(agent.text):,} characters")

            yield measure("list_scores")
            yield measure("find_failures", name="ok")
            yield measure("find_observations")
            yield measure("read_trace", trace_id=turns[0]["traceId"])
            yield measure("read_trace", f", a session of {_TURNS:,} turns", session_id="long")
            yield measure("read_trace", ", a span of 5 MB", trace_id=large["traceId"])
            yield measure("read_more", ref=re.findall(r"\[cut (\S+):", agent.text)[0])
            yield measure("read_guide", topic="contract")
            yield measure("read_evaluators", ", the templates", templates=True)
            yield measure("test_run", evaluator=draft, observation_id=turns[0]["spanId"])
            yield measure("preview_impact", evaluator=draft, filter=replies)
            yield measure("save_evaluator", once=True, evaluator=draft)
            estimate = partial(agent.call, "estimate_batch", evaluator_ids=[evaluator], filter=replies)
            yield Figure("estimate_batch", median_ms(estimate, 3), f"ms, {len(agent.text):,} characters")
            yield measure("start_batch", once=True, estimate_id=agent.noted("estimate_id"))
            api.finished(batch := api.call("GET", "/api/v1/batches")["data"][0]["id"])
            yield measure("follow_batch", batch_id=batch)
            yield measure("cancel_batch", batch_id=batch)
            yield measure("list_runs")
            yield measure("compare_runs", baseline_id="old", candidate_id="new")
            assert agent.used == set(agent.tools)
