import sqlite3
import tracemalloc

import click
import pytest
from django.db import connections
from django.db.backends.base import base
from django.db.models import Value
from django.db.models.functions import Repeat

from evalhub.db.backends.sqlite3 import base as sqlite
from evalhub.db.time_limit import reading_at_most
from evalhub.projects.models import Project
from evalhub.site.cli.schema import migrate
from tests.support import postgres

ON_SQLITE = pytest.mark.skipif(postgres.WANTED, reason="This is part of the run on SQLite.")


@pytest.fixture
def refusal(db, monkeypatch, tmp_path):
    """What a start on a new connection says."""

    def start(**settings):
        name = {} if postgres.WANTED else {"NAME": tmp_path / "new.sqlite3"}
        other = connections.create_connection("default")
        other.settings_dict = other.settings_dict | name | settings
        monkeypatch.setattr(base, "RAN_DB_VERSION_CHECK", set())
        monkeypatch.setattr("evalhub.site.cli.schema.connections", {"default": other})
        with pytest.raises(click.ClickException) as caught:
            migrate()
        other.close()
        return caught.value.message

    return start


@ON_SQLITE
@pytest.mark.parametrize("version", [(3, 31, 1), (3, 34, 1)])
def test_an_old_sqlite_is_refused_with_what_is_needed(refusal, monkeypatch, version):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", version)

    assert "evalhub needs 3.35 or later. Use a Python with a newer SQLite" in refusal()


@ON_SQLITE
def test_a_sqlite_without_a_feature_is_refused_by_its_name(refusal, monkeypatch):
    feature = "FTS5 with the trigram tokenizer"
    monkeypatch.setitem(sqlite._FEATURES, feature, sqlite._FEATURES[feature].replace("trigram", "absent"))

    assert f"without {feature}, which evalhub needs" in refusal()


@pytest.mark.skipif(not postgres.WANTED, reason="This is part of the run on PostgreSQL.")
def test_an_old_postgresql_or_one_in_another_encoding_is_refused(refusal, monkeypatch):
    url = postgres.new_database(postgres.shared_address(), "template0 ENCODING 'LATIN1' LOCALE 'C'")
    assert "encoding is LATIN1" in refusal(NAME=url.rpartition("/")[2])

    monkeypatch.setattr(type(connections["default"]), "get_database_version", lambda _: (13, 9))
    assert "PostgreSQL 14 or later is required (found 13.9)" in refusal()


def test_an_iterator_holds_a_chunk_at_a_time_and_lets_other_queries_run(db):
    Project.objects.bulk_create(Project(name="p", slug=f"p{number}") for number in range(300))
    large = Project.objects.annotate(text=Repeat(Value("x"), 100_000)).values_list("slug", "text")

    tracemalloc.start()
    slugs = [slug for slug, _ in large.iterator(5) if slug != "p7" or next(large.iterator(1))]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert slugs == [f"p{number}" for number in range(300)]
    assert peak < 15 * 2**20


@pytest.mark.skipif(not postgres.WANTED, reason="This is part of the run on PostgreSQL.")
def test_the_limit_of_a_read_does_not_outlast_it_within_a_transaction(db):
    with connections["default"].cursor() as cursor:
        with reading_at_most(60):
            assert cursor.execute("SELECT current_setting('statement_timeout')").fetchone() != ("0",)

        assert cursor.execute("SELECT current_setting('statement_timeout')").fetchone() == ("0",)
