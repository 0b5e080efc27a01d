import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.api import eventually
from tests.support.langsmith import langsmith_environment
from tests.support.listener import Answer
from tests.support.spans import where

READS_THE_TRACE = """import json
def evaluate(ctx):
    conversation = [[m.role, m.text, [call.name for call in m.tool_calls]] for m in ctx.conversation]
    trajectory = [[one.name, one.arguments, one.result, one.error] for one in ctx.trajectory]
    return EvaluationResult(scores=[
        Score(name="read", value=json.dumps([conversation, trajectory]), data_type="TEXT"),
        Score(name="cost", value=sum(one.cost or 0 for one in ctx.trace)),
        Score(name="sunny", value="sunny" in ctx.observation.reply),
    ])
"""
MATCHES = """def perform_eval(run, example):
    return {"matches": run["outputs"] == example["outputs"] and run["inputs"] == example["inputs"]}
"""
COMPLETION = {
    "id": "chat-1",
    "model": "gpt-4o-2024-08-06",
    "choices": [{"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": "A cat."}}],
    "usage": {"prompt_tokens": 9, "completion_tokens": 3, "total_tokens": 12},
}


@pytest.mark.without_database
def test_an_agent_reads_the_same_through_both_sdks_and_evaluate_makes_experiments(server, listener):
    api, listener.respond = server.start().api, lambda request: Answer(COMPLETION)
    api.rule(api.evaluator(READS_THE_TRACE), target="trace", quietSeconds=1, filter=[where("name", "=", "LangGraph")])
    api.call("POST", "/api/public/v2/datasets", {"name": "quiz"})
    api.call(
        "PUT",
        "/api/v1/datasets/quiz/evaluators",
        {"evaluatorAssignments": [{"evaluatorId": api.evaluator(MATCHES)}]},
    )

    command = [sys.executable, Path(__file__).with_name("langsmith_programs.py"), listener.url]
    done = subprocess.run(command, env=langsmith_environment(server), capture_output=True, text=True, timeout=200)

    assert done.returncode == 0 and "Failed" not in done.stderr, done.stderr[-3000:]
    seen = json.loads(done.stdout.splitlines()[-1])
    assert seen["errors"] == []
    assert seen["agent"] == {"picture_is_back": True, "tokens": 280}
    eventually(lambda: len(api.scores(name="sunny")) == 2)
    by_langfuse, by_langsmith = (
        {score["name"]: score["value"] for score in api.scores(environment=name)} for name in ("default", "agent")
    )
    assert by_langfuse == by_langsmith
    assert by_langsmith["sunny"] and by_langsmith["cost"] == pytest.approx((170 * 2.5 + 80 * 1.25 + 30 * 10) / 1e6)
    conversation, trajectory = json.loads(by_langsmith["read"])
    assert [role for role, _, _ in conversation] == ["user", "assistant", "tool", "assistant"]
    assert trajectory == [["weather", {"city": "Köln"}, "Sunny in Köln", None]]

    assert seen["functions"] == {
        "attachment_is_back": True,
        "call": ["llm", 9, 3, True],
        "feedback": ["thumbs"],
        "threads": [["t1", 1]],
    }

    before, after = seen["experiments"]
    # The evaluator raised an error on two runs, which is no zero.
    assert (before["runs"], before["correct"], before["count"]) == (6, [4, 0.5], [1, 6])
    assert (after["runs"], after["correct"], after["even"]) == (3, [3, 1], [3, 1])
    assert re.search(f"/compare.selectedSessions={before['id']}", done.stdout)
    eventually(lambda: len(api.scores(name="matches")) == 9)
    compared = api.call("GET", "/api/v1/experiments/compare", baseline=before["id"], candidate=after["id"])["scores"]
    figures = {one["name"]: (one["paired"], one["baselineMean"], one["candidateMean"]) for one in compared}
    assert (figures["correct"], figures["matches"]) == ((2, 0.5, 1), (3, pytest.approx(1 / 3), 1))
