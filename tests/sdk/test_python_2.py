"""Version 2 of Langfuse's Python SDK, which sends everything to `/ingestion`."""

import subprocess
import sys

from tests.support.api import eventually
from tests.support.older_sdks import older_sdk
from tests.support.spans import where

# Four threads send one event each at a time, so that the pieces of a span race.
APPLICATION = """
from langfuse.decorators import langfuse_context, observe

langfuse_context.configure(threads=4, flush_at=1)

@observe(as_type="generation")
def call(question):
    langfuse_context.update_current_observation(model="gpt-4o-mini", usage={"input": 1000, "output": 100})
    return "ok"

@observe()
def turn(question):
    langfuse_context.update_current_trace(user_id="ann", tags=["shop"], metadata={"plan": "pro"})
    return call(question) + "!"

for number in range(8):
    turn(f"Question {number}")
client = langfuse_context.client_instance
trace = client.trace(id="By hand/1", name="manual", public=True)
step = trace.span(name="step", input={"a": 1})
step.event(name="note")
step.update(metadata={"b": 2})
step.end(output="done", level="WARNING")
trace.generation(name="unfinished")
step.score(name="liked", value=1)
client.flush()
"""


def test_its_traces_are_stored_and_each_call_is_scored_once(server, pytestconfig):
    api = server.start().api
    api.rule(api.evaluator(), filter=[where("type", "any of", ["GENERATION"])])
    folder = str(older_sdk(pytestconfig, "2.60.10"))
    environment = server.client_environment | {"PYTHONPATH": folder, "LANGFUSE_HOST": server.url}
    ran = subprocess.run([sys.executable, "-c", APPLICATION], env=environment, capture_output=True, text=True)
    assert (ran.returncode, ran.stderr) == (0, "")

    eventually(lambda: len(api.scores(name="ok")) == 8)
    assert [row["status"] for row in api.executions()] == ["COMPLETED"] * 8
    turns = api.call("GET", "/api/public/traces", name="turn")["data"]
    assert [(t["userId"], t["tags"], t["output"], t["metadata"], round(t["totalCost"], 6)) for t in turns] == [
        ("ann", ["shop"], "ok!", {"plan": "pro"}, 0.00021)
    ] * 8
    manual = api.call("GET", "/api/public/traces/By hand%2F1")
    by_name = {row["name"]: row for row in manual["observations"]}
    assert (manual["public"], manual["scores"][0]["observationId"]) == (True, by_name["step"]["id"])
    assert (by_name["step"]["input"], by_name["step"]["metadata"]) == ({"a": 1}, {"b": 2})
    assert (by_name["note"]["parentObservationId"], by_name["unfinished"]["endTime"]) == (by_name["step"]["id"], None)
