"""Traces and observations that come through `/ingestion`."""

import base64
import json
import random
from datetime import UTC, datetime, timedelta
from itertools import permutations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evalhub.media.models import Claim
from evalhub.traces.ingest import assembling
from evalhub.traces.ingest.langfuse_events import EVENT_TYPES, store_events
from evalhub.traces.ingest.otlp import Span
from evalhub.traces.ingest.pieces import Merged, Piece
from evalhub.traces.ingest.upkeep import forget_unclaimed_pieces
from evalhub.traces.models import Assembly, Content, Trace
from evalhub.traces.services import delete_traces
from evalhub.traces.trace_fields import trace_fields
from rules.tasks import router
from tests.support.spans import span, where

INGESTION = "/api/public/ingestion"
TRACE, ID = "3F2504E0-4f89-11d3-9a0c-0305e82c3301", "7c9e6679-7425-40de-944b-e07fc1f90ae7"
START = datetime.now(UTC).replace(microsecond=0) - timedelta(minutes=1)
SAW = """def evaluate(ctx):
    return {"scores": [Score(name="saw", value=f"{ctx.observation.input}>{ctx.observation.output}")]}
"""


def at(seconds):
    return (START + timedelta(seconds=seconds)).isoformat()


def event(kind, second=0, /, **body):
    return {"id": f"{kind}-{second}", "type": kind, "timestamp": at(second), "body": body}


def send(api, *events):
    answer = api.call("POST", INGESTION, {"batch": events})
    assert (answer["errors"], len(answer["successes"])) == ([], len(events))


def why(api, span_id=ID):
    return [one["reason"] for rule in api.why({"spanId": span_id}) for one in rule["evaluators"]]


def fields(project, trace_id=TRACE):
    return trace_fields(project.pk, [trace_id])[trace_id]


def call(id=ID):
    """Only the create knows its trace, and it was sent last."""
    common = {"id": id, "name": "reply", "model": "gpt-4o-mini", "metadata": {"a": {"x": 1}, "b": "true"}}
    last = {"metadata": {"a": {"y": 2**70}}, "usage": {"promptTokens": 1000}}
    return [
        event("generation-create", 9, traceId=TRACE, startTime=at(0), input="hi", output="draft", **common),
        event("generation-update", 1, id=id, output="o", modelParameters={"n": 1}),
        event("span-update", 2, id=id, output="ok", input=None, endTime=at(2), **last),
    ]


def test_pieces_in_any_order_and_twice_make_one_observation_that_is_scored_once(api, project, work):
    api.rule(api.evaluator(SAW))
    for number, order in enumerate(permutations(range(3))):
        for index in [*order, *order]:
            assert store_events(project, [call(f"Call/{number}")[index]]) == [None]
            work(router)
    work()

    rows = project.observations.select_related("content")
    assert [(o.trace_id, o.type, o.name, o.latency_ms, o.is_open) for o in rows] == [
        (TRACE, "GENERATION", "reply", 2000, None)
    ] * 6
    for row in rows:
        assert row.content.metadata == {"a": {"x": 1, "y": 2**70}, "b": "true"}
        assert row.content.details["model_parameters"] == {"n": 1}
        assert (row.cost, row.input_cost, row.output_cost) == pytest.approx((0.00015, 0.00015, 0))
    assert api.verdicts() == [(f"Call/{number}", "hi>ok") for number in range(6)]
    assert len(api.executions()) == 6


@pytest.mark.without_database
@settings(max_examples=40)
@given(
    st.lists(st.tuples(st.booleans(), st.dictionaries(st.sampled_from("abc"), st.integers())), max_size=5), st.randoms()
)
def test_the_merge_does_not_depend_on_order_repeats_or_packing(statements, chance):
    pieces = [
        Piece(Span("t", "s", attributes=said | {"nested": said}), Piece.Kind(1 + is_update), 1000 * (number + 1))
        for number, (is_update, said) in enumerate(statements)
    ]
    expected = {}
    for piece in sorted(pieces, key=lambda piece: piece.rank):
        expected |= piece.span.attributes["nested"]
    merged = Merged()
    for piece in chance.sample(pieces * 2, 2 * len(pieces)):
        merged.add(piece)
        merged = Merged.unpack(merged.pack(None), None)

    assert merged.span("t", "s").attributes == (expected | {"nested": expected} if pieces else {})


def test_an_observation_that_has_not_ended_is_stored_but_not_scored(api, project, editor, work, later):
    evaluator = api.evaluator()
    api.rule(evaluator)
    send(api, call()[0])
    later(3600)
    batch = api.batch(evaluator)
    work()

    row = project.observations.get()
    assert (row.ended_at, why(api), api.executions(), api.progress(batch)["total"]) == (None, ["NOT_ENDED"], [], 0)
    assert "It has not ended" in editor.get(f"/project/shop{row.get_absolute_url()}").text
    send(api, call()[2])
    work()
    assert api.verdicts() == [(ID, True)]


def test_an_end_waits_for_its_start_but_not_for_ever(api, work, later):
    api.rule(api.evaluator(SAW))
    send(api, event("span-update", id=ID, traceId=TRACE, output="ok", endTime=at(1)))
    work()
    assert (why(api), api.executions()) == (["PENDING"], [])

    later(601)
    work()
    assert api.verdicts() == [(ID, "None>ok")]


@pytest.mark.parametrize("ends", [True, False])
def test_a_trace_waits_for_its_open_observations(api, work, later, ends):
    api.rule(api.evaluator(), target="trace")
    send(api, call()[0], event("event-create", id="child", traceId=TRACE, parentObservationId=ID))
    for _ in range(2):
        work()
        later(120)
    assert api.executions() == []

    if ends:
        send(api, call()[2])
    for _ in range(2):
        later(120 if ends else 400)
        work()
    assert [value for _, value in api.verdicts()] == [ends]


def test_an_experiment_takes_an_item_when_it_has_ended(api, project, work):
    api.call("POST", "/api/public/v2/datasets", {"name": "set"})
    item = api.call("POST", "/api/public/dataset-items", {"datasetName": "set", "input": "hi"})["id"]
    send(api, call()[0])
    api.call("POST", "/api/public/dataset-run-items", {"runName": "run", "datasetItemId": item, "traceId": TRACE})
    work()
    assert project.experiments.get().items.get().observation is None

    send(api, call()[2])
    work()
    assert project.experiments.get().items.get().latency_ms == 2000


def test_a_piece_that_another_request_overtakes_is_merged_again(project, monkeypatch):
    create, update, end = call()
    store_events(project, [create])
    rivals, price = [update], assembling.price

    def overtake(*arguments):
        while rivals:
            store_events(project, [rivals.pop()])
        price(*arguments)

    monkeypatch.setattr(assembling, "price", overtake)
    store_events(project, [end])

    content = project.observations.get().content
    assert (content.output, content.details["model_parameters"]) == ("ok", {"n": 1})


def test_spans_without_a_trace_id_take_their_parents(project):
    family = [{"id": "c", "parentObservationId": "b"}, {"id": "b", "parentObservationId": "a"}, {"id": "a"}]
    for body in [*family, {"id": "d", "parentObservationId": "c"}]:
        store_events(project, [event("span-create", **body)])

    assert sorted(project.observations.values_list("span_id", "trace_id")) == [(one, "a") for one in "abcd"]


def test_a_file_in_a_piece_without_a_trace_is_claimed_for_the_trace_that_it_joins(api):
    image = base64.b64encode(b"\x89PNG\r\n\x1a\n" + bytes(9000)).decode()
    send(api, event("span-update", id=ID, output=f"data:image/png;base64,{image}"))
    send(api, event("span-create", id=ID, traceId=TRACE))

    assert Claim.objects.filter(trace_id=TRACE, part=ID).count() == 1


def test_an_update_joins_a_span_that_came_whole(api, project):
    sent = span(type="generation", input="hi", model="m", usage={"input": 3}, user="ann", metadata={"a": "1"})
    api.ingest(sent)
    before = api.observations()[0]
    send(api, event("span-update", id=sent["spanId"], output="ok", metadata={"b": 2}))
    api.ingest(sent)

    after = api.observations()[0]
    changed = {key: value for key, value in after.items() if value != before[key] and key != "updatedAt"}
    assert changed == {"output": "ok", "metadata": {"a": "1", "b": 2}}


def test_a_detail_is_stored_without_scoring_again(api, project):
    send(api, *call())
    send(api, event("generation-update", 5, id=ID, completionStartTime=at(1)))

    row = project.observations.get()
    assert (row.revision, row.content.details["completion_start"]) == (1, at(1))


@pytest.mark.parametrize(
    ("sent", "kept"),
    [
        ({"input": 1, "output": 2}, None),
        ({"prompt_tokens": 1, "completion_tokens": 2}, {"prompt_tokens": 1, "completion_tokens": 2}),
        ({"prompt_tokens": 1, "completion_tokens": 2, "total_tokens": 3}, None),
        ({"prompt_tokens": 1, "completion_tokens": 2, "total_tokens": 5}, {"input": 1, "output": 2, "total": 5}),
    ],
)
def test_counts_are_also_kept_as_langfuse_has_them_and_stated_costs_have_sides(project, sent, kept):
    costs = {"input": 1, "input_cached_tokens": 2, "output": 4}
    store_events(project, [event("generation-create", id=ID, usageDetails=sent, costDetails=costs)])

    row = project.observations.get()
    assert (row.content.details.get("sent_usage"), row.cost, row.input_cost, row.output_cost) == (kept, 7, 3, 4)


def test_every_type_of_event_is_taken_and_a_bad_one_costs_no_other(api, project):
    good = [event(kind, id=kind, traceId=TRACE) for kind in EVENT_TYPES if kind != "trace-create"]
    bad = {
        "are not taken here": event("dataset-run-item-create"),
        "needs an id": event("span-update"),
        "at most 800 bytes": event("span-create", id="x", traceId="😀" * 201),
        "startTime must be a time": event("span-create", id="x", startTime="noon"),
        "between the years": event("span-create", id="x", endTime="1969-01-01T00:00:00Z"),
        "level must be one of": event("span-create", id="x", level="LOUD"),
        "name must be text": event("trace-create", id="x", name=1),
        "tags must be texts": event("trace-create", id="x", tags=[1]),
        "body must be an object": event("span-create") | {"body": []},
        "of type '{}'": event("span-create") | {"type": {}},
    }
    answer = api.call("POST", INGESTION, {"batch": [*bad.values(), *good, event("sdk-log", log="x")]})

    assert len(answer["successes"]) == len(good) + 1
    assert [cause for cause, error in zip(bad, answer["errors"], strict=True) if cause not in error["message"]] == []
    stored = dict(project.observations.values_list("span_id", "type"))
    assert stored == {one["type"]: one["type"].split("-")[0].upper().replace("OBSERVATION", "SPAN") for one in good}
    assert project.observations.complete().get().type == "EVENT"


def test_the_longest_ids_fit_every_index_and_longer_ones_are_refused(api, project, work, later):
    chance = random.Random(1)
    trace, id, session = ("".join(chr(chance.randrange(0x20000, 0x2A000)) for _ in range(n)) for n in (200, 200, 500))
    for target in ("observation", "trace", "session"):
        api.rule(api.evaluator(), target=target)
    send(api, event("trace-create", id=trace, sessionId=session * 2), event("event-create", id=id, traceId=trace))
    score = {"id": session[:255], "name": id, "value": id, "dataType": "categorical", "source": "api"}
    api.call("POST", "/api/public/scores", score | {"traceId": trace, "observationId": id})
    api.call("POST", "/api/public/scores", {"name": "n", "value": 1, "sessionId": session})
    for _ in range(2):
        work()
        later(3600)

    assert project.scores.count() == 5
    too_long = score | {"traceId": session, "observationId": session}
    assert "at most 800 bytes" in api.refusal("POST", "/api/public/scores", too_long)


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 1, 0), (1, 2, 0)])
def test_trace_events_merge_and_hold_for_the_observations(api, project, work, order):
    api.rule(api.evaluator(), filter=[where("tags", "all of", ["a", "b"])])
    first = {"name": "old", "userId": "ann", "tags": ["b"], "input": {"q": 1}, "metadata": {"x": 1}, "public": True}
    second = {"name": "new", "tags": ["a"], "output": "A", "metadata": {"y": 2}, "public": False, "release": "r1"}
    batches = [[event("trace-create", 0, id=TRACE, **first)], [event("trace-create", 3, id=TRACE, **second)], call()]
    for index in order * 2:
        send(api, *batches[index])
        work()

    trace, row = fields(project), project.observations.get()
    assert (trace.name, trace.user_id, trace.tags, trace.public) == ("new", "ann", ["a", "b"], False)
    assert (trace.input, trace.output, trace.metadata, trace.timestamp) == ('{"q":1}', "A", {"x": 1, "y": 2}, START)
    assert (row.span_id, row.trace_name, row.user_id, row.release, row.is_stand_in) == (ID, "new", "ann", "r1", None)
    assert api.verdicts() == [(ID, True)]


def test_a_rule_on_traces_sees_what_trace_events_said(api, project, work, later):
    api.rule(api.evaluator(SAW), target="trace")
    api.rule(api.evaluator())
    send(api, event("trace-create", id="bare", name="alone", sessionId="s", input="Q", output="A"))
    send(api, event("trace-create", id=TRACE, input="asked"), *call())
    for _ in range(3):
        work()
        later(120)
        send(api, event("trace-create", 5, id=TRACE, output="answered"))
    work()

    assert api.verdicts() == [(TRACE, "asked>answered"), (ID, True), ("bare", "Q>A")]
    assert (fields(project, "bare").name, project.observations.stand_ins().get().session_id) == ("alone", "s")


def test_any_span_may_speak_for_its_trace(api, project, django_assert_num_queries):
    root = span("root", input="own", output="same", metadata={"a": 1}, attributes={"langfuse.trace.output": "same"})
    said = {"langfuse.trace.input": "Q", "langfuse.trace.public": "true", "langfuse.trace.metadata.b": "x"}
    plain, former = span("plain", input="hi"), span("former", input="own")
    api.ingest(span(parent=root, input="inner", trace_name="named", user="ann", tags=["t"], attributes=said))
    api.ingest(root, plain, former)
    Content.objects.filter(observation__name="former").update(details={"attributes": said})

    with django_assert_num_queries(4):
        found = trace_fields(project.pk, [one["traceId"] for one in (root, plain, former)] + ["missing"])
    assert {t.name: (t.input, t.output, t.public, t.user_id, t.tags, t.metadata) for t in found.values()} == {
        "named": ("Q", "same", True, "ann", ["t"], {"a": 1, "b": "x"}),
        "plain": ("hi", None, False, "", [], {}),
        "former": ("Q", None, True, "", [], {}),
    }
    assert "same" not in str(Trace.objects.get().content)


def test_imported_spans_trigger_no_rule(api, project, work, later):
    evaluator = api.evaluator()
    for target in ("observation", "trace"):
        api.rule(evaluator, target=target)
    whole = Span(TRACE, ID, start_ns=10**18, end_ns=10**18, attributes={"langfuse.observation.output": "ok"})
    trace = Span(TRACE, "", attributes={"langfuse.user.id": "ann"})
    assembling.store_pieces(project, [Piece(whole, Piece.Kind.WHOLE), Piece(trace, Piece.Kind.TRACE)], imported=True)
    for _ in range(2):
        work()
        later(3600)
    assert (api.executions(), why(api), Assembly.objects.count()) == ([], ["IMPORTED"] * 2, 0)

    api.batch(evaluator)
    work()
    assert api.verdicts() == [(ID, True)]


@pytest.mark.parametrize("size", [2000, 700_000])
def test_pieces_do_not_repeat_the_content(api, size):
    chance = random.Random(1)
    texts = [chance.randbytes(size).hex() for _ in range(3)]
    send(api, event("span-create", id=ID, traceId=TRACE, input={"q": texts[0]}, metadata={"m": texts[1]}))
    send(api, event("span-update", id=ID, output=texts[2], endTime=at(1)))

    assert len(Assembly.objects.get().packed) < 500 + size / 100
    assert json.loads(Content.objects.get().input) == {"q": texts[0]}


def test_pieces_go_with_their_trace_or_after_a_week_without_one(api, project, later):
    send(api, *call(), event("trace-create", id=TRACE), event("span-update", id="stray", output="x"))
    later(8 * 86400)
    send(api, event("span-update", id="recent", output="x"))
    forget_unclaimed_pieces(project)
    assert set(Assembly.objects.values_list("span_id", flat=True)) == {ID, "recent"}

    delete_traces(project, project.observations.all())
    assert (Assembly.objects.get().span_id, Trace.objects.count()) == ("recent", 0)
