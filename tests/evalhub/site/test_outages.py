"""Slow reads and a database without room, as a page and a client see them."""

import logging
import sqlite3
from contextlib import closing
from types import SimpleNamespace

import psycopg
import pytest
from django.db import DatabaseError, connection, transaction
from pytest_django.asserts import assertContains

from evalhub.db import failures
from evalhub.lib.logs import Formatter, summary
from evalhub.projects.services import issue_key
from evalhub.site.cli.serve import pool_for
from tests.support import postgres
from tests.support.api import TRACES
from tests.support.spans import export, span

LIST, PAGE = "/api/public/v2/observations", "/project/shop/traces/observation/"
ENDLESS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 2000000000) SELECT max(i) FROM n"


def endless_on_observations(execute, sql, params, many, context):
    """Stands in for a large table. The query that takes the place of the real one runs in the database."""
    if 'FROM "traces_observation"' not in sql:
        return execute(sql, params, many, context)
    with transaction.atomic():
        return execute(ENDLESS, None, many, context)


def test_a_slow_read_is_stopped_with_advice_and_the_next_request_works(api, editor, settings):
    api.ingest(span())
    editor.raise_request_exception = False
    editor.get(PAGE)

    settings.READ_SECONDS = 0.3
    with connection.execute_wrapper(endless_on_observations):
        answer, page = api.get(LIST), editor.get(PAGE)
    settings.READ_SECONDS = 15

    assert (answer.status_code, "choose a shorter period" in answer.json()["message"]) == (422, True)
    assertContains(page, "choose a shorter period", status_code=422)
    assert len(api.observations()) == 1


def test_a_slow_preview_or_estimate_is_stopped_too_and_the_advice_takes_its_place(api, editor, settings):
    evaluator = api.evaluator()
    editor.raise_request_exception = False
    fields, paths = {"target": "observation", "sampling": 100}, ("rules/rule/preview/", "scoring/batch/estimate/")

    settings.READ_SECONDS = 0.3
    with connection.execute_wrapper(endless_on_observations):
        answer = api.post("/api/v1/batches/estimate", json={"evaluatorIds": [evaluator], "filter": []})
        panels = [editor.post(f"/project/shop/{path}", fields, headers={"HX-Request": "true"}) for path in paths]

    assert (answer.status_code, "choose a shorter period" in answer.json()["message"]) == (422, True)
    for panel in panels:
        assertContains(panel, "choose a shorter period")


@pytest.mark.parametrize("path", ["runs/query", "api/v1/runs/stats"])
def test_a_slow_query_of_langsmiths_is_stopped_although_it_is_a_post(api, project, client, settings, path):
    api.ingest(span())
    key = {"X-API-Key": issue_key(project, "tests", "full").secret}

    settings.READ_SECONDS = 0.3
    with connection.execute_wrapper(endless_on_observations):
        answer = client.post(f"/api/langsmith/{path}", {"is_root": True}, "application/json", headers=key)

    assertContains(answer, "choose a shorter period", status_code=422)


def test_a_streamed_export_and_a_write_have_no_time_limit(api, editor, settings, monkeypatch):
    api.ingest(span(name="exported"))
    streamed = editor.get(f"{PAGE}export.csv")
    settings.READ_SECONDS = 0
    monkeypatch.setattr("evalhub.db.time_limit.time", SimpleNamespace(monotonic=lambda: 1e12))

    assert b"exported" in b"".join(streamed.streaming_content)
    assert api.post(TRACES, json=export(span())).status_code == 200


@pytest.mark.without_database
def test_what_an_application_waits_for_has_other_threads_than_pages_and_lists():
    expected = {
        ("POST", TRACES): "applications",
        ("POST", "/v1/traces"): "applications",
        ("POST", "/api/public/ingestion"): "applications",
        ("POST", "/api/public/scores"): "applications",
        ("GET", "/api/public/v2/prompts/greeting"): "applications",
        ("GET", "/api/public/ready"): "applications",
        ("POST", "/api/v1/checks"): "checks",
        ("POST", "/api/v1/test-runs"): "others",
        ("GET", LIST): "others",
        ("GET", PAGE): "others",
        ("GET", "/api/unknown"): "others",
        ("", ""): "others",
    }

    assert {request: pool_for(*request) for request in expected} == expected


@pytest.fixture
def make_room(db):
    """The database has no room until this is called. PostgreSQL raises the error of a full disk in a trigger."""
    if not postgres.WANTED:
        pytest.skip("SQLite's disk is filled in tests/faults/test_kills.py.")
    with connection.cursor() as cursor:
        cursor.execute("CREATE FUNCTION no_room() RETURNS trigger AS 'BEGIN RAISE disk_full; END' LANGUAGE plpgsql")
        for table in ("traces_observation", "scoring_worker"):
            cursor.execute(f"CREATE TRIGGER no_room BEFORE INSERT ON {table} EXECUTE FUNCTION no_room()")
        yield lambda: cursor.execute("DROP FUNCTION no_room CASCADE")
    failures.was_full.clear()


def test_a_write_that_finds_no_room_shows_everywhere_until_there_is_room(api, editor, make_room):
    def statuses():
        return [api.get(f"/api/public/{name}").json()["status"] for name in ("ready", "health")]

    assert "disk is full" in api.refusal("POST", TRACES, export(span()), 503)
    assert statuses() == ["DISK_FULL"] * 2
    assertContains(editor.get("/project/shop/"), "disk is full")

    make_room()
    assert statuses() == ["OK", "NO_WORKER"]


@pytest.mark.parametrize(
    "statement",
    [
        "SELECT json_extract('{}', %s)",
        "SELECT json_array_length(CAST(%s AS json)), abs(-9223372036854775807 - 1)",
        "INSERT INTO scoring_worker (name, seen_at, kinds) VALUES (%s, NULL, '[]')",
    ],
)
def test_the_log_has_no_value_that_a_database_quotes(db, statement):
    with pytest.raises(DatabaseError) as caught, transaction.atomic(), connection.cursor() as cursor:
        cursor.execute(statement, [" ".join(["private", "words"])])

    assert "private words" not in summary(caught.value) + logged(caught.value)


@pytest.mark.without_database
def test_the_log_keeps_the_text_of_errors_about_the_machine():
    with closing(sqlite3.connect(":memory:")) as small, pytest.raises(sqlite3.Error) as caught:
        small.executescript("PRAGMA max_page_count = 2; CREATE TABLE t AS SELECT zeroblob(100000)")

    assert logged(caught.value).endswith("OperationalError: database or disk is full")
    assert summary(OSError(28, "?", "customers.csv")) == "OSError: No space left on device"
    assert summary(psycopg.errors.TooManyConnections("too many clients")) == "TooManyConnections: too many clients"


def logged(error):
    return Formatter().format(logging.makeLogRecord({"exc_info": (type(error), error, error.__traceback__)}))
