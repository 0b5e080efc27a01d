"""Retry, Cancel and what they leave on the pages."""

import re
from html import unescape

import pytest
from pytest_django.asserts import assertContains, assertNotContains

from scoring import tasks
from scoring.alerts.models import Alert
from scoring.alerts.readings import Gauge
from tests.support.api import EVALUATORS, IS_OK
from tests.support.experiments import make_dataset, send_run
from tests.support.listener import failure, verdict
from tests.support.spans import span

PROJECT = "/project/shop"
FRAGILE = IS_OK.replace('output == "ok"', 'output.lower() == "ok"')


def figures(editor, page):
    """Each linked figure on a page, by its label, with the number of rows that its link lists."""
    links = re.findall(r'<dt>(\w+)</dt><dd><a class="link" href="([^"]+)">(\d+)<', editor.get(f"{PROJECT}/{page}").text)
    shown = {label: int(count) for label, _, count in links}
    assert shown == {label: len(editor.get(unescape(url)).context["cl"].result_list) for label, url, _ in links}
    return {label: count for label, count in shown.items() if count}


def tick_and_retry(api, editor, **query):
    ticked = [row["id"] for row in api.executions(**query)]
    editor.post(f"{PROJECT}/scoring/execution/", {"action": "retry", "_selected_action": ticked})


def act(api, batch, action):
    return api.call("POST", f"/api/v1/batches/{batch}/{action}")


@pytest.fixture
def four_failed(api, work):
    """A rule and a batch that share six executions, of which four failed."""
    evaluator = api.evaluator(FRAGILE)
    rule = api.rule(evaluator)
    api.ingest(*(span(output="ok" if n < 2 else {"n": n}) for n in range(6)))
    work()
    batch = api.batch(evaluator)
    work()
    return evaluator, rule, batch


@pytest.fixture
def failing_judge(api, provider, work):
    """A judge whose six executions in a batch failed for good."""
    provider.connect(api, concurrency=1)
    provider.respond = lambda request: failure(400, "That is no request.")
    judge = api.judge()
    api.ingest(*(span(output="ok") for _ in range(6)))
    batch = api.batch(judge)
    work()
    assert api.progress(batch)["errors"] == 6
    provider.requests.clear()
    provider.respond = lambda request: verdict(True)
    return judge, batch


@pytest.mark.parametrize("where", ["execution", "list", "batch"])
def test_a_retry_scores_just_the_failed_ones_with_the_mended_version(api, editor, work, four_failed, where):
    evaluator, rule, batch = four_failed
    api.call("PATCH", f"{EVALUATORS}/{evaluator}", {"sourceCode": IS_OK})

    if where == "execution":
        for row in api.executions(status="ERROR"):
            editor.post(f"{PROJECT}/scoring/execution/{row['id']}/retry/")
    elif where == "list":
        tick_and_retry(api, editor)
    else:
        act(api, batch, "retry")
    work()

    assert sorted((row["version"], row["status"], row["resolved"], row["trigger"]) for row in api.executions()) == (
        [(1, "COMPLETED", False, "rule")] * 2 + [(1, "ERROR", True, "rule")] * 4 + [(2, "COMPLETED", False, "rule")] * 4
    )
    assert figures(editor, f"rules/rule/{rule}/counts/") == {"Completed": 6}
    answer = api.call("GET", f"/api/v1/batches/{batch}")
    assert (answer["total"], answer["errors"], answer["resolved"]) == ((6, 0, 0) if where == "batch" else (6, 4, 4))


def test_a_resolved_error_says_so_and_offers_no_retry(api, editor, work, four_failed):
    api.call("PATCH", f"{EVALUATORS}/{four_failed[0]}", {"sourceCode": IS_OK})
    api.batch(four_failed[0])
    work()

    page = editor.get(f"{PROJECT}/scoring/execution/{api.executions(status='ERROR')[0]['id']}/change/")

    assertContains(page, "a later run, of version 2")
    assertNotContains(page, "/retry/")


@pytest.mark.parametrize("edit", [{"description": "The same version."}, {"sourceCode": FRAGILE + "# Still fragile.\n"}])
def test_live_failures_that_fail_again_count_once_everywhere(api, editor, project, work, four_failed, edit):
    evaluator, rule, _ = four_failed
    api.call("PATCH", f"{EVALUATORS}/{evaluator}", edit)
    tick_and_retry(api, editor)
    assert figures(editor, f"rules/rule/{rule}/counts/") == {"Completed": 2, "Pending": 4}
    work()

    assert figures(editor, f"rules/rule/{rule}/counts/") == {"Completed": 2, "Failed": 4}
    overview = editor.get(f"{PROJECT}/")
    assert [row.n for row in overview.context["errors"]] == [4]
    link = re.search(r'href="([^"]+counted=live[^"]+)"', overview.text)[1]
    assert len(editor.get(unescape(link)).context["cl"].result_list) == 4
    watched = Gauge(Alert(project=project, measure=Alert.Measure.ERROR_RATE)).rows()[0]
    assert sorted(watched.values_list("status", flat=True)) == ["COMPLETED"] * 2 + ["ERROR"] * 4


def test_an_overlapping_batch_that_is_cancelled_leaves_the_first_as_it_was(api, editor, provider, work, failing_judge):
    judge, first = failing_judge
    before = api.progress(first), api.executions(batchId=first)

    second = api.batch(judge)
    work(tasks.queuing, tasks.chunk_runner)
    assert (api.progress(first), api.progress(second)["pending"]) == (before[0], 6)
    act(api, second, "cancel")
    work()

    assert api.progress(first) == before[0]
    assert [row["error"] for row in api.executions(batchId=first)] == [row["error"] for row in before[1]]
    assert (figures(editor, f"scoring/batch/{first}/progress/"), provider.requests) == ({"Failed": 6}, [])
    assert act(api, first, "retry")["pending"] == 6


@pytest.mark.parametrize("edit", [{"description": "The same version."}, {"prompt": "Any good? {{output}}"}])
def test_cancelling_a_retry_stops_its_calls_and_it_can_be_retried_again(api, provider, work, failing_judge, edit):
    judge, batch = failing_judge
    api.call("PATCH", f"{EVALUATORS}/{judge}", edit)

    act(api, batch, "retry")
    act(api, batch, "cancel")
    work()
    assert (provider.requests, api.progress(batch)["status"], api.progress(batch)["errors"]) == ([], "CANCELLED", 6)

    assert act(api, batch, "retry")["status"] == "RUNNING"
    work()
    assert (len(provider.requests), api.progress(batch)["status"], api.progress(batch)["completed"]) == (
        6,
        "COMPLETED",
        6,
    )


def test_one_retry_finishes_a_batch_that_met_a_block(api, editor, provider, work):
    provider.connect(api, concurrency=1)
    provider.respond = lambda request: failure(401, "Incorrect API key provided.", "invalid_api_key")
    judge = api.judge()
    api.ingest(*(span(output="ok") for _ in range(5)))
    batch = api.batch(judge)
    work()
    assertContains(editor.get(f"{PROJECT}/scoring/batch/{batch}/progress/"), "run the 4 that a block skipped")
    assertContains(editor.post(f"{PROJECT}/scoring/batch/{batch}/retry/", follow=True), "unblocked first")

    provider.respond = lambda request: verdict(True)
    api.call("PATCH", f"{EVALUATORS}/{judge}", {"active": True})
    act(api, batch, "retry")
    work()

    assert figures(editor, f"scoring/batch/{batch}/progress/") == {"Completed": 5}


def test_a_batch_says_why_it_waits_and_until_when(api, editor, provider, work):
    provider.connect(api)
    provider.respond = lambda request: failure(500, "The server is on fire.", retry_after="600")
    api.ingest(span(output="ok"))
    batch = api.batch(api.judge())
    work()

    page = editor.get(f"{PROJECT}/scoring/batch/{batch}/progress/")

    assertContains(page, "1 call failed and will be tried again. Next attempt: <time")
    assertNotContains(page, "Time left")
    assert "The server is on fire." in api.call("GET", f"/api/v1/batches/{batch}")["delay"]["reason"]


def test_an_experiment_says_why_it_waits(api, editor, provider, work):
    provider.connect(api)
    provider.respond = lambda request: failure(500, "The server is on fire.", retry_after="600")
    send_run(api, make_dataset(api, 1, api.judge()), "run", "1")
    work()

    assert "The server is on fire." in api.call("GET", "/api/v1/experiments")["data"][0]["delay"]["reason"]


@pytest.mark.parametrize(
    ("answer", "shown"),
    [
        (failure(400, "That is no request."), {"Failed": 3}),
        (failure(401, "Incorrect API key provided.", "invalid_api_key"), {"Failed": 1, "Skipped": 2}),
    ],
)
def test_running_again_in_vain_keeps_the_verdicts_and_a_retry_finishes_it(api, editor, provider, work, answer, shown):
    provider.connect(api, concurrency=1)
    judge = api.judge()
    rule = api.rule(judge)
    api.ingest(*(span(output="ok") for _ in range(3)))
    work()
    provider.respond = lambda request: answer

    batch = api.batch(judge, rerun=True)
    work(tasks.queuing, tasks.chunk_runner)
    assert figures(editor, f"rules/rule/{rule}/counts/") == {"Completed": 3}
    work()
    assert figures(editor, f"scoring/batch/{batch}/progress/") == shown
    assert api.executions(batchId=batch, status="ERROR")[0]["error"]["code"] == "MODEL_ERROR"
    assert ([score["value"] for score in api.scores()], api.executions(status="ERROR")) == ([True] * 3, [])

    provider.respond = lambda request: verdict(False)
    api.call("PATCH", f"{EVALUATORS}/{judge}", {"active": True})
    act(api, batch, "retry")
    work()
    assert figures(editor, f"scoring/batch/{batch}/progress/") == {"Completed": 3}
    assert [score["value"] for score in api.scores()] == [False] * 3


def test_a_cancelled_batch_does_not_show_what_others_ran_as_its_own(api, editor, work, failing_judge):
    judge, first = failing_judge
    second = api.batch(judge)
    work(tasks.queuing, tasks.chunk_runner)
    act(api, second, "cancel")

    act(api, first, "retry")
    work()

    assert figures(editor, f"scoring/batch/{second}/progress/") == {"Skipped": 6}
    assert {row["skipReason"] for row in api.executions(batchId=second)} == {"The batch was cancelled."}


def test_the_log_refuses_a_link_with_a_wrong_time(editor):
    assert editor.get(f"{PROJECT}/scoring/execution/?since=junk").url.endswith("?e=1")
