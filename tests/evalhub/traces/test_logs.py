"""GenAI content that comes as OpenTelemetry log records."""

import json

import pytest
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest

from evalhub.traces.models import Assembly
from tests.support.frameworks import CAPTURES
from tests.support.spans import as_attributes, span, where

CALL = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "gpt-4o-mini"}
SAW = """def evaluate(ctx):
    o = ctx.observation
    said = [[m.role for m in o.messages], o.question, o.reply, [c.arguments for c in o.tool_calls], o.user_id]
    return {"scores": [Score(name="saw", value=repr(said), data_type="TEXT")]}
"""


def post(api, signal, body):
    answer = api.post(f"/v1/{signal}", content=body, headers={"Content-Type": "application/x-protobuf"})
    assert (answer.status_code, answer.content) == (200, b"")


def record(of, name, time=1, **body):
    ids = {key: of[key] for key in ("traceId", "spanId")}
    return ids | {"eventName": name, "timeUnixNano": time, "body": {"kvlistValue": {"values": as_attributes(body)}}}


def send(api, *records):
    return api.call("POST", "/api/public/otel/v1/logs", {"resourceLogs": [{"scopeLogs": [{"logRecords": records}]}]})


@pytest.mark.parametrize("name", ["event-only", "message-events"])
@pytest.mark.parametrize("order", [("traces", "logs"), ("logs", "traces")])
def test_the_official_instrumentations_content_joins_its_span_and_is_scored_once(
    api, project, work, later, name, order
):
    api.rule(api.evaluator(SAW), filter=[where("type", "any of", ["GENERATION"])])
    for signal in order * 2:
        post(api, signal, (CAPTURES / "logs" / f"{name}.{signal}.pb").read_bytes())
        work()
        later(6)

    roles = ["system", "user", "assistant", "tool", "assistant"]
    assert {value for _, value in api.verdicts()} == {
        repr([roles[:3], "Book 4A.", "", [{"seat": "4A"}], "ann"]),
        repr([roles, "Book 4A.", "Seat 4A is booked. よい旅を", [], "ann"]),
    }
    assert len(api.executions()) == 2
    calls = project.observations.filter(type="GENERATION").order_by("start_time")
    assert [(one.input_tokens, one.cost > 0) for one in calls] == [(40, True), (80, True)]
    assert not any(b"Book 4A." in bytes(packed) for packed in Assembly.objects.values_list("packed", flat=True))


def test_messages_in_separate_requests_keep_their_order_and_the_call_waits_for_all(api, project, work):
    api.rule(api.evaluator(SAW))
    call = span(attributes=CALL)
    api.ingest(call)
    again = record(call, "gen_ai.user.message", 2, content="yes")
    for records in ([again, again], [record(call, "gen_ai.system.message", 1, content="Be brief.")], [again, again]):
        assert send(api, *records) == {}
        work()
    [[finding]] = [rule["evaluators"] for rule in api.why(call)]
    assert (api.executions(), finding["reason"]) == ([], "PENDING")
    assert "the rest of its content" in finding["message"]

    send(api, record(call, "gen_ai.choice", 3, message={"role": "assistant", "content": "ok"}))
    work()
    assert [one["content"] for one in json.loads(project.observations.get().content.input)] == [
        "Be brief.",
        "yes",
        "yes",
    ]
    assert len(api.executions()) == 1


def test_only_a_genai_call_without_content_waits_and_only_briefly(api, work, later):
    api.rule(api.evaluator())
    empty, others = span(attributes=CALL), [span(), span(type="generation"), span(attributes=CALL, input="hi")]
    api.ingest(empty, *others)
    work()
    assert {id for id, _ in api.verdicts()} == {one["spanId"] for one in others}

    later(21)
    work()
    assert len(api.verdicts()) == 4


@pytest.mark.parametrize("logs_first", [True, False])
def test_a_span_that_has_its_content_keeps_it_and_its_records_are_not_kept(api, project, logs_first):
    call = span(attributes=CALL, input="hi", output="ok")
    steps = [lambda: api.ingest(call), lambda: send(api, record(call, "gen_ai.user.message", content="other"))]
    for step in reversed(steps) if logs_first else steps:
        step()

    row = project.observations.get()
    assert (row.content.input, row.revision, Assembly.objects.count()) == ("hi", 1, 0)


def test_other_records_are_reported_and_cost_no_good_one(api, project):
    call = span(attributes=CALL)
    api.ingest(call)
    named = as_attributes({"event.name": "gen_ai.user.message"})
    good = record(call, "") | {"attributes": named, "body": {"stringValue": '{"content": "hi"}'}}
    bad = [{"body": {"stringValue": "started"}}, good | {"spanId": ""}, good | {"timeUnixNano": "soon"}, None]

    assert send(api, *bad, good)["partialSuccess"]["rejectedLogRecords"] == "4"
    assert project.observations.get().content.input == '[{"role":"user","content":"hi"}]'


def test_records_are_counted_before_they_are_decoded(api, monkeypatch):
    monkeypatch.setattr("evalhub.lib.limits.MAX_ENTRIES", 3)
    request = ExportLogsServiceRequest(resource_logs=[{"scope_logs": [{"log_records": [{}, {}]}]}])
    headers = {"Content-Type": "application/x-protobuf"}

    assert api.post("/v1/logs", content=request.SerializeToString(), headers=headers).status_code == 413
    api.refusal("POST", "/v1/logs", {"resourceLogs": [{"scopeLogs": [{"logRecords": [{}, {}]}]}]}, 413)
