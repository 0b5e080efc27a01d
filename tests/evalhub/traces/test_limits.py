"""A small request cannot make the server build millions of things."""

import gzip
import json

import pytest
from google.rpc.status_pb2 import Status
from hypothesis import given
from hypothesis import strategies as st
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from evalhub.lib import limits
from evalhub.traces.ingest import otlp, wire
from tests.support.api import TRACES
from tests.support.spans import as_attributes, export, span

pytestmark = pytest.mark.without_database

PROTOBUF = {"Content-Type": "application/x-protobuf"}
VALUES = "The request holds more than 1,000 values. Split it."
ENTRIES = "The request holds more than 100 spans, events, links, resources and scopes. Split it."


@pytest.fixture
def low_limits(monkeypatch):
    for module in (limits, wire):
        monkeypatch.setattr(module, "MAX_VALUES", 1000)
        monkeypatch.setattr(module, "SMALL_BODY_BYTES", 2000)
    monkeypatch.setattr(limits, "MAX_ENTRIES", 100)


@pytest.fixture
def no_decoder(monkeypatch):
    monkeypatch.delattr(otlp, "ExportTraceServiceRequest")


def field(number, content=b""):
    size, head = len(content), bytearray([number << 3 | 2])
    while size > 0x7F:
        head.append(size & 0x7F | 0x80)
        size >>= 7
    return bytes([*head, size]) + content


def empties(count, *path):
    """That many empty messages, where these field numbers lead."""
    body = field(path[-1]) * count
    for number in reversed(path[:-1]):
        body = field(number, body)
    return body


def refusal(api, body, headers=PROTOBUF):
    response = api.post(TRACES, content=body, headers=headers)
    is_json = response.headers["Content-Type"] == "application/json"
    return response.status_code, response.json()["message"] if is_json else Status.FromString(response.content).message


def test_millions_of_empty_spans_are_refused_before_they_are_decoded(api, no_decoder):
    body = gzip.compress(empties(3_000_000, 1, 2, 2), compresslevel=1)

    assert refusal(api, body, PROTOBUF | {"Content-Encoding": "gzip"}) == (413, ENTRIES.replace("100", "100,000"))


@pytest.mark.parametrize(
    ("path", "message"),
    [
        pytest.param((1,), ENTRIES, id="resources"),
        pytest.param((1, 2), ENTRIES, id="scopes"),
        pytest.param((1, 2, 2, 11), ENTRIES, id="events"),
        pytest.param((1, 2, 2, 13), ENTRIES, id="links"),
        pytest.param((1, 2, 2, 9), VALUES, id="attributes"),
        pytest.param((1, 1, 1), VALUES, id="attributes of a resource"),
        pytest.param((1, 2, 1, 3), VALUES, id="attributes of a scope"),
        pytest.param((1, 2, 2, 11, 3), VALUES, id="attributes of an event"),
        pytest.param((1, 2, 2, 9, 2, 6, 1, 2, 5, 1), VALUES, id="nested values"),
        pytest.param((15,), VALUES, id="unknown fields"),
    ],
)
def test_so_is_too_much_of_anything_else_in_protobuf(api, low_limits, no_decoder, path, message):
    assert refusal(api, empties(1001, *path)) == (413, message)


@pytest.mark.parametrize(
    "body",
    [
        pytest.param(b"\x8a\x00\x80\x00" * 101, id="numbers spelled at length"),
        pytest.param(b"\x7b" + field(1, b"\x7a\xff\x7f") + b"\x7c" + empties(101, 1), id="a false length in a group"),
    ],
)
def test_unusual_protobuf_does_not_get_past_the_count(api, low_limits, no_decoder, body):
    assert refusal(api, body)[0] in (400, 413)


def test_a_request_at_the_limit_is_stored(api, low_limits):
    request = ExportTraceServiceRequest()
    spans = request.resource_spans.add().scope_spans.add().spans
    for number in range(1, 99):
        added = spans.add(trace_id=b"t" * 16, span_id=number.to_bytes(8), start_time_unix_nano=10**18, flags=256)
        added.attributes.add(key="input").value.int_value = -number

    assert api.post(TRACES, content=request.SerializeToString(), headers=PROTOBUF).content == b""
    assert len(api.observations()) == 98


@pytest.mark.parametrize(
    ("path", "body", "message"),
    [
        (TRACES, {"resourceSpans": [{}] * 101}, ENTRIES),
        (TRACES, {"resourceSpans": [{"scopeSpans": [{}] * 100}]}, ENTRIES),
        (TRACES, {"resourceSpans": [{"scopeSpans": [{"spans": "x" * 100}]}]}, ENTRIES),
        (TRACES, export(*[{}] * 100), ENTRIES),
        (TRACES, export({"events": [{}] * 50, "links": [{}] * 50}), ENTRIES),
        (TRACES, export({"attributes": [{}] * 1000}), VALUES),
        (TRACES, export(span(metadata=[0] * 600), span(metadata=[0] * 600)), VALUES),
        ("/api/public/scores", [{}] * 101, "The request holds more than 100 scores. Split it."),
        ("/api/public/scores", {"metadata": {"a": [[]] * 1000}}, VALUES),
        ("/api/public/ingestion", {"batch": [{}] * 101}, "The request holds more than 100 events. Split it."),
        ("/api/public/dataset-items", {"input": [0] * 1001}, VALUES),
    ],
)
def test_so_is_too_much_of_anything_in_json(api, low_limits, path, body, message):
    assert api.refusal("POST", path, body, status=413) == message
    assert api.observations() == []


def test_commas_and_brackets_in_text_are_no_values(api, low_limits):
    text = '\\",[{' * 2000
    api.ingest(span(input=text, metadata={"note": text}))

    assert [(one["input"], one["metadata"]) for one in api.observations()] == [(text, {"note": text})]


@given(st.lists(st.text('",[{\\a'), min_size=1), st.sampled_from(["utf-8", "utf-16"]), st.integers(1, 9))
def test_the_values_of_json_are_counted_exactly(texts, encoding, step):
    body = json.dumps(texts).encode(encoding)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(limits, "_STEP", step)
        patch.setattr(limits, "SMALL_BODY_BYTES", 0)
        patch.setattr(limits, "MAX_VALUES", len(texts))
        assert limits.load_json(body) == texts
        patch.setattr(limits, "MAX_VALUES", len(texts) - 1)
        with pytest.raises(limits.OverLimitError):
            limits.load_json(body)


def test_a_resource_counts_once_for_each_span_that_would_get_a_copy(api):
    body = export(*(span() for _ in range(700)))
    body["resourceSpans"][0]["resource"] = {"attributes": as_attributes({"note": "x" * 100_000})}

    assert "resources and scopes are larger than 64 MiB" in api.refusal("POST", TRACES, body, status=413)


def test_a_huge_value_of_a_root_is_not_copied_to_its_children(api):
    root = span("root", user="u" * 10_001, session="s1")
    api.ingest(root, span("child", parent=root))

    assert {o["name"]: (len(o["userId"] or ""), o["sessionId"]) for o in api.observations()} == {
        "root": (10_001, "s1"),
        "child": (0, "s1"),
    }
