"""Checks against a real server. Judges and deferred writes need threads that see the same database."""

import html
import re
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from tests.rules.checks.test_checks import check, codes, ids_of
from tests.support import postgres
from tests.support.api import EVALUATORS, RULES, eventually
from tests.support.listener import failure, verdict
from tests.support.needs import ROOT
from tests.support.pages import signed_in
from tests.support.spans import span


def python(server, *arguments):
    command = [sys.executable, *arguments]
    return subprocess.run(command, env=server.client_environment, capture_output=True, text=True, check=True).stdout


@pytest.mark.without_database
def test_the_example_withholds_a_reply_and_the_pages_snippet_works_as_pasted(server):
    server.start("--no-worker")
    script = f"""import sys
sys.path.insert(0, {str(ROOT / "examples")!r})
import guarded_reply as app
rule = app.set_up()
print(app.answer(rule, "Where is my order?"), app.answer(rule, "Which card?"), app.answer("0", "Where?"), sep="\\n")
app.langfuse.flush()"""

    shown, withheld, unchecked = python(server, "-Bc", script).splitlines()

    assert (shown, withheld[:5], unchecked[:5]) == ("Your order arrives on Tuesday.", "Sorry", "Sorry")
    outputs = {row["id"]: row["output"] for row in server.api.observations()}
    assert {outputs[span_id][:8]: value for span_id, value in server.api.verdicts()} == {
        "Your ord": True,
        "You paid": False,
    }
    pages, path = signed_in(server), f"rules/rule/{server.api.rows(RULES)[0]['id']}"
    snippet = html.unescape(re.search("<pre>(import os.*?)</pre>", pages.get(f"{path}/change/").text, re.DOTALL)[1])
    assert python(server, "-c", f"{snippet}\nprint(passes('Hi', '4' * 16))") == "False\n"
    eventually(lambda: "<strong>2</strong> failed: No card number" in pages.get(f"{path}/counts/").text)


def test_judges_run_at_once_within_their_limits_and_hold_up_nothing_else(server, provider):
    api, both, released = server.start("--no-worker").api, threading.Barrier(2, timeout=20), threading.Event()
    provider.connect(api)
    first, second, poor = api.judge(), api.judge(), api.judge(dailyBudget=0.0001)

    provider.respond = lambda request: (both.wait(), verdict(True))[1]
    assert check(api, api.rule(first, second, target="request", timeLimitSeconds=30))["passed"]
    assert codes(check(api, api.rule(first, target="request"), None)) == ["NOTHING_TO_JUDGE"]

    provider.respond, provider.requests[:] = lambda request: verdict(True), []
    rule = api.rule(poor, target="request", timeLimitSeconds=30)
    with ThreadPoolExecutor(4) as threads:
        answers = sorted(threads.map(lambda _: check(api, rule), range(4)), key=lambda answer: answer["passed"])
    assert ([answer["passed"] for answer in answers], len(provider.requests)) == ([False] * 3 + [True], 1)
    assert "daily budget" in answers[0]["results"][0]["error"]["message"]

    provider.connect(api, concurrency=14)
    provider.respond, provider.requests[:] = lambda request: (released.wait(60), verdict(True))[1], []
    patient, hasty = (api.rule(first, target="request", timeLimitSeconds=limit) for limit in (60, 0.1))
    assert codes(check(api, hasty)) == ["TIMEOUT"]
    with ThreadPoolExecutor(16) as threads:
        waiting = [threads.submit(check, api, patient) for _ in range(16)]
        eventually(lambda: len(provider.requests) == 14)
        api.ingest(span())
        assert check(api, api.rule(api.evaluator(), target="request"))["passed"]
        assert (len(provider.requests), any(one.done() for one in waiting)) == (14, False)
        released.set()
    assert all(one.result()["passed"] for one in waiting)

    provider.respond = lambda request: failure(401, "Incorrect API key provided.", "invalid_api_key")
    assert [codes(check(api, patient)) for _ in range(2)] == [["MODEL_ERROR"], ["EVALUATOR_BLOCKED"]]
    assert api.call("GET", f"{EVALUATORS}/{first}")["status"] == "paused"


def test_scores_are_stored_once_by_concurrent_calls_and_outlast_a_locked_database_and_a_kill(server):
    api = server.start("--no-worker").api
    rule, reply, other = api.rule(api.evaluator(), target="request"), span(), span()
    with ThreadPoolExecutor(8) as threads:
        list(threads.map(lambda _: check(api, rule, **ids_of(reply)), range(16)))
    eventually(lambda: not list(server.folder.glob("data/checks/*")))
    assert api.verdicts() == [(reply["spanId"], True)]
    if postgres.WANTED:
        return

    [path] = server.folder.glob("data/*.sqlite3")
    with closing(sqlite3.connect(path, timeout=20)) as database:
        database.execute("BEGIN IMMEDIATE")
        assert [check(api, rule, output, **ids_of(other))["passed"] for output in ("ok", "bad")] == [True, False]
        server.kill()

    assert server.start("--no-worker").api.verdicts() == sorted([(reply["spanId"], True), (other["spanId"], False)])
