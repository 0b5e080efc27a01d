import pytest

from tests.support.api import eventually
from tests.support.javascript import run_script
from tests.support.spans import where


@pytest.mark.without_database
def test_the_spans_of_the_js_sdk_are_scored(server):
    api = server.start().api
    api.rule(api.evaluator(), filter=[where("metadata", "=", "pro", key="plan"), where("userId", "=", "u1")])

    run_script("traces.js", server)

    eventually(lambda: len(api.scores(name="ok")) == 2)
    outputs = {observation["id"]: observation["output"] for observation in api.observations()}
    assert {outputs[subject]: value for subject, value in api.verdicts(name="ok")} == {"ok": True, "no": False}
    assert len(api.scores(name="thumbs")) == 2
