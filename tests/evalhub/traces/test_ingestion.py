import gzip
import json

import pytest
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)

from evalhub.llm.models import ModelPrice
from evalhub.traces.models import Arrival, Content, Observation
from evalhub.traces.sampling import sampling_point
from tests.support.api import TRACES
from tests.support.prices import enter_price
from tests.support.spans import export, span, with_output

JSON, PROTOBUF = {"Content-Type": "application/json"}, {"Content-Type": "application/x-protobuf"}
GZIP = {"Content-Encoding": "gzip"}


@pytest.mark.parametrize("path", [TRACES, "/v1/traces"])
def test_a_span_is_stored_as_it_was_sent(api, path):
    text = '{ "order":  90071992547409931, "price": 1.10 }'
    sent = span(type="generation", input="Hi", output=text, metadata={"a": {"b": 1}}, start=1_700_000_000.25)

    assert api.post(path, content=gzip.compress(json.dumps(export(sent)).encode()), headers=JSON | GZIP).json() == {}

    [stored] = api.observations()
    assert (stored["id"], stored["type"], stored["input"], stored["output"]) == (
        sent["spanId"],
        "GENERATION",
        "Hi",
        text,
    )
    assert (stored["metadata"], stored["startTime"]) == ({"a": {"b": 1}}, "2023-11-14T22:13:20.250000Z")


@pytest.mark.parametrize(
    "damage",
    [
        {"traceId": "xyz"},
        {"spanId": "0" * 16},
        {"parentSpanId": "12"},
        {"startTimeUnixNano": "soon"},
        {"startTimeUnixNano": str(10**30)},
        {"attributes": [{"key": "a", "value": {"intValue": "many"}}]},
        {"attributes": 7},
    ],
)
def test_a_bad_span_costs_only_itself(api, damage):
    answer = api.ingest(span("good"), span("bad") | damage)["partialSuccess"]

    assert answer["rejectedSpans"] == "1"
    assert "“bad”" in answer["errorMessage"]
    assert [observation["name"] for observation in api.observations()] == ["good"]


def test_protobuf_is_answered_in_protobuf(api):
    request = ExportTraceServiceRequest()
    spans = request.resource_spans.add().scope_spans.add().spans
    spans.add(name="good", trace_id=b"t" * 16, span_id=b"s" * 8, start_time_unix_nano=10**18)
    spans.add(name="bad", trace_id=b"t" * 16, start_time_unix_nano=10**18)

    response = api.post(TRACES, content=request.SerializeToString(), headers=PROTOBUF)

    assert ExportTraceServiceResponse.FromString(response.content).partial_success.rejected_spans == 1
    assert [observation["id"] for observation in api.observations()] == [(b"s" * 8).hex()]


@pytest.mark.parametrize(
    ("body", "headers", "cause"),
    [
        (b"{", JSON, "not an OTLP trace export in JSON"),
        (b'{"spans": []}', JSON, "resourceSpans"),
        (b"[]", JSON, "not an OTLP trace export in JSON"),
        (b"\xff\xff\xff", PROTOBUF, "not an OTLP trace export in protobuf"),
        (b"{}", JSON | GZIP, "not valid gzip"),
        (gzip.compress(b"{}", mtime=0)[:-4], JSON | GZIP, "not valid gzip"),
        (b"{}", {"Content-Type": "text/plain"}, "Content-Type must be"),
        (b"{}", JSON | {"Content-Encoding": "br"}, "Content-Encoding must be"),
    ],
)
def test_a_body_that_does_not_parse_is_refused_with_the_cause(api, body, headers, cause):
    response = api.post(TRACES, content=body, headers=headers)

    assert response.status_code == 400
    assert cause in (Status.FromString(response.content).message if headers == PROTOBUF else response.json()["message"])


def test_a_body_over_the_limit_is_refused_without_being_inflated(api):
    # Ten gigabytes that end in garbage, which reading them all would find.
    response = api.post(TRACES, content=gzip.compress(b" " * 2**24) * 640 + b"garbage", headers=JSON | GZIP)

    assert (response.status_code, response.json()["message"]) == (413, "The body is larger than 64 MiB.")


def test_nul_and_half_a_surrogate_pair_become_the_replacement_character(api):
    api.ingest(span("a\0b", output="ok \ud83c", input="\0", metadata={"k\0": "\ud83c"}, user="\0"), span("other"))

    stored = {observation["name"]: observation for observation in api.observations()}
    assert stored.keys() == {"a\ufffdb", "other"}
    damaged = stored["a\ufffdb"]
    assert (damaged["output"], damaged["input"], damaged["metadata"]) == ("ok \ufffd", "\ufffd", {"k\ufffd": "\ufffd"})


@pytest.mark.parametrize("count", [1, 40])
def test_awkward_text_and_numbers_come_back_as_they_were_sent(api, count):
    texts = ["\\N", "\\.\n", "a\tb\r\n", "%s 100%", "'\"\\", "\x1f\u2028🎉", ""]
    metadata = {"texts": texts, "numbers": [10**30, 1e-7, 1e16, 1.0, True]}
    sent = [span(input=texts[n % len(texts)], output="".join(texts), metadata=metadata) for n in range(count)]
    api.ingest(*sent)

    stored = Content.objects.order_by("pk").values_list("input", "output", "metadata")
    assert repr(list(stored)) == repr([(texts[n % len(texts)], "".join(texts), metadata) for n in range(count)])


def test_a_span_sent_again_replaces_the_stored_one(api):
    first = span(output="one")
    api.ingest(first, first)
    api.ingest(with_output(first, "two"))

    assert [observation["output"] for observation in api.observations()] == ["two"]


def test_a_span_has_the_hash_that_release_0_1_0_gave_it(api):
    """Otherwise one that is sent again after an upgrade would be scored again."""
    api.ingest(
        span(
            "Grüße",
            trace="ab" * 16,
            id="cd" * 8,
            start=1_700_000_000.25,
            seconds=0.123456,
            type="generation",
            input="Hi",
            output={"tool_calls": [{"id": "1", "function": {"name": "find", "arguments": "{}"}}]},
            metadata={"small": 1e-7, "large": 1e16, "é": [None]},
            model="gpt-4o",
            usage={"input": 3, "output": 5},
            cost={"total": 0.5},
            tags=["a"],
            user="u1",
        )
    )

    assert Observation.objects.get().content_hash == "985a9e26b61ffc58c8ed579279da54cb"


def test_a_price_that_another_process_changed_holds_for_the_next_span(api):
    call = {"model": "home-made", "usage": {"input": 1000}}
    enter_price(api)
    api.ingest(span("before", **call))
    ModelPrice.objects.update(tiers=[ModelPrice.objects.get().default_tier | {"prices": {"input": 1}}])
    api.ingest(span("after", **call))

    assert dict(Observation.objects.values_list("name", "cost")) == {"before": 0.001, "after": 1000}


def test_a_host_that_is_not_allowed_is_refused(api):
    assert api.post(TRACES, json=export(span()), headers={"Host": "other.invalid"}).status_code == 400
    assert api.observations() == []


def test_more_spans_than_one_transaction_takes_keep_their_own_content(api):
    api.ingest(*(span(str(number), output=f"of {number}") for number in range(1300)))

    stored = api.observations()
    assert len(stored) == 1300
    assert all(observation["output"] == f"of {observation['name']}" for observation in stored)


def test_a_very_long_session_id_is_cut_rather_than_refused(api):
    api.ingest(span(session="".join(chr(0x4E00 + n * 7 % 5000) for n in range(5000))))

    assert len(api.observations()[0]["sessionId"]) == 500


@pytest.mark.parametrize("root_first", [True, False])
def test_children_inherit_the_fields_of_their_trace_in_any_order(api, root_first):
    root = span("root", user="u1", session="s1", tags=["web"], trace_name="chat")
    spans = [root, span("plain", parent=root), span("own", parent=root, user="u2", tags=["tool"])]
    for one in spans if root_first else reversed(spans):
        api.ingest(one)

    assert {o["name"]: (o["userId"], o["sessionId"], o["tags"], o["traceName"]) for o in api.observations()} == {
        "root": ("u1", "s1", ["web"], "chat"),
        "plain": ("u1", "s1", ["web"], "chat"),
        "own": ("u2", "s1", ["tool", "web"], "chat"),
    }


def test_children_follow_a_root_that_is_corrected(api):
    root = span("root", user="u1", tags=["old"])
    api.ingest(root, span("child", parent=root))
    api.ingest(span("root", trace=root["traceId"], id=root["spanId"], user="u2", tags=["new"]))

    assert [(o["userId"], o["tags"]) for o in api.observations(name="child")] == [("u2", ["new"])]


def test_a_child_that_has_inherited_and_is_sent_again_unchanged_does_nothing(api, work):
    root = span("root", user="u1")
    api.ingest(child := span("child", parent=root))
    api.ingest(root)
    work()
    stored = list(Observation.objects.order_by("pk").values())

    api.ingest(child, root)

    assert list(Observation.objects.order_by("pk").values()) == stored
    assert (stored[0]["user_id"], stored[0]["revision"], Arrival.objects.count()) == ("u1", 1, 0)


def test_a_root_has_no_parent_or_the_sdks_mark(api):
    marked = span("marked", parent="ab" * 8, attributes={"langfuse.internal.is_app_root": "true"})
    api.ingest(span("top"), marked, span("orphan", parent="ab" * 8))

    assert {o["name"] for o in api.observations(isRootObservation="true")} == {"top", "marked"}


def test_sampling_picks_the_spans_that_langfuse_picks():
    assert sampling_point("0000000000000001") == 0.11595681173228778
