import sqlite3
from contextlib import closing

import pytest
from django.db import connections

from evalhub.db import space

pytestmark = pytest.mark.without_database


@pytest.fixture(params=["new", "made by 0.1.0"])
def database(request, db, tmp_path):
    """Of 5 MB, nearly all of which has been deleted."""
    (path := tmp_path / "evalhub.sqlite3").touch()
    if request.param != "new":
        with closing(sqlite3.connect(path)) as old:
            old.execute("PRAGMA journal_mode = WAL")
    own = connections.create_connection("default")
    own.settings_dict = own.settings_dict | {"NAME": path}
    usual, connections["default"] = connections["default"], own
    with own.cursor() as cursor:
        cursor.execute("CREATE TABLE texts (text)")
        cursor.execute("INSERT INTO texts VALUES ('kept'), ('erased'), (%s)", ["erased" * 900_000])
        cursor.execute("DELETE FROM texts WHERE text <> 'kept'")
    yield own
    own.close()
    connections["default"] = usual


def on_disk(folder):
    return b"".join(path.read_bytes() for path in folder.iterdir())


@pytest.mark.parametrize("clear", [space.give_back, space.forget_deleted])
def test_deleted_rows_leave_the_disk(database, tmp_path, clear):
    assert b"erased" in on_disk(tmp_path)

    clear()

    left = on_disk(tmp_path)
    assert (len(left) < 100_000, b"erased" in left, b"kept" in left) == (True, False, True)
    assert space.measure().shrinks_in_steps


def test_a_large_file_is_rewritten_only_when_asked(database, tmp_path, monkeypatch):
    monkeypatch.setattr(space, "_QUICK_REWRITE_BYTES", 0)
    before = space.measure()

    assert space.forget_deleted()
    assert b"erased" not in on_disk(tmp_path)
    assert space.measure().free == (0 if before.shrinks_in_steps else before.free)
    space.rewrite()
    assert len(on_disk(tmp_path)) < 100_000


def test_a_long_read_postpones_forgetting(database, tmp_path, monkeypatch):
    monkeypatch.setattr(space, "_CHECKPOINT_SECONDS", 0.01)
    with closing(sqlite3.connect(tmp_path / "evalhub.sqlite3")) as reader:
        reader.executescript("BEGIN; SELECT * FROM texts")
        assert not space.forget_deleted()

    assert space.forget_deleted()
