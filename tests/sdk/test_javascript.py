import json

import pytest

from tests.support.api import eventually
from tests.support.javascript import run_script
from tests.support.spans import where


@pytest.mark.without_database
def test_the_spans_of_langfuses_js_sdk_are_scored_and_langsmiths_traces_reads_and_evaluates(server):
    """The two share a server, which takes seconds to start."""
    api = server.start().api
    api.rule(api.evaluator(), filter=[where("metadata", "=", "pro", key="plan"), where("userId", "=", "u1")])

    run_script("traces.js", server)

    eventually(lambda: len(api.scores(name="ok")) == 2)
    outputs = {observation["id"]: observation["output"] for observation in api.observations()}
    assert {outputs[subject]: value for subject, value in api.verdicts(name="ok")} == {"ok": True, "no": False}
    assert len(api.scores(name="thumbs")) == 2

    printed = run_script("langsmith.js", server)

    assert json.loads(printed.splitlines()[-1]) == {
        "run": [{"question": "Why?"}, {"outputs": "ok"}, 12, ["llm"]],
        "v2": [[["LLM", 12]], "answer", "SUCCESS"],
        "note": "größe",
        "feedback": [["liked", True, "Good."]],
        "splits": ["test"],
        "experiment": [4, 0.5, 4],
    }
