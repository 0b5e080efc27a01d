import json

from tests.support.spans import as_attributes, span, where

ECHO = """
import json
def perform_eval(run):
    names = ("inputs", "outputs", "run_type", "events", "total_tokens", "reference_example_id")
    return {"key": "seen", "value": json.dumps({name: run.get(name) for name in names})}
"""


def test_only_a_langsmith_run_reads_as_it_would_there(api, work):
    event = {"name": "start", "attributes": as_attributes({"kwargs": "k"})}
    own = {"langsmith.span.kind": "parser", "langsmith.reference_example_id": "e"}
    run, other = span("root", attributes=own) | {"events": [event]}, span("root")
    api.rule(api.evaluator(ECHO), filter=[where("name", "=", "root")])
    api.ingest(run, other, span(parent=run, type="generation", usage={"input": 3, "output": 4}))
    work()

    seen = {subject: json.loads(value) for subject, value in api.verdicts()}
    assert seen[run["spanId"]] == {
        "inputs": {},
        "outputs": None,
        "run_type": "parser",
        "events": [{"name": "start", "time": None, "kwargs": "k"}],
        "total_tokens": 7,
        "reference_example_id": "e",
    }
    assert seen[other["spanId"]].items() >= {"outputs": {"output": None}, "run_type": "chain"}.items()
