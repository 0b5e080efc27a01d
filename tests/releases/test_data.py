"""Backups, the move to PostgreSQL, and the data of earlier releases."""

import json
import shutil
import sqlite3
import stat
import zipfile
from contextlib import closing
from pathlib import Path

import pytest
from django.apps import apps

from tests.support import postgres
from tests.support.api import eventually
from tests.support.everything import MARK, fill_server, read_back
from tests.support.listener import KEY
from tests.support.load import Load
from tests.support.pages import signed_in
from tests.support.server import Server
from tests.support.spans import span

RELEASES = sorted(Path(__file__).parent.glob("*.zip"))


def with_trace_name(row):
    """The first release gave no trace name for a root that was sent without one."""
    return row | {"traceName": row["traceName"] or row["name"]} if row.get("isRootObservation") else row


def within(recorded, now):
    """`now` without the keys that were added since."""
    if isinstance(recorded, dict) and isinstance(now, dict):
        return {key: within(value, now.get(key)) for key, value in recorded.items()}
    if isinstance(recorded, list) and isinstance(now, list) and len(recorded) == len(now):
        return list(map(within, recorded, now))
    return now


@pytest.fixture
def server(tmp_path, migrated):
    """Empty. A restore into PostgreSQL would make the tables, which takes longer than a copy of them."""
    with migrated.server(tmp_path) if postgres.WANTED else Server(tmp_path) as server:
        yield server


@pytest.fixture
def embedded(tmp_path, migrated):
    (tmp_path / "embedded").mkdir()
    if not postgres.WANTED:
        shutil.copytree(migrated.folder / "data", tmp_path / "embedded/data")
    with Server(tmp_path / "embedded", DATABASE_URL="", EVALHUB_LEASE_SECONDS="3") as server:
        yield server


def test_a_backup_comes_back_whole_on_either_database_with_its_secrets(embedded, server, provider, tmp_path):
    fill_server(embedded.start(), provider)
    assert embedded.run("backup", tmp_path / "a.zip")[0] == 0
    assert stat.S_IMODE((tmp_path / "a.zip").stat().st_mode) == 0o600

    assert server.run("restore", tmp_path / "a.zip")[0] == 0
    api = server.start().api
    assert read_back(api) == read_back(embedded.api)
    api.ingest(fresh := span(output="ok"))
    eventually(lambda: len(api.scores(observationId=fresh["spanId"])) == 2)
    assert provider.requests[-1].headers["Authorization"] == f"Bearer {KEY}"
    assert "holds data already" in server.run("restore", tmp_path / "a.zip")[1]


@pytest.mark.without_database
def test_a_backup_taken_under_load_has_all_that_was_acknowledged_before_it(embedded, server, tmp_path):
    load = Load(embedded.start())
    load.go_on()
    before = list(load.acknowledged)
    assert embedded.run("backup", tmp_path / "a.zip")[0] == 0
    load.assert_all_scored_once()

    server.run("restore", tmp_path / "a.zip")
    stored = {row["id"] for row in server.start().api.observations()}
    assert set(before) <= stored
    eventually(lambda: sorted(subject for subject, _ in server.api.verdicts()) == sorted(stored))


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.stem)
def test_what_a_release_wrote_opens_whole(server, release):
    recorded = json.loads(release.with_suffix(".json").read_text(), object_hook=with_trace_name)
    if postgres.WANTED:
        server.run("restore", release)
    else:
        zipfile.ZipFile(release).extractall(server.folder / "data")

    assert within(recorded["api"], read_back(server.start("--no-worker").api)) == recorded["api"]
    pages, ids = signed_in(server), recorded["ids"]
    for kind, path in {"alert": "alerts/alert", "dashboard": "analytics/dashboard", "queue": "review/queue"}.items():
        assert MARK in pages.get(f"{path}/{ids[kind]}/change/").text
    assert f'class="text">{MARK}' in pages.get(f"review/queue/items/{ids['review_item']}/").text
    assert "whsec_" in pages.get(f"alerts/channel/{ids['channel']}/change/").text


@pytest.mark.without_database
def test_an_older_program_refuses_a_newer_database(embedded):
    server = embedded
    with closing(sqlite3.connect(server.folder / "data/evalhub.sqlite3")) as database, database:
        database.execute(
            "INSERT INTO django_migrations (app, name, applied) VALUES ('scoring', '9999_later', '2099-01-01')"
        )

    for command in (["serve", "--port", "0"], ["worker"]):
        code, output = server.run(*command)
        assert (code, "written by a newer evalhub" in output) == (1, True)


@pytest.mark.without_database
def test_no_field_is_stored_by_sqlite_in_a_way_that_postgresql_would_misread_in_a_restore():
    """SQLite has a duration in microseconds, which PostgreSQL would take for seconds."""
    kinds = {field.get_internal_type() for model in apps.get_models() for field in model._meta.concrete_fields}

    assert not kinds & {"DurationField", "GeneratedField"}
