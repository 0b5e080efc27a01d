"""Imports from a stand-in that answers as Langfuse's documentation says that its servers do."""

import copy
from datetime import UTC, datetime, timedelta
from urllib.parse import parse_qsl, unquote, urlsplit

import pytest
from django.utils import timezone

from evalhub.site.importing.copying import DELETED, EDITED, KEPT, OF_DELETED, Copier
from scoring.alerts.models import Alert
from scoring.review.models import Queue
from tests.support.api import EVALUATORS, IS_OK, RULES
from tests.support.experiments import ITEMS
from tests.support.listener import Answer
from tests.support.masking import set_masking, tables_with
from tests.support.media import download, media_id, reference
from tests.support.spans import where

THEN = datetime(2024, 3, 1, tzinfo=UTC)
FILE = "The terms."
NEWER = ("v2/observations", "v3/scores", "experiments", "experiment-items", "v2/evaluators", "v2/evaluation-rules")
OLDER = ("observations", "traces", "v2/scores", "scores", "unstable/evaluators", "unstable/evaluation-rules")
DATED = {"observations": ("startTime", "StartTime"), "traces": ("timestamp", "Timestamp")}
DATED |= {"v2/observations": DATED["observations"], "v2/scores": DATED["traces"], "v3/scores": DATED["traces"]}


def at(seconds):
    return (THEN + timedelta(seconds=seconds)).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def observation(n, **fields):
    times = {"startTime": at(n), "endTime": at(n + 1)}
    return {"id": f"o{n}", "traceId": f"t{n}", "type": "SPAN", "name": "step", "input": f"Q{n}"} | times | fields


def score(id, **fields):
    shared = {"id": id, "name": "good", "value": 1, "dataType": "NUMERIC", "source": "EVAL", "timestamp": at(5)}
    return shared | {"traceId": "t0"} | fields


class StandIn:
    def __init__(self, listener):
        self.listener, self.url, self.missing, listener.respond = listener, listener.url, (), self.respond
        self.before = lambda path, query: None
        call = {"type": "GENERATION", "model": "m", "usage": {"input": 2, "output": 3, "total": 5, "unit": "TOKENS"}}
        call |= {"calculatedTotalCost": 0.125, "metadata": {"page": "p" * 900}}
        observations = [observation(0, **call, output=reference(FILE.encode(), "text/plain")), observation(1)]
        code = {"id": "e1", "name": "ok", "type": "code", "sourceCode": IS_OK, "sourceCodeLanguage": "PYTHON"}
        rule = {"id": "r1", "name": "all", "enabled": True, "sampling": 0.5, "filter": [], "createdAt": at(0)}
        run = {"id": "run1", "name": "a/b", "datasetId": "d1", "createdAt": at(1)}
        self.lists = {
            "projects": [{"id": "cl1", "name": "Bot"}],
            "observations": observations,
            "v2/observations": observations,
            "traces": [{"id": f"t{n}", "timestamp": at(n), "userId": "ann", "output": "done"} for n in range(3)],
            "v2/scores": [score("s1"), score("s2", dataType="CATEGORICAL", stringValue="calm", name="mood")],
            "v3/scores": [score("s1", traceId=None, subject={"kind": "observation", "id": "o0", "traceId": "t0"})],
            "v2/datasets": [{"id": "d1", "name": "faq/de", "createdAt": at(0)}],
            "dataset-items": [{"id": f"i{n}", "datasetId": "d1", "input": n, "createdAt": at(n)} for n in (2, 1)],
            "datasets/faq/de/runs": [run],
            "experiments": [run],
            "experiment-items": [{"id": "o1", "traceId": "t1", "experimentId": "run1", "experimentItemId": "i1"}],
            "v2/evaluators": [code],
            "v2/evaluation-rules": [rule | {"evaluatorAssignments": [{"evaluatorId": "e1", "variableMapping": None}]}],
            "unstable/evaluators": [code | {"scope": "project"}],
            "unstable/evaluation-rules": [rule | {"evaluator": {"id": "e1"}, "target": "experiment"}],
            **{path: [] for path in ("score-configs", "v2/prompts", "comments")},
        }
        link = {"id": "ri", "datasetRunId": "run1", "datasetItemId": "i1", "traceId": "t1", "createdAt": at(1)}
        self.records = {
            "datasets/faq/de/runs/a/b": run | {"datasetRunItems": [link]},
            f"media/{media_id(FILE.encode())}": {"contentType": "text/plain", "url": f"{self.url}/bucket?signed"},
            "/bucket": FILE,
        }

    def respond(self, request):
        url = urlsplit(request.path)
        path, query = unquote(url.path).removeprefix("/api/public/"), dict(parse_qsl(url.query))
        assert ("Authorization" in request.headers) == (path != "/bucket")
        if answer := self.before(path, query):
            return answer
        if path in self.records:
            return Answer(self.records[path])
        if path in self.missing or path not in self.lists:
            return Answer("<html>Not found</html>", 404)
        rows, limit = copy.deepcopy(self.lists[path]), int(query.get("limit", 50))
        if limit > (1000 if path == "v2/observations" else 100):
            return Answer({"message": "Invalid request data"}, 400)
        if path in DATED:
            field, bound = DATED[path]
            start, end = query.get(f"from{bound}", "2026"), query.get(f"to{bound}", "3000")
            rows = sorted((row for row in rows if start <= row[field] < end), key=lambda row: row[field], reverse=True)
        if path not in NEWER:
            start = (int(query.get("page", 1)) - 1) * limit
            return self.page(rows[start : start + limit], totalItems=len(rows))
        start = int(query.get("cursor", 0))
        for metadata in (row.get("metadata", {}) for row in rows if path == "v2/observations"):
            metadata |= {k: v[:200] for k, v in metadata.items() if k not in query.get("expandMetadata", "").split(",")}
        return self.page(rows[start : start + limit], cursor=str(start + limit) if start + limit < len(rows) else None)

    def page(self, rows, **meta):
        is_broken = any(row.get("name") == "unreadable" for row in rows)
        return Answer({"message": "Internal Server Error"}, 500) if is_broken else Answer({"data": rows, "meta": meta})


@pytest.fixture
def langfuse(listener):
    return StandIn(listener)


@pytest.mark.parametrize("missing", [NEWER, OLDER], ids=["older", "newest"])
def test_servers_of_either_age_give_their_history_whole(api, project, work, langfuse, run_import, missing):
    langfuse.missing = missing
    queue = Queue.objects.create(project=project, name="All", filling_since=timezone.now(), with_trials=True)
    done = run_import("langfuse", langfuse.url)
    work()

    assert "Nothing was left behind" in done.output
    assert all(there == here for there, here in done.counts.values())
    [call] = api.observations(traceId="t0")
    assert (call["totalCost"], call["usageDetails"]["total"], len(call["metadata"]["page"])) == (0.125, 5, 900)
    assert datetime.fromisoformat(call["startTime"]) == THEN
    assert download(api, FILE.encode()) == FILE.encode()
    assert set(project.scores.values_list("source", "timestamp")) == {("EVAL", THEN + timedelta(seconds=5))}
    assert [item["id"] for item in api.call("GET", ITEMS)["data"]] == ["i2", "i1"]
    assert [(one["id"], one["experimentId"]) for one in api.rows("/api/public/experiment-items")] == [("o1", "run1")]
    assert project.experiments.get().expected_items == 1
    assert [(rule["enabled"], rule["sampling"]) for rule in api.rows(RULES)] == [(False, 0.5)]
    if missing is NEWER:
        trace = api.call("GET", "/api/public/traces/t2")
        assert (trace["userId"], trace["output"], call["userId"]) == ("ann", "done", "ann")
        assert project.scores.get(name="mood").value == "calm"
    api.call("POST", "/api/public/scores", {"name": "later", "value": 1, "traceId": "other"})
    assert not queue.items.exists()
    assert not run_import("langfuse", langfuse.url).written


def test_pages_that_shift_lose_nothing_and_a_bad_record_costs_no_other(project, langfuse, run_import):
    rows = langfuse.lists["observations"]
    rows += [observation(n) for n in range(2, 130)] + [observation(n, startTime=at(60)) for n in range(130, 260)]
    rows += [observation(300, type="DREAM"), observation(301, id=None), observation(299, name="unreadable")]
    langfuse.lists["dataset-items"].append({"id": "x" * 999, "datasetId": "d1"})
    langfuse.missing = NEWER

    def shift(path, query):
        """Retention deletes records that have been read, and traffic brings new ones."""
        if path == "observations" and query.get("toStartTime", "3000") < at(105) and rows[129]["id"] == "o129":
            del rows[110:130]
            rows.append(observation(400))

    langfuse.before = shift
    done = run_import("langfuse", langfuse.url, status=1)

    assert set(project.observations.sent().values_list("span_id", flat=True)) == {f"o{n}" for n in range(260)}
    assert (done.counts["Observations"], done.counts["Dataset items"]) == ((263, 260), (3, 2))
    for words in ("the type must be one of", "One of the observations could not be read", "an id has 1 to"):
        assert words in done.output


def test_it_waits_as_asked_and_goes_on_after_an_outage(project, langfuse, run_import, pauses):
    langfuse.listener.script += [Answer({}, 429, {"Retry-After": "17"}), Answer("Bad gateway", 502)]
    langfuse.before = lambda path, query: Answer({}, 503) if path == "v3/scores" else None
    assert "Run the same command again" in run_import("langfuse", langfuse.url, status=1).output
    assert pauses == [17, 1, 1, 2, 4, 8, 16, 30]

    langfuse.before = lambda path, query: None
    assert run_import("langfuse", langfuse.url).written == {"Scores": "1", "Evaluators": "1", "Rules": "1"}


@pytest.mark.parametrize("kind", ["observations", "dataset items", "experiment results", "evaluators", "rules"])
def test_a_kill_between_a_write_and_its_note_doubles_nothing(api, project, langfuse, run_import, monkeypatch, kind):
    remember, langfuse.missing = Copier._remember, OLDER

    def dying(copier, of, rows):
        if of.name == kind and any(row["digest"] for row in rows):
            raise KeyboardInterrupt
        remember(copier, of, rows)

    with monkeypatch.context() as patch:
        patch.setattr(Copier, "_remember", dying)
        run_import("langfuse", langfuse.url, status=1)

    assert "Nothing was left behind" in run_import("langfuse", langfuse.url).output
    assert (len(api.rows(RULES)), len(api.rows(EVALUATORS)), project.run_items.count()) == (1, 1, 1)
    assert (project.dataset_items.count(), project.observations.sent().count()) == (2, 2)


def test_a_second_run_brings_changes_and_keeps_what_was_done_here(api, project, langfuse, run_import):
    lists = langfuse.lists
    lists["observations"].append(observation(7, endTime=None))
    api.evaluator(IS_OK + "# Ours.\n", name="ok")
    assert f"Evaluators (e1): {KEPT}" in run_import("langfuse", langfuse.url).output
    assert api.observations(traceId="t7")[0]["endTime"] is None

    api.call("POST", ITEMS, {"datasetName": "faq/de", "id": "i1", "input": "ours"})
    api.call("DELETE", "/api/public/traces/t0")
    lists["observations"][0]["name"] = "renamed"
    lists["observations"][2] |= {"endTime": at(9), "output": "late"}
    for item in lists["dataset-items"]:
        item["input"] = "theirs"
    done = run_import("langfuse", langfuse.url)

    assert done.written == {"Observations": "1", "Dataset items": "1"}
    assert f"Dataset items (i1): {EDITED}" in done.output
    assert DELETED in done.output
    assert [item["input"] for item in api.call("GET", ITEMS)["data"]] == ["theirs", "ours"]
    assert (api.observations(traceId="t0"), api.observations(traceId="t7")[0]["output"]) == ([], "late")
    assert "# Ours." in api.rows(EVALUATORS)[0]["sourceCode"]


def test_everything_is_masked(project, langfuse, run_import):
    set_masking(project, covers_datasets=True)
    mail, lists = "ann@example.com", langfuse.lists
    lists["observations"][1] |= {"input": mail, "metadata": {"from": mail}}
    lists["traces"][1] |= {"output": mail, "userId": mail}
    lists["v3/scores"] += [score("s2", comment=mail), score("s3", value=mail)]
    lists["dataset-items"][0]["input"] = lists["experiment-items"][0]["expectedOutput"] = mail
    lists["experiments"][0]["description"] = mail
    lists["comments"].append({"id": "c", "objectType": "TRACE", "objectId": "t1", "content": mail, "createdAt": at(3)})

    done = run_import("langfuse", langfuse.url)

    assert (done.counts["Scores"], done.counts["Comments"]) == ((3, 2), (1, 1))
    assert tables_with(mail) == []


def test_a_score_waits_while_an_alert_would_count_it(project, langfuse, run_import):
    alert = Alert.objects.create(project=project, name="Low", measure="score", score="good", window_seconds=3600)
    langfuse.lists["v3/scores"].append(score("recent", timestamp=timezone.now().isoformat()))
    assert "Scores (recent): An alert would count it" in run_import("langfuse", langfuse.url).output
    assert [one.sent_id for one in project.scores.all()] == ["s1"]

    alert.delete()
    assert run_import("langfuse", langfuse.url).written == {"Scores": "1"}


def test_a_file_that_could_not_be_had_comes_with_the_next_run(api, langfuse, run_import):
    langfuse.records["/bucket"] = "Something else."
    done = run_import("langfuse", langfuse.url)
    assert (done.counts["Files"], done.counts["Observations"]) == ((1, 0), (2, 2))

    langfuse.records["/bucket"] = FILE
    assert run_import("langfuse", langfuse.url).written == {"Files": "1"}
    assert download(api, FILE.encode()) == FILE.encode()


def test_no_part_of_a_deleted_trace_comes_back(api, project, langfuse, run_import):
    lists = langfuse.lists
    lists["observations"][0]["sessionId"] = "talk"
    run_import("langfuse", langfuse.url)
    for id in ("t0", "t2"):
        api.call("DELETE", f"/api/public/traces/{id}")

    secret = {"input": "secret"}
    lists["observations"] += [observation(8, traceId="t0", **secret), observation(9, traceId="t2", **secret)]
    lists["observations"].append(observation(5))
    lists["traces"][0] |= secret
    lists["v3/scores"] += [score("s3", comment="secret"), score("s4", comment="secret", traceId=None, sessionId="talk")]
    lists["comments"].append({"id": "c", "objectType": "TRACE", "objectId": "t0", "content": "secret"})
    for name, id in (("sourceTraceId", "t0"), ("sourceObservationId", "o0")):
        lists["dataset-items"].append({"id": name, "datasetId": "d1", name: id} | secret)
    done = run_import("langfuse", langfuse.url)

    assert done.written == {"Observations": "1"}
    assert set(project.observations.values_list("trace_id", flat=True)) == {"t1", "t5"}
    assert tables_with("secret") == []
    assert f"Comments (c): {OF_DELETED}" in done.output
    assert f"Scores (2 of them, such as s3): {OF_DELETED}" in done.output


def test_a_trace_that_was_edited_here_stays(api, langfuse, run_import):
    run_import("langfuse", langfuse.url)
    event = {"id": "e", "type": "trace-create", "body": {"id": "t0", "output": "ours"}}
    api.call("POST", "/api/public/ingestion", {"batch": [event]})
    for trace in langfuse.lists["traces"]:
        trace["name"] = "renamed"

    assert f"Traces (t0): {EDITED}" in run_import("langfuse", langfuse.url).output
    ours, theirs = (api.call("GET", f"/api/public/traces/{id}") for id in ("t0", "t1"))
    assert (ours["output"], theirs["name"]) == ("ours", "renamed")


def test_only_the_newer_of_an_evaluator_s_scores_counts(api, project, work, langfuse, run_import):
    def given(id, execution, **fields):
        return score(id, observationId="o0", metadata={"evaluator_id": "7", "job_execution_id": execution}) | fields

    def counted():
        return sorted(project.scores.current().values_list("sent_id", flat=True), key=str)

    scores = langfuse.lists["v3/scores"] = [given("first", "9"), given("sent", "1", source="API")]
    run_import("langfuse", langfuse.url)
    scores[0] = given("second", "10")
    run_import("langfuse", langfuse.url)
    assert counted() == ["second", "sent"]

    source = "def evaluate(ctx):\n    return EvaluationResult(scores=[Score(name='good', value=0)])\n"
    batch = {"evaluatorIds": [api.evaluator(source, name="good")], "filter": [where("type", "any of", ["GENERATION"])]}
    api.call("POST", "/api/v1/batches", batch)
    work()
    assert counted() == [None, "sent"]
    scores[0] = given("third", "11")
    run_import("langfuse", langfuse.url)
    assert counted() == [None, "sent"]


def test_since_takes_a_zone_and_names_what_it_leaves_out(project, langfuse, run_import):
    langfuse.lists["experiments"][0]["createdAt"] = at(7200)
    done = run_import("langfuse", langfuse.url, "--since", "2024-03-01T03:00+02:00")

    assert (done.counts["Experiments"], done.counts["Experiment results"]) == ((1, 1), (1, 0))
    assert "Its trace is not here" in done.output
    assert "from before 2024-03-01T01:00:00Z" in done.output
    assert "such as 2026-01-31" in run_import("langfuse", langfuse.url, "--since", "soon", status=2).output


def test_keys_that_may_read_nothing_are_named_as_the_cause_once(project, langfuse, run_import):
    langfuse.before = lambda path, query: path != "projects" and Answer({"message": "This key only sends."}, 403)

    output = run_import("langfuse", langfuse.url, status=1).output

    assert (output.count("This key only sends."), "Use keys that may read" in output) == (1, True)
    assert "Run the same command again" not in output
