"""Imports from a second evalhub, through either API."""

import re
import subprocess
import time
import uuid

import httpx
import pytest
from django.urls import reverse

from evalhub.projects.services import create_project
from tests.support.api import EVALUATORS, IS_OK, RULES, eventually
from tests.support.experiments import ITEMS, MATCHES, make_dataset, send_run
from tests.support.listener import Answer
from tests.support.media import asking_about, download, png, upload, uri
from tests.support.pages import signed_in
from tests.support.spans import span, where

PROMPTS, SMITH = "/api/public/v2/prompts", "/api/langsmith"
IMAGE, INLINE = png(), png(5000)


def fill(api, work):
    dataset = make_dataset(api, 3, api.evaluator(MATCHES, name="right"))
    send_run(api, dataset, "first", "110", "111")
    api.call("PUT", "/api/v1/modules/words", {"language": "PYTHON", "sourceCode": "GOOD = 'ok'\n"})
    check, judge = api.evaluator(f"import lib.words\n{IS_OK}", name="ok"), api.judge()
    gated = [{"evaluatorId": check}, {"evaluatorId": judge, "gate": {"evaluatorId": check}}]
    api.rule(evaluatorAssignments=gated, enabled=False, name="gated", filter=[where("datasetId", "any of", [dataset])])
    api.rule(check, filter=[where("name", "any of", ["turn"])])
    asked = {"id": 90071992547409931, "text": "こんにちは", "file": upload(api, IMAGE)}
    root = span("turn", input=asked, output="ok", session="s1", tags=["a"], metadata={"long": "x" * 300})
    costs = {"usage_details": {"input": 5, "output": 7}, "cost_details": {"input": 0.25, "total": 0.75}}
    api.ingest(root, span(parent=root, type="generation", input=asking_about(uri(INLINE)), **costs))
    api.ingest(*(span("old", trace=f"{n // 10 + 1:032x}", start=time.time() - 86_400 * 400 - n) for n in range(520)))
    config = api.call("POST", "/api/public/score-configs", {"name": "nice", "dataType": "BOOLEAN"})["id"]
    score = {"name": "nice", "value": 1, "configId": config, "traceId": root["traceId"], "source": "ANNOTATION"}
    api.call("POST", "/api/public/scores", score | {"timestamp": "2024-01-02T03:04:05Z", "comment": "yes"})
    api.call("POST", "/api/public/scores", {"name": "mood", "value": "calm", "sessionId": "s1"})
    api.call("POST", "/api/public/scores", {"name": "all", "value": 0.5, "datasetRunId": "first"})
    api.call("PATCH", f"/api/public/score-configs/{config}", {"isArchived": True})
    api.call("POST", PROMPTS, {"name": "a/tone", "prompt": "Be kind.", "labels": ["production"]})
    for text in ("one", "two", "@@@langfusePrompt:name=a/tone|label=production@@@", "four"):
        prompt = api.call("POST", PROMPTS, {"name": "main", "prompt": text, "labels": [text[-1:].strip("@") or "x"]})
    api.call("DELETE", f"{PROMPTS}/main", version=2)
    for kind, id in (("TRACE", root["traceId"]), ("PROMPT", prompt["id"])):
        api.call("POST", "/api/public/comments", {"objectType": kind, "objectId": id, "content": f"On a {kind}"})
    work()


def contents(api):
    """All that the API shows, without the ids and the times that are each server's own."""

    def rows(found, *own):
        left_out = {"projectId", "updatedAt", *own}
        kept = [{key: row[key] for key in sorted(row.keys() - left_out)} for row in found]
        return sorted(
            kept, key=lambda row: [repr(row.get(key)) for key in ("id", "name", "subject", "version", "content")]
        )

    def page(path, **query):
        return api.call("GET", path, limit=100, **query)["data"]

    versions = [
        api.call("GET", f"{PROMPTS}/{one['name']}", version=number, resolve=False)
        for one in page(PROMPTS)
        for number in one["versions"]
    ]
    return {
        # An imported child also has the name that its trace takes from the root.
        "observations": rows(api.observations(), "traceName"),
        "traces": rows(page("/api/public/traces", fields="io"), "htmlPath"),
        "scores": rows(api.scores(), "id", "configId", "createdAt"),
        "configs": rows(page("/api/public/score-configs"), "id"),
        "comments": rows(page("/api/public/comments"), "id", "objectId"),
        "items": [rows([item], "datasetId") for item in page(ITEMS)],
        "experiments": rows(api.rows("/api/public/experiments"), "datasetId"),
        "results": rows(api.rows("/api/public/experiment-items", fields="io,itemMetadata")),
        "prompts": rows(versions, "id"),
        "evaluators": sorted((one["name"], one.get("sourceCode"), one["createdAt"]) for one in api.rows(EVALUATORS)),
        "files": [download(api, IMAGE), download(api, INLINE)],
    }


@pytest.mark.without_database
def test_an_import_that_is_killed_halfway_ends_with_equal_counts(api, work, source, server, listener, counts_in):
    fill(api, work)
    address, keys = source
    here = server.start().api
    here.rule(here.evaluator(name="local"), name="local")
    make_dataset(here, 0, here.evaluator(MATCHES, name="local too"))
    variables = {"LANGFUSE_BASE_URL": listener.url, "LANGFUSE_PUBLIC_KEY": keys[0], "LANGFUSE_SECRET_KEY": keys[1]}
    command = {"args": [server.command, "import", "langfuse"], "env": server.environment | variables}
    is_first = True
    positions = "print(*Bookmark.objects.filter(is_done=False).values_list('position'))"

    def relay(request):
        if is_first and "v2/observations" in request.path and "cursor" in request.path:
            # The next page is fetched while the first is still being written.
            eventually(lambda: "cursor" in server.run("manage", "shell", "-c", positions)[1])
            first.kill()
        answer = client.get(request.path)
        return Answer(answer.text, answer.status_code, {"Content-Type": "application/json"})

    with httpx.Client(base_url=address, auth=keys, trust_env=False) as client:
        listener.respond = relay
        first = subprocess.Popen(**command)
        assert first.wait(120) == -9
        assert 0 < len(here.observations()) < len(api.observations())
        is_first, listener.requests[:] = False, []
        second = subprocess.run(**command, capture_output=True, text=True, timeout=120, check=False)

    assert second.returncode == 0, second.stderr
    assert "Going on" in second.stderr
    progress = [line for line in second.stderr.splitlines() if " read: " in line]
    assert len(progress) == len(set(progress)) > 0
    counts = counts_in(second.stdout)
    assert all(there == copied > 0 for there, copied in counts.values()), second.stdout
    assert (counts["Observations"], counts["Experiment results"], counts["Files"]) == ((528, 528), (6, 6), (1, 1))
    asked = [one.path for one in listener.requests if not re.search(r"limit=1\b", one.path)]
    assert not [path for path in asked if "prompts" in path or ("v2/observations" in path and "cursor" not in path)]
    theirs, ours = contents(api), contents(here)
    ours["evaluators"] = [one for one in ours["evaluators"] if not one[0].startswith("local")]
    for name, expected in theirs.items():
        assert ours[name] == expected, name
    assert {one["name"]: one["enabled"] for one in here.rows(RULES)} == {"local": True, "rule": False, "gated": False}

    # Only a span that arrives after the import is scored.
    here.ingest(fresh := span(output="ok"))
    eventually(lambda: here.scores(observationId=fresh["spanId"]))
    assert [one["observationId"] for one in here.executions()] == [fresh["spanId"]]
    pages = signed_in(server)
    for path in (
        reverse("admin:experiment_results")[1:] + "?baseline=first",
        "scoring/score/",
        "scoring/score/?name=ok",
    ):
        assert pages.get(path).status_code == 200, path


def test_through_langsmith_s_api_and_never_into_itself(api, api_of, work, source, run_import):
    address, keys = source
    other = api_of(create_project("Other", None))
    smith = httpx.Client(base_url=address + SMITH, headers={"X-API-Key": keys[1]}, trust_env=False)
    run, child, example, result = (str(uuid.uuid4()) for _ in range(4))
    times = {"start_time": "2024-05-01T10:00:00Z", "end_time": "2024-05-01T10:00:02Z"}
    usage = {"usage_metadata": {"input_tokens": 3, "output_tokens": 4, "total_tokens": 7, "total_cost": 0.5}}
    with smith:

        def post(path, **body):
            return smith.post(path, json=body).raise_for_status().json()

        dataset = post("/datasets", name="quiz")["id"]
        post("/examples", id=example, dataset_id=dataset, inputs={"q": 1}, outputs={"a": 2})
        post("/sessions", name="first", reference_dataset_id=dataset)
        shared = times | {"name": "step", "run_type": "chain", "inputs": {"q": 1}, "outputs": {"a": 2}}
        post("/runs", **shared, id=run, session_name="Support bot")
        call = {"id": child, "trace_id": run, "parent_run_id": run, "run_type": "llm", "outputs": usage}
        post("/runs", **shared | call, session_name="Support bot")
        post("/runs", **shared, id=result, session_name="first", reference_example_id=example)
        post("/feedback", key="right", score=1, run_id=result)
    api.ingest(foreign := span("from elsewhere", session="talk", input=upload(api, IMAGE)))
    note = {"name": "note", "value": "fine", "dataType": "TEXT", "source": "ANNOTATION", "traceId": foreign["traceId"]}
    api.call("POST", "/api/public/scores", note)
    work()

    for name, at in (("langfuse", address), ("langsmith", address + SMITH)):
        assert "“Shop” itself" in run_import(name, at, "--project", "shop", keys=keys, status=1).output
    assert "with one of shop, other" in run_import("langfuse", address, keys=keys, status=1).output
    assert "Wrong keys" in run_import("langfuse", address, "--project", "other", status=1).output
    done = run_import("langsmith", address + SMITH, "--project", "other", keys=keys)

    assert all(there == here for there, here in done.counts.values()), done.output
    assert (done.counts["Observations"], done.counts["Experiment results"]) == ((4, 4), (1, 1))
    for id in (run, result):
        expected = {row["id"]: row | {"projectId": "other"} for row in api.observations(traceId=id)}
        assert {row["id"]: row for row in other.observations(traceId=id)} == expected
    assert [one["value"] for one in other.scores(observationId=result)] == [1]
    [copied] = other.scores(name="note")
    assert (copied["dataType"], copied["source"], copied["subject"]["kind"]) == ("TEXT", "ANNOTATION", "trace")
    assert not copied["id"].startswith("e7a1")
    assert (len(other.observations(sessionId="talk")), download(other, IMAGE)) == (1, IMAGE)
    assert not run_import("langsmith", address + SMITH, "--project", "other", keys=keys).written
    assert "would double" in run_import("langfuse", address, "--project", "other", keys=keys, status=1).output

    third = create_project("Third", None)
    run_import("langfuse", address, "--project", "third", keys=keys)
    refused = run_import("langsmith", address + SMITH, "--project", "third", keys=keys, status=1)
    assert "would double" in refused.output
    assert third.observations.get(span_id=run).content.details["attributes"]["langsmith.span.kind"] == "chain"


def test_totals_numbers_and_version_counts_are_the_source_s(api, api_of, project, work, source, run_import):
    address, keys = source
    other = api_of(create_project("Other", None))
    send_run(api, make_dataset(api, 3), "split", "11")
    work()
    project.experiments.update(expected_items=2)
    labels = {"name": "mood", "dataType": "CATEGORICAL", "categories": [{"label": "calm", "value": 4}]}
    config = api.call("POST", "/api/public/score-configs", labels)["id"]
    score = {"id": "s", "name": "mood", "value": "calm", "configId": config, "traceId": "t"}
    api.call("POST", "/api/public/scores", score)
    api.call("PATCH", f"/api/public/score-configs/{config}", {"categories": [{"label": "quiet", "value": 4}]})
    for side in (api, api, other):
        side.call("POST", PROMPTS, {"name": "main", "prompt": "text"})

    done = run_import("langfuse", address, "--project", "other", keys=keys)

    assert done.counts["Prompt versions"] == (2, 0)
    assert [(one["items"]["total"], one["items"]["missing"]) for one in other.rows("/api/v1/experiments")] == [(2, 0)]
    theirs, ours = (side.call("GET", "/api/public/v2/scores/s") for side in (api, other))
    assert (ours["value"], ours["createdAt"]) == (4, theirs["createdAt"])


def test_a_prompt_is_held_back_if_what_it_includes_differs_here(api, api_of, source, run_import):
    address, keys = source
    other = api_of(create_project("Other", None))
    api.call("POST", PROMPTS, {"name": "tone", "prompt": "Be kind."})
    run_import("langfuse", address, "--project", "other", keys=keys)
    for side, text in ((api, "Be brief."), (other, "Be rude.")):
        side.call("POST", PROMPTS, {"name": "tone", "prompt": text})
    for number in (1, 2):
        tag = f"@@@langfusePrompt:name=tone|version={number}@@@"
        api.call("POST", PROMPTS, {"name": f"main-{number}", "prompt": tag})

    done = run_import("langfuse", address, "--project", "other", keys=keys)

    assert "Prompts (main-2): Version 1 is missing. It includes a prompt that has another text here" in done.output
    assert {one["name"] for one in other.call("GET", PROMPTS)["data"]} == {"tone", "main-1"}


@pytest.mark.without_database
def test_an_import_into_another_data_folder_names_it(server, listener):
    keys = ["--public-key", "pk", "--secret-key", "sk"]
    server.environment |= {"EVALHUB_DATA_DIR": str(server.folder / "other"), "DATABASE_URL": ""}

    code, output = server.run("import", "langfuse", "--base-url", listener.url, *keys)

    assert (code, str(server.folder / "other") in output, "EVALHUB_DATA_DIR" in output) == (1, True, True)
