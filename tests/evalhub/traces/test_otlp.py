"""What the specifications of OTLP and of protobuf's JSON demand of a server."""

import pytest
from django.db import OperationalError
from google.rpc import code_pb2
from google.rpc.status_pb2 import Status

from evalhub.traces.ingest.otlp_values import SHAPE_ERRORS, json_value
from tests.support.api import TRACES
from tests.support.spans import span

PROTOBUF = {"Content-Type": "application/x-protobuf"}


@pytest.mark.without_database
@pytest.mark.parametrize(
    ("sent", "value"),
    [
        ({"futureValue": 1}, None),
        ({"stringValueStrindex": 3}, None),
        ({"futureValue": {}, "boolValue": False}, False),
        ({"stringValue": None, "intValue": "-7"}, -7),
        ({"intValue": "1e2"}, 100),
        ({"intValue": "9.007199254740993E15"}, 2**53 + 1),
        ({"intValue": 1.0}, 1),
        ({"doubleValue": "-Infinity"}, "-Infinity"),
        ({"bytesValue": "-_8"}, "+/8="),
        ({"arrayValue": {"values": None, "future": 1}}, []),
    ],
)
def test_a_value_may_be_spelled_in_any_way_that_protobuf_allows(sent, value):
    assert repr(json_value(sent)) == repr(value)


@pytest.mark.without_database
@pytest.mark.parametrize("sent", ["1.5", 1.5, "1e999999999", "NaN", "many", [1]])
def test_what_is_no_integer_is_refused_and_not_rounded(sent):
    with pytest.raises(SHAPE_ERRORS):
        json_value({"intValue": sent})


def test_null_and_unknown_fields_are_ignored_but_another_signal_is_refused(api, project):
    for path, name, other in ((TRACES, "resourceSpans", "resourceLogs"), ("/v1/logs", "resourceLogs", "resourceSpans")):
        for body in ({name: None}, {"future": 1}, {name: [{"resource": None, "scopeSpans": None, "future": []}]}):
            assert api.call("POST", path, body) == {}
        assert name in api.refusal("POST", path, {other: [{}]})

    times = {"startTimeUnixNano": "1.7e18", "endTimeUnixNano": 1700000001e9, "status": None, "events": None}
    assert api.ingest(span() | times | {"attributes": [{"key": "new", "value": {"futureValue": 1}}]}) == {}
    assert project.observations.get().latency_ms == 1000


@pytest.mark.parametrize("path", [TRACES, "/v1/logs"])
def test_an_error_to_a_protobuf_request_is_a_status(api, path, settings, monkeypatch):
    def refusal(body, **options):
        answer = api.post(path, content=body, headers=PROTOBUF, **options)
        status = Status.FromString(answer.content)
        assert answer.headers["Content-Type"] == PROTOBUF["Content-Type"]
        assert status.message
        return answer.status_code, status.code, answer.headers.get("Retry-After")

    def busy(*_):
        raise OperationalError

    assert refusal(b"\xff") == (400, code_pb2.INVALID_ARGUMENT, None)
    assert refusal(b"\n\0", auth=("pk", "wrong")) == (401, code_pb2.UNAUTHENTICATED, None)
    for name in ("ingest", "store_pieces"):
        monkeypatch.setattr(f"evalhub.traces.ingest.api.{name}", busy)
    assert refusal(b"\n\0") == (503, code_pb2.UNAVAILABLE, "1")
    settings.DATA_UPLOAD_MAX_MEMORY_SIZE = 1
    assert refusal(b"\n\0") == (413, code_pb2.RESOURCE_EXHAUSTED, None)
