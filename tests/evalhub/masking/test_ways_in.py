"""An address is planted in every part of everything that can be sent, and must be in no table and no judge's request."""

import json
import uuid

import pytest

from evalhub.masking.masks import mask_of
from evalhub.projects.services import issue_key
from evalhub.traces.models import Observation
from tests.support.api import TRACES
from tests.support.experiments import DATASETS, ITEMS
from tests.support.listener import Answer
from tests.support.masking import set_masking, tables_with
from tests.support.spans import as_attributes, span

NAME = "planted.person"
ADDRESS = f"{NAME}@example.com"
SAID = f"Write to\n{ADDRESS}です"
DATA = {"said": SAID, ADDRESS: [json.dumps({"inner": SAID})]}
NOW = "2026-03-14T09:30:00Z"
QUOTING = """def evaluate(ctx):
    print(said := str(ctx.observation.output)[:500])
    return EvaluationResult(scores=[Score(name="whole", value="@" in said, comment=said, metadata={"said": said})])
"""


@pytest.fixture(autouse=True)
def _masked(project):
    set_masking(project)


def planted_export():
    call = {"id": "c0", "function": {"name": "mail", "arguments": json.dumps(DATA)}}
    fields = dict.fromkeys(["user", "session", "trace_name", "version", "model", "status_message"], ADDRESS)
    fields |= {"input": DATA, "output": {"role": "assistant", "content": SAID, "tool_calls": [call]}}
    attributes = {"own": SAID, ADDRESS: "a key", f"langfuse.observation.metadata.{ADDRESS}": "a key"}
    sent = span(ADDRESS, tags=[ADDRESS], metadata=DATA, attributes=attributes, **fields)
    sent |= {"status": {"code": 2, "message": SAID}, "events": [{"name": ADDRESS, "attributes": as_attributes(DATA)}]}
    scoped = {"scope": {"name": ADDRESS, "version": ADDRESS}, "spans": [sent]}
    return {"resourceSpans": [{"resource": {"attributes": as_attributes(DATA)}, "scopeSpans": [scoped]}]}


def test_spans(api, project):
    api.call("POST", TRACES, planted_export())
    api.call("POST", TRACES, planted_export())

    mark = mask_of(project.pk).id(ADDRESS)
    first, _ = Observation.objects.all()
    assert (first.user_id, first.session_id, first.tags, first.content.metadata[mark][0][:9]) == (mark, mark, [mark], '{"inner":')  # fmt: skip
    assert first.content.tool_calls[0]["arguments"]["said"] == f"Write to\n{mark}です"
    assert len(api.observations(userId=ADDRESS)) == 2
    assert tables_with(NAME) == []


def test_a_span_sent_again_is_unchanged_and_an_owners_pattern_leaves_its_figures_whole(api, project):
    set_masking(project, patterns=[r"\d{4}"])
    sent = span(type="generation", model="gpt-4o-2024-08-06", usage={"input": 1234, "output": 5678}, output="PIN 1234")
    api.ingest(sent)
    api.ingest(sent)

    stored = Observation.objects.get()
    assert (stored.revision, stored.model, stored.total_tokens) == (1, "gpt-4o-2024-08-06", 6912)
    assert stored.content.output.startswith("PIN [masked-pattern-")


def test_log_events(api):
    sent = span(type="generation")
    body = {"kvlistValue": {"values": as_attributes({"content": SAID})}}
    record = {"eventName": "gen_ai.user.message", "body": body, "attributes": as_attributes(DATA)}
    record |= {"traceId": sent["traceId"], "spanId": sent["spanId"], "timeUnixNano": sent["startTimeUnixNano"]}
    api.call("POST", "/v1/logs", {"resourceLogs": [{"scopeLogs": [{"logRecords": [record]}]}]})
    api.ingest(sent)

    assert "[masked-email-" in Observation.objects.get().content.input
    assert tables_with(NAME) == []


def test_ingestion_events(api):
    texts = {"name": ADDRESS, "input": DATA, "output": SAID, "metadata": DATA, "version": ADDRESS}
    bodies = [
        ("trace-create", {"id": "t", "userId": ADDRESS, "sessionId": ADDRESS, "tags": [ADDRESS], "release": ADDRESS}),
        ("generation-update", {"id": "g", "traceId": "t", "endTime": NOW, "statusMessage": SAID}),
        ("generation-create", {"id": "g", "traceId": "t", "startTime": NOW, "modelParameters": {"user": ADDRESS}}),
        ("score-create", {"id": ADDRESS, "traceId": "t", "value": SAID, "dataType": "TEXT", "comment": SAID}),
    ]
    batch = [{"id": kind, "type": kind, "timestamp": NOW, "body": texts | body} for kind, body in bodies]

    assert api.call("POST", "/api/public/ingestion", {"batch": batch})["errors"] == []
    assert "[masked-email-" in Observation.objects.get(span_id="g").content.output
    assert tables_with(NAME) == []


def test_scores_and_comments_follow_their_masked_session(api, project, editor):
    api.ingest(sent := span(session=ADDRESS))
    score = {"name": ADDRESS, "value": ADDRESS, "sessionId": ADDRESS, "comment": SAID, "metadata": DATA}
    api.call("POST", "/api/public/scores", score)
    for kind, identity in (("TRACE", sent["traceId"]), ("SESSION", ADDRESS)):
        comment = {"projectId": "shop", "objectType": kind, "objectId": identity, "content": SAID}
        api.call("POST", "/api/public/comments", comment | {"authorUserId": ADDRESS})

    session = Observation.objects.get().session_id
    assert project.scores.get().session_id == project.comments.get(trace_id="").session_id == session
    assert tables_with(NAME) == []


def test_langsmiths_runs_and_feedback(client, project):
    issued = {"x-api-key": issue_key(project, "LangSmith", "full").secret}

    def send(method, path, body):
        answer = client.generic(method, f"/api/langsmith/{path}", json.dumps(body), "application/json", headers=issued)
        assert answer.status_code < 300, answer.content

    run = str(uuid.uuid4())
    ids = {"id": run, "trace_id": run, "dotted_order": f"20260314T093000000000Z{run}"}
    send("PATCH", f"runs/{run}", ids | {"outputs": DATA, "error": SAID, "end_time": NOW, "events": [{"name": ADDRESS}]})
    extra = {"metadata": DATA | {"user_id": ADDRESS, "session_id": ADDRESS}}
    texts = {"name": ADDRESS, "inputs": DATA, "tags": [ADDRESS], "extra": extra, "serialized": DATA}
    send("POST", "runs", ids | texts | {"run_type": "chain", "start_time": NOW})
    source = {"type": "api", "metadata": DATA}
    texts = {"comment": SAID, "value": DATA, "correction": DATA, "extra": DATA, "feedback_source": source}
    send("POST", "feedback", {"run_id": run, "trace_id": run, "key": "k", "score": 1} | texts)

    assert Observation.objects.get().user_id == mask_of(project.pk).id(ADDRESS)
    assert project.scores.exists()
    assert tables_with(NAME) == []


def test_a_checks_code_sees_the_real_text_and_its_stored_scores_are_masked(api, project):
    rule = api.rule(api.evaluator(QUOTING), target="request")
    body = {"ruleId": rule, "context": {"observation": {"output": SAID}}, "traceId": "a" * 32}

    [result] = api.call("POST", "/api/v1/checks", body)["results"]

    assert (result["scores"][0]["value"], result["scores"][0]["comment"]) == (True, SAID)
    assert "[masked-email-" in project.scores.get().comment
    assert tables_with(NAME) == []


def test_test_runs(api, provider):
    provider.connect(api)
    observation = {"input": DATA, "output": SAID, "metadata": DATA, "userId": ADDRESS, "tags": [ADDRESS]}
    context = {"observation": observation, "trace": [observation], "experiment": {"itemExpectedOutput": SAID}}

    assert api.try_out(QUOTING, context)["scores"][0]["value"] is False
    assert api.try_judge(SAID)["status"] == "COMPLETED"
    assert "[masked-email-" in provider.prompts[0]
    assert tables_with(NAME) == []


def test_dataset_items_unless_the_owner_leaves_them_out(api, project):
    api.call("POST", DATASETS, {"name": "d", "description": SAID, "metadata": DATA})
    item = {"datasetName": "d", "input": DATA, "expectedOutput": SAID, "metadata": DATA}
    api.call("POST", ITEMS, item)
    for _ in range(2):
        file = {"file": ("d.csv", f"id,input\n1,{ADDRESS}\n")}
        api.post("/api/v1/dataset-imports", data={"datasetName": "d"}, files=file).raise_for_status()

    assert project.datasets.get().version == 2
    assert tables_with(NAME) == []
    set_masking(project, covers_datasets=False)
    assert api.call("POST", ITEMS, item)["input"] == DATA


def test_what_an_sdk_says_about_its_run(api, project):
    api.call("POST", DATASETS, {"name": "d"})
    api.call("POST", ITEMS, {"datasetName": "d", "id": "i", "input": "a"})
    link = {"runName": "r", "runDescription": SAID, "metadata": DATA, "datasetItemId": "i", "traceId": "a" * 32}
    api.call("POST", "/api/public/dataset-run-items", link)

    assert "[masked-email-" in project.experiments.get().description
    assert tables_with(NAME) == []


def test_what_the_application_answers_to_an_experiment(api, editor, listener, work, project):
    dataset = api.call("POST", DATASETS, {"name": "d"})["id"]
    for text in "ab":
        api.call("POST", ITEMS, {"datasetName": "d", "input": text})
    listener.script += [Answer(DATA), Answer(DATA, 503)]
    fields = {"dataset": dataset, "kind": "endpoint", "url": listener.url, "name": "r", "concurrency": 1}
    assert editor.post("/project/shop/experiments/experiment/add/", fields).status_code == 302
    work()

    assert tables_with("[masked-email-") == ["experiments_runitem", "search_passage", "traces_content"]
    assert tables_with(NAME) == []
