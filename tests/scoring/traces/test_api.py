"""Reading traces, observations and sessions through Langfuse's API."""

import json
import random
from datetime import UTC, datetime
from urllib.parse import quote

import pytest
from django.test import Client

from evalhub.projects.services import create_project
from evalhub.traces import groups
from tests.support.api import TRACES as OTLP
from tests.support.spans import export, span, where

TRACES, SESSIONS = "/api/public/traces", "/api/public/sessions"
V1, V2 = "/api/public/observations", "/api/public/v2/observations"
START = 1_767_225_600
A, B, C = (letter * 32 for letter in "abc")


def at(seconds):
    return datetime.fromtimestamp(START + seconds, UTC).isoformat()


def ids(api, path, *conditions, **params):
    params |= {"filter": json.dumps(conditions)} if conditions else {}
    page = api.call("GET", path, **params)
    assert page["meta"].get("totalItems", len(page["data"])) == len(page["data"])
    return [row["id"] for row in page["data"]]


def send_events(api, *events):
    batch = [{"id": f"e{n}", "type": kind, "timestamp": at(n), "body": body} for n, (kind, body) in enumerate(events)]
    assert api.call("POST", "/api/public/ingestion", {"batch": batch})["errors"] == []


@pytest.fixture
def shop(api, api_of):
    """Trace A has a root and two children, B is a lone root, and the root of C never comes."""
    root = span("chat", trace=A, id="1" * 16, start=START, seconds=4, input={"q": "Grüße"}, output="42", tags=["z"],
                version="v1", metadata={"plan": "pro"}, attributes={"langfuse.trace.public": "true"})  # fmt: skip
    first_token = {"completion_start_time": json.dumps(at(1.5)), "prompt.name": "greet", "prompt.version": 1}
    call = span("call", parent=root, id="2" * 16, start=START + 1, seconds=2, type="generation", model="m", user="ann",
                usage={"input": 10, "output": 30}, cost={"input": 0.25, "output": 0.5}, session="s/1", tags=["a"],
                version="v2", output="The needle, at last", **first_token)  # fmt: skip
    tool = span("tool", parent=root, id="3" * 16, start=START + 2, seconds=3, level="ERROR", output="needles",
                completion_start_time='"2026-02-30T00:00:00Z"')  # fmt: skip
    lone = span("x", trace=B, id="4" * 16, start=START + 10, trace_name="Zed", user="bob", session="s2", version="v2",
                environment="staging", metadata={"plan": "free"})  # fmt: skip
    orphan = span("orphan", trace=C, id="5" * 16, parent="9" * 16, start=START + 20, session="s/1", level="DEBUG")
    api.ingest(root, call, tool, lone, orphan)
    api_of(create_project("Other", None)).ingest(span("chat", trace=B, start=START - 9, user="ann", session="s2"))
    scores = [
        {"id": "s1", "traceId": A, "name": "quality", "value": 0.2},
        {"id": "s2", "traceId": A, "observationId": "2" * 16, "name": "quality", "value": 0.8},
        {"id": "s3", "traceId": B, "name": "tone", "value": "warm"},
        {"id": "s4", "traceId": B, "name": "safe", "value": 1, "dataType": "BOOLEAN"},
    ]
    api.call("POST", "/api/public/scores", scores)


def test_a_trace_has_its_fields_its_totals_its_observations_and_its_scores(api, shop):
    api.call("POST", "/api/public/v2/prompts", {"name": "greet", "prompt": "Hi"})

    trace = api.call("GET", f"{TRACES}/{A.upper()}")

    expected = {
        "name": "chat",
        "userId": "ann",
        "sessionId": "s/1",
        "version": "v1",
        "tags": ["a", "z"],
        "public": True,
    }
    expected |= {"input": {"q": "Grüße"}, "output": 42, "metadata": {"plan": "pro"}, "latency": 5, "totalCost": 0.75}
    assert {key: trace[key] for key in expected} == expected
    assert [(one["id"], one["observationId"]) for one in trace["scores"]] == [("s1", None), ("s2", "2" * 16)]
    assert [one["name"] for one in trace["observations"]] == ["chat", "call", "tool"]
    call = trace["observations"][1]
    assert call == api.call("GET", f"{V1}/{call['id']}") == api.call("GET", V1, name="call")["data"][0]
    assert call["usage"] == {"input": 10, "output": 30, "total": 40, "unit": "TOKENS"}
    assert (call["calculatedInputCost"], call["timeToFirstToken"], call["promptVersion"]) == (0.25, 0.5, 1)
    assert call["promptId"]
    listed = api.call("GET", TRACES, name="chat")["data"]
    assert listed == [trace | {"observations": ["1" * 16, "2" * 16, "3" * 16], "scores": ["s1", "s2"]}]
    core = {"input": None, "output": None, "observations": [], "scores": [], "latency": -1, "totalCost": -1}
    assert api.call("GET", f"{TRACES}/{A}", fields="core").items() >= core.items()
    assert [row["public"] for row in api.observations()] == [False, False, True, True, True]
    assert Client().get(trace["htmlPath"], headers={"Accept": "text/html"}).url.startswith("/login/")
    assert "no trace" in api.refusal("GET", f"{TRACES}/none", status=404)


def test_each_parameter_and_column_of_traces_narrows_the_list(api, shop):
    by_parameters = [
        ({}, [C, B, A]),
        *(({"name": name}, found) for name, found in {"chat": [A], "Zed": [B], "x": [], "": [C], "call": []}.items()),
        ({"userId": "ann"}, [A]), ({"userId": ""}, [C]), ({"sessionId": "s/1"}, [C, A]), ({"version": "v2"}, [B]),
        ({"release": "r"}, []), ({"tags": ["a", "z"]}, [A]), ({"tags": ["a", "b"]}, []),
        ({"environment": ["staging", "other"]}, [B]), ({"fromTimestamp": at(1)}, [C, B]), ({"toTimestamp": at(10)}, [A]),
        ({"orderBy": "timestamp.asc"}, [A, B, C]), ({"orderBy": "name.asc"}, [C, B, A]), ({"orderBy": "id.ASC"}, [A, B, C]),
        ({"orderBy": "userId.desc"}, [B, A, C]), ({"orderBy": "public.desc"}, [A, C, B]),
    ]  # fmt: skip
    by_conditions = [
        (where("id", "any of", [A, C]), [C, A]), (where("timestamp", ">", at(10), type="datetime"), [C]),
        (where("userId", "does not contain", "an"), [C, B]), (where("userId", "is not null", type="null"), [B, A]),
        (where("name", "none of", ["chat"]), [C, B]), (where("tags", "none of", ["a"]), [C, B]),
        (where("bookmarked", "=", True), []), (where("bookmarked", "<>", True), [C, B, A]), (where("public", "=", True), [A]),
        (where("metadata", "=", "pro", key="plan"), [A]), (where("metadata", "is not set", key="plan"), [C]),
        (where("metadata", "none of", ["pro"], key="plan", type="categoryOptions"), [B]),
        (where("latency", "=", 5), [A]), (where("tokens", "<", 40), [C, B]), (where("outputTokens", "=", 30), [A]),
        (where("inputCost", "=", 0.25), [A]), (where("totalCost", ">", 0.7), [A]), (where("errorCount", "=", 1), [A]),
        (where("defaultCount", "=", 2), [A]), (where("level", "=", "DEFAULT"), [B]), (where("level", "any of", ["DEBUG"]), [C]),
        (where("scores_avg", "=", 0.5, key="quality"), [A]), (where("scores", ">", 0.6), [B]),
        (where("score_categories", "any of", ["warm"], key="tone", type="categoryOptions"), [B]),
        (where("score_booleans", "<>", True, key="safe"), [C, A]),
    ]  # fmt: skip

    assert [(given, ids(api, TRACES, **given)) for given, _ in by_parameters] == by_parameters
    assert [(given, ids(api, TRACES, given)) for given, _ in by_conditions] == by_conditions
    assert ids(api, TRACES, where("userId", "=", "bob"), userId="ann") == [B]
    assert ids(api, TRACES, where("userId", "=", "bob"), sessionId="s/1") == []
    assert ids(api, TRACES, where("timestamp", "<", at(5), type="datetime"), fromTimestamp=at(15)) == [A]
    assert "timestamp.asc" in api.refusal("GET", TRACES, orderBy="cost.asc")
    assert "no column “input”" in api.refusal("GET", TRACES, filter=json.dumps([where("input", "=", "")]))
    assert "fields" in api.refusal("GET", TRACES, fields="everything")


@pytest.mark.parametrize("path", [V1, V2])
def test_each_parameter_and_column_of_observations_narrows_the_list(api, shop, path):
    def found(*conditions, **params):
        return "".join(id[0] for id in ids(api, path, *conditions, **params))

    by_conditions = [
        (where("tokens", "=", 40), "2"), (where("timeToFirstToken", "=", 0.5), "2"), (where("tokensPerSecond", "=", 15), "2"),
        (where("inputCost", "=", 0.25), "2"), (where("outputCost", ">", 0.25), "2"), (where("promptVersion", "=", 1), "2"),
        (where("traceEnvironment", "=", "staging"), "4"), (where("promptVersion", "is null", type="null"), "5431"),
        (where("output", "matches", "NEEDLE"), "2"), (where("input", "matches", "grüße"), "1"),
        (where("metadata", "matches", "pro", key="plan"), "1"), (where("metadata", "matches", "Pro", key="plan"), ""),
    ]  # fmt: skip

    assert [(given, found(given)) for given, _ in by_conditions] == by_conditions
    assert (found(), found(parentObservationId=""), found(parentObservationId="1" * 16)) == ("54321", "41", "32")
    assert (found(type="generation"), found(level="error"), found(userId="bob"), found(traceId=C)) == tuple("2345")
    assert (found(where("name", "=", "tool"), name="call"), found(where("name", "=", "tool"), version="v2")) == (
        "3",
        "",
    )
    assert found(where("startTime", "<", at(1), type="datetime"), fromStartTime=at(5), toStartTime=at(15)) == "1"


def test_a_session_has_its_traces_in_order(api, editor, shop):
    session = api.call("GET", f"{SESSIONS}/s%2F1")

    assert (session["createdAt"], [trace["id"] for trace in session["traces"]]) == ("2026-01-01T00:00:01Z", [A, C])
    assert session["traces"][0]["input"] == {"q": "Grüße"}
    assert (ids(api, SESSIONS), ids(api, SESSIONS, environment="default")) == (["s2", "s/1"], ["s/1"])
    assert (ids(api, SESSIONS, fromTimestamp=at(2)), ids(api, SESSIONS, toTimestamp=at(10))) == (["s2"], ["s/1"])
    assert [row.session_id for row in editor.get("/project/shop/sessions/").context["rows"]] == ["s/1", "s2"]
    assert editor.get("/project/shop/sessions/s%2F1", follow=True).context["trace_ids"] == [A, C]
    assert "no session" in api.refusal("GET", f"{SESSIONS}/s3", status=404)


@pytest.mark.parametrize("predated", [0, 5])
def test_pages_agree_however_they_are_found(api, monkeypatch, predated):
    chance = random.Random(1)
    sent = [(f"{chance.randrange(1, 25):032x}", chance.randrange(20)) for _ in range(60)]
    api.ingest(*(span(trace=trace, start=START + second, session=trace) for trace, second in sent))
    stated = [(trace, max(second - chance.randrange(9), 0)) for trace, second in sent[:predated]]
    send_events(api, *(("trace-create", {"id": trace, "timestamp": at(second)}) for trace, second in stated))
    sent += stated
    began = sorted({(min(s for t, s in sent if t == trace), trace) for trace, _ in sent}, reverse=True)

    for leading, few, since in [(3000, 0, 0), (8, 0, 2), (8, 100, 2), (8, 0, 0)]:
        monkeypatch.setattr(groups, "_LEADING", leading)
        monkeypatch.setattr(groups, "_FEW_OBSERVATIONS", few)
        expected, period = (
            [id for second, id in began if second >= since],
            {"fromTimestamp": at(since)} if since else {},
        )
        for path, params in [(TRACES, {"fields": "core"}), (SESSIONS, {}), (SESSIONS, {"environment": "default"})][
            : 1 if predated else 3
        ]:
            pages = [api.call("GET", path, limit=7, page=page, **params, **period) for page in range(1, 6)]
            assert [row["id"] for page in pages for row in page["data"]] == expected
            assert {page["meta"]["totalItems"] for page in pages} == {len(expected)}


def test_what_has_not_ended_has_no_end_and_a_bare_trace_no_observation(api, editor):
    whole = {"id": "t", "input": "asked", "metadata": {"n": 1}, "version": "v9", "name": "Named"}
    send_events(api, ("trace-create", {"id": "bare"}), ("trace-create", whole),
                ("span-create", {"id": "a/b", "traceId": "t", "name": "open", "startTime": at(3)}))  # fmt: skip

    assert api.call("GET", f"{TRACES}/bare")["observations"] == []
    assert (set(ids(api, TRACES)), ids(api, V1), ids(api, V2)) == ({"bare", "t"}, ["a/b"], ["a/b"])
    assert api.call("GET", f"{V1}/a%2Fb").items() >= {"endTime": None, "latency": None}.items()
    assert ids(api, V2, where("latency", "<", 9)) == ids(api, V2, where("endTime", "<", at(9), type="datetime")) == []
    assert ids(api, TRACES, where("metadata", "=", 1, key="n"), version="v9", name="Named") == ["t"]
    page = editor.get("/project/shop/traces/t").text
    assert all(words in page for words in ("not ended", "Input of the trace", "asked", "Metadata of the trace"))


def test_a_trace_with_any_id_opens_at_its_address(api, editor):
    odd = ["observation", "observation/", "..", "a/b c?#%41", "~x", "会话", "Aa-1"]
    send_events(api, *(("trace-create", {"id": id}) for id in odd))

    for trace in api.call("GET", TRACES)["data"]:
        assert editor.get(trace["htmlPath"]).context["chosen"].trace_id == trace["id"]
    assert api.call("GET", f"{TRACES}/{quote(odd[3], safe='')}")["id"] == odd[3]
    assert editor.get(f"/project/shop/traces/{quote(odd[3])}").context["chosen"].trace_id == odd[3]


def test_only_version_1_has_null_for_an_empty_input_or_output(api):
    api.ingest(span(trace=A, input="", output=""))

    trace, [exported] = api.call("GET", f"{TRACES}/{A}"), api.observations()

    assert [(one["input"], one["output"]) for one in (trace, *trace["observations"])] == [(None, None)] * 2
    assert (exported["input"], exported["output"]) == ("", "")


def test_version_1_gives_back_the_usage_that_was_sent(api):
    api.ingest(span(type="generation", usage={"prompt_tokens": 100, "completion_tokens": 200, "total_tokens": 500}))

    assert api.call("GET", V1)["data"][0]["usage"] == {"input": 100, "output": 200, "total": 500, "unit": "TOKENS"}


@pytest.mark.parametrize(
    "sent",
    [
        {"input": 5, "output": 2, "total": 10},
        {"input": 5, "output": 2, "output_reasoning_tokens": 3, "total": 10},
        {"input": 5, "output": 2, "images": 4, "total": 7},
    ],
)
def test_version_2_has_no_count_that_was_only_inferred(api, sent):
    api.ingest(span(type="generation", usage=sent))

    assert api.observations()[0]["usageDetails"] == sent


def test_a_root_has_the_name_of_its_trace(api):
    plain, named_below = span("plain"), span("root")
    api.ingest(plain, span("child", parent=plain), named_below, span("deep", parent=named_below, trace_name="Chat"))

    names = {row["name"]: row["traceName"] for row in api.observations()}
    assert names == {"plain": "plain", "child": None, "root": "Chat", "deep": "Chat"}


def test_only_version_1_reads_the_metadata_of_older_sdks_as_json(api):
    body = export(span(**{"metadata.count": "7", "metadata.version": "1.10"}))
    body["resourceSpans"][0]["scopeSpans"][0]["scope"] = {"name": "langfuse-sdk", "version": "4.1.0"}
    api.call("POST", OTLP, body)

    assert api.call("GET", V1)["data"][0]["metadata"] == {"count": 7, "version": "1.10"}
    assert api.observations(expandMetadata="count")[0]["metadata"] == {"count": "7", "version": "1.10"}
