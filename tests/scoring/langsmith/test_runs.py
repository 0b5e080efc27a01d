import gzip
import json
import re
from itertools import permutations
from uuid import UUID, uuid4

import pytest
import zstandard
from django.core.exceptions import ValidationError
from hypothesis import given, settings
from hypothesis import strategies as st
from langsmith.utils import LangSmithError

from evalhub.masking.services import masking_of, save_masking
from scoring.langsmith.filter_language import Call, parse
from scoring.langsmith.run_filters import run_filter
from tests.scoring.langsmith.conftest import START, run, send
from tests.support.spans import export, span

SEES = """import json
def perform_eval(run):
    seen = {key: run[key] for key in ("inputs", "outputs", "run_type", "error", "extra", "events", "total_tokens")}
    return {"key": "seen", "score": 1, "comment": json.dumps(seen)}
"""
USAGE = {"input_tokens": 30, "output_tokens": 12, "total_tokens": 42}


def multipart(*parts):
    head = '--edge\r\nContent-Disposition: form-data; name="{}"\r\nContent-Type: application/json\r\n\r\n'
    return "".join(f"{head.format(name)}{json.dumps(value)}\r\n" for name, value in parts).encode() + b"--edge--\r\n"


def post_parts(http, body, encoding="identity"):
    kind, headers = "multipart/form-data; boundary=edge", {"Content-Encoding": encoding}
    return http.generic("POST", "/api/langsmith/runs/multipart", body, kind, headers=headers)


def test_a_run_is_scored_once_it_has_ended_in_whatever_order_and_however_often_its_parts_come(api, http, work):
    api.rule(api.evaluator(SEES))
    metadata = {"plan": "pro", "n": "1", "usage_metadata": USAGE}
    for order in sorted(set(permutations(["post", "post", "patch", "patch"]))):
        whole = run(run_type="llm", extra={"metadata": metadata})
        post = whole | {"end_time": None, "outputs": None, "extra": {"metadata": {"plan": "free"}}}
        patch = whole | {"inputs": None, "events": [{"name": "retry", "time": START.isoformat(), "kwargs": {"n": 1}}]}
        for count, kind in enumerate(order, 1):
            send(http, **{kind: [post if kind == "post" else patch]})
            work()
            assert len(api.scores(traceId=whole["id"])) == (len(set(order[:count])) == 2), order

    assert len(api.executions()) == 6
    [seen] = {score["comment"] for score in api.scores()}
    assert json.loads(seen) == {
        "inputs": {"question": "Why?"},
        "outputs": {"answer": "Because."},
        "run_type": "llm",
        "error": None,
        "extra": {"metadata": metadata},
        "events": [{"name": "retry", "time": START.isoformat(), "kwargs": {"n": 1}}],
        "total_tokens": 42,
    }


def test_single_runs_need_no_trace_id_and_read_back_as_a_tree(smith):
    root, child, leaf = uuid4(), uuid4(), uuid4()
    smith.create_run("root", {"q": "größe \0 2**70", "n": 2**62}, "chain", id=root, tags=["a"])
    smith.create_run("child", {}, "parser", id=child, parent_run_id=root)
    smith.create_run("leaf", {}, "llm", id=leaf, parent_run_id=child, extra={"metadata": {"ls_model_name": "gpt-4o"}})
    assert (smith.read_run(root).status, smith.read_run(root).end_time) == ("pending", None)

    smith.update_run(leaf, outputs={"usage_metadata": USAGE})
    smith.update_run(child, error="It broke.")
    smith.update_run(root, outputs={"a": 1})

    found = smith.read_run(root, load_child_runs=True)
    assert (found.inputs, found.outputs, found.tags) == ({"q": "größe \ufffd 2**70", "n": 2**62}, {"a": 1}, ["a"])
    assert (found.status, found.total_tokens, float(found.total_cost)) == ("success", 42, pytest.approx(0.000195))
    [middle] = found.child_runs
    assert (middle.run_type, middle.status, middle.error) == ("parser", "error", "It broke.")
    assert [(one.id, one.parent_run_ids, one.trace_id) for one in middle.child_runs] == [(leaf, [root, child], root)]
    assert found.session_id == smith.read_project(project_name="default").id


@pytest.mark.without_database
@pytest.mark.parametrize("encoding, pack", [("zstd", zstandard.compress), ("gzip", gzip.compress)])
def test_compressed_parts_are_read_within_the_limit_and_a_bad_one_costs_no_other(
    http, project, settings, encoding, pack
):
    good, bad, id = run(), run(start_time="soon"), str(uuid4())
    body = multipart(
        (f"feedback.{id}", {"run_id": good["id"], "trace_id": good["id"], "key": "thumbs", "score": 1}),
        (f"post.{good['id']}.inputs", good.pop("inputs")),
        (f"post.{good['id']}", good),
        (f"post.{bad['id']}", bad),
    )
    settings.DATA_UPLOAD_MAX_MEMORY_SIZE = 2**20
    assert post_parts(http, pack(body + b" " * 2**21), encoding).status_code == 413
    assert f"not valid {encoding}" in post_parts(http, body, encoding).text
    assert "cut off" in post_parts(http, pack(body[:-12]), encoding).text
    assert not project.observations.exists()

    answer = post_parts(http, pack(body), encoding)

    assert answer.status_code == 400 and bad["id"] in answer.text and "start_time" in answer.text
    assert project.observations.get().content.input == '{"question":"Why?"}'
    assert list(project.scores.values_list("sent_id", "span_id", "environment")) == [(id, good["id"], "shop")]


def test_list_runs_takes_its_arguments_and_the_filter_language(smith, http):
    slow = run("slow", seconds=9, tags=["vip"], extra={"metadata": {"plan": "pro", "thread_id": "t1", "n": 5}})
    call = run("call", slow, at=1, run_type="llm", outputs={"text": "Größe", "usage_metadata": USAGE})
    broken = run("broken", at=2, error="Timeout", extra={"metadata": {"plan": "free", "tier": "pro"}})
    send(http, [slow, call, broken, run("prompt", broken, at=3, run_type="prompt", end_time=None)])
    send(http, [run("elsewhere", session_name="Shop")])
    smith.create_feedback(slow["id"], "good", score=0.2)
    smith.create_feedback(broken["id"], "good", score=0.9)
    smith.create_feedback(broken["id"], "tone", value="rude")

    def names(**arguments):
        return " ".join(one.name for one in smith.list_runs(project_name="shop", order="asc", **arguments))

    for arguments, expected in [
        ({}, "slow call broken prompt"),
        ({"is_root": True}, "slow broken"),
        ({"is_root": False, "limit": 1}, "call"),
        ({"run_type": "chain"}, "slow broken"),
        ({"run_type": "prompt"}, "prompt"),
        ({"error": True}, "broken"),
        ({"trace_id": slow["id"], "error": False}, "slow call"),
        ({"parent_run_id": slow["id"]}, "call"),
        ({"run_ids": [call["id"], broken["id"]], "select": ["name"]}, "call broken"),
        ({"start_time": START.replace(second=2)}, "broken prompt"),
        ({"query": "GRÖße"}, "call"),
        ({"trace_filter": 'eq(name, "slow")', "is_root": False}, "call"),
        ({"tree_filter": 'eq(run_type, "llm")', "is_root": True}, "slow"),
    ]:
        assert names(**arguments) == expected, arguments
    for text, expected in {
        'gt(latency, "5s")': "slow",
        "gt(total_tokens, 40)": "slow call",
        'or(eq(name, "call"), eq(status, "error"))': "call broken",
        'eq(status, "pending")': "prompt",
        "neq(error, null)": "broken",
        'like(error, "%out")': "broken",
        'in(run_type, ["llm", "prompt"])': "call prompt",
        f'in(id, ["{call["id"]}"])': "call",
        'and(has(tags, "vip"), eq(is_root, true))': "slow",
        """has(metadata, '{"plan": "pro", "n": 5}')""": "slow",
        'and(eq(metadata_key, "plan"), eq(metadata_value, "pro"))': "slow",
        'and(in(metadata_key, ["plan", "tier"]), eq(metadata_value, "pro"))': "slow broken",
        'and(eq(metadata_key, "plan"), neq(metadata_value, "pro"))': "broken",
        'and(eq(feedback_key, "good"), lt(feedback_score, 0.5))': "slow",
        'and(eq(feedback_key, "tone"), eq(feedback_value, "rude"))': "broken",
        'eq(thread_id, "t1")': "slow call",
        'not(gte(start_time, "2026-03-01T12:00:01Z"))': "slow",
        'search("größe")': "call",
    }.items():
        assert names(filter=text) == expected, text
    for arguments, reason in [
        ({"filter": "eq(colour, 1)"}, "has no field “colour”"),
        ({"filter": "eq(name, "}, "ends too early"),
        ({"filter": 'eq(metadata_value, "pro")'}, "needs a condition on metadata_key"),
        ({"colour": "red"}, "does not support `colour`"),
        ({"select": ["colour"]}, "no field “colour”"),
    ]:
        with pytest.raises(LangSmithError, match=reason):
            names(**arguments)
    stats = smith.read_project(project_name="shop", include_stats=True)
    assert (stats.run_count, stats.error_rate, stats.total_tokens, stats.latency_p99.seconds) == (2, 0.5, 42, 9)
    assert stats.feedback_stats["good"] == {"n": 2, "avg": pytest.approx(0.55), "values": {}}
    assert smith.get_run_stats(project_names=["shop"], run_type="llm")["run_count"] == 1


def test_pages_of_runs_hold_each_once_although_their_times_are_equal(smith, http):
    send(http, runs := [run() for _ in range(205)])

    assert sorted(str(one.id) for one in smith.list_runs(project_name="shop")) == sorted(one["id"] for one in runs)


@pytest.mark.without_database
def test_the_second_version_pages_through_a_window_and_gives_only_the_selected_fields(smith, http):
    root = run("root")
    send(http, [root, run("call", root, at=1, run_type="llm", outputs={"usage_metadata": USAGE}), run("late", at=2)])
    home = str(smith.read_project(project_name="shop").id)
    window = {"min_start_time": START, "max_start_time": START.replace(second=2), "selects": ["NAME", "TOTAL_TOKENS"]}

    def page(**body):
        return http.post("/api/langsmith/api/v2/runs/query", {"project_ids": [home]} | body, "application/json").json()

    first = page(**window, page_size=1)
    second = page(**window, cursor=first["next_cursor"], include_subtree_usage=True)
    assert [one["name"] for one in first["items"]] == ["call"]
    assert second == {"items": [{"id": root["id"], "name": "root", "total_tokens": 42}], "next_cursor": None}
    assert page()["items"] == []
    assert "write the conditions as calls" in page(filter="run_type:llm")["message"]
    address = http.get(f"/api/langsmith/api/v2/runs/{root['id']}/url", {"project_id": home}).json()["url"]
    assert address.endswith(smith.read_run(root["id"]).app_path)


def test_each_project_is_an_environment_of_its_own_and_takes_only_its_own_runs_along(smith, http, api, project):
    send(http, [run(name, session_name=name) for name in ("My App", "my-app", "商店", "default")])
    api.ingest(span(name="from Langfuse"))
    environments = dict(project.observations.values_list("name", "environment"))
    assert environments["My App"] == "my-app" and len(set(environments.values())) == 4
    assert {one.name for one in smith.list_runs(project_name="default")} == {"default", "from Langfuse"}

    smith.delete_project(project_name="default")

    assert set(project.observations.values_list("name", flat=True)) == environments.keys() - {"default"}
    assert {one.name for one in smith.list_projects(name_contains="APP")} == {"My App", "my-app"}


def test_spans_of_opentelemetry_join_the_project_of_the_header_and_take_feedback(smith, http, project):
    sent = export(one := span(name="otel"))
    http.post("/api/langsmith/otel/v1/traces", sent, "application/json", headers={"Langsmith-Project": "Voice"})

    [found] = smith.list_runs(project_name="Voice")
    smith.create_feedback(found.id, "thumbs", score=1)

    assert (found.id, smith.read_run(found.id).name) == (UUID(one["spanId"].zfill(32)), "otel")
    assert list(project.scores.values_list("span_id", "environment")) == [(one["spanId"], "voice")]


@pytest.mark.without_database
def test_a_field_of_any_wrong_value_is_refused_or_reads_back(smith, http):
    values = [7, -1e300, "x", "0001-01-01T00:00:00+14:00", "1900-01-01", "9999-12-31", [[]], [{"time": "1900-01-01"}]]
    values += [{"metadata": 1, "invocation_params": 1}, {"usage_metadata": {"input_tokens": "x", "total_cost": {}}}]
    fields = [*run().keys() - {"id", "session_name"}, "error", "events", "extra", "tags", "serialized", "session_id"]

    message = send(http, [run(**{"run_type": "llm", field: one}) for field in fields for one in values], status=400)

    refused = int(re.search(r"(\d+) entries were refused", message)[1])
    assert len(list(smith.list_runs(project_name="shop"))) == len(fields) * len(values) - refused


@pytest.mark.without_database
def test_all_that_the_sdk_sends_is_masked(smith, http, project):
    masking, address = masking_of(project), "ada@example.org"
    masking.kinds = ["email"]
    save_masking(masking)
    told, dataset = {"to": address}, smith.create_dataset("quiz")

    smith.create_example(told, dataset_id=dataset.id, metadata=told)
    smith.create_project("tried", description=address, metadata=told, reference_dataset_id=dataset.id)
    extra = {"metadata": {"thread_id": address}, "runtime": told, "invocation_params": told}
    send(http, [one := run(inputs=told, error=address, extra=extra, events=[told], serialized=told, tags=[address])])
    id = smith.create_feedback(one["id"], "k", score=1, value=address, correction=told, source_info=told).id
    smith.update_feedback(id, comment=address)

    read = [smith.read_run(one["id"]), smith.read_feedback(id), *smith.list_examples(dataset.id)]
    for text in [str(dict(each)) for each in (*read, smith.read_project(project_name="tried"))]:
        assert "masked-email" in text and address not in text


_WORDS = [
    "and(",
    "or(",
    "not(",
    "eq(",
    "in(",
    "gt(",
    "has(",
    "like(",
    ")",
    ")",
    ",",
    ",",
    "[",
    "]",
    "name",
    "latency",
    "id",
    "tags",
    "metadata",
    "metadata_key",
    "feedback_key",
    "feedback_score",
    "start_time",
    "status",
    '"x"',
    "'{\"a\":1}'",
    "1",
    "1e999",
    "null",
    "true",
    '"',
    "\\",
]


@pytest.mark.without_database
@settings(max_examples=150)
@given(st.lists(st.sampled_from(_WORDS), max_size=8), st.text(st.characters(codec="utf-8", min_codepoint=1)))
def test_a_filter_is_compiled_or_refused_and_any_text_survives_in_it(words, text):
    assert parse(f"eq(name, {json.dumps(text)})") == Call("eq", ["name", text])
    for given_filter in (" ".join(words), f"{''.join(words[:2])}, {''.join(words[2:3])})"):
        try:
            assert run_filter(0, given_filter)
        except ValidationError as error:
            assert error.messages[0].endswith(".")


def test_runs_are_found_by_a_key_of_their_inputs_or_outputs(smith, http, api):
    api.ingest(span(input='{"broken'))
    odd = run("odd", inputs='{"broken', outputs=None)
    send(http, [run("где", inputs={"q": "Где?"}, outputs={"n": 3}), run("deep", inputs={"a": {"q": "Где?"}}), odd])

    for filter, names in {
        'and(eq(input_key, "q"), eq(input_value, "Где?"))': ["где"],
        'and(eq(input_key, "q"), neq(input_value, "Где?"))': [],
        'and(eq(output_key, "n"), eq(output_value, 3))': ["где"],
        'neq(output_key, "n")': ["deep", "odd"],
    }.items():
        assert sorted(one.name for one in smith.list_runs(project_name="shop", filter=filter)) == names, filter
    for path in (f"runs/{uuid4()}", "runs/group"):
        assert "Langfuse" not in http.get(f"/api/langsmith/{path}").text
