"""An upgrade, a backup and a restore, each killed at its worst moment."""

import os
import signal
import sqlite3
import subprocess
import sys
import zipfile
from contextlib import closing

import pytest

from tests.support.needs import ROOT
from tests.support.server import Server

pytestmark = pytest.mark.without_database
# Runs the command, and sends itself SIGKILL when the named function is called for the nth time.
KILLING = """
import itertools, os, pkgutil, sys
from evalhub.site.cli import main
owner, name, nth = pkgutil.resolve_name(sys.argv[1]), sys.argv[2], int(sys.argv[3])
real, calls = getattr(owner, name), itertools.count(1)
setattr(owner, name, lambda *a, **k: os.kill(os.getpid(), 9) if next(calls) == nth else real(*a, **k))
main(sys.argv[4:])
"""


def kill_at(server, owner, name, nth, *command):
    done = subprocess.run([sys.executable, "-c", KILLING, owner, name, str(nth), *command], env=server.environment)
    assert done.returncode == -signal.SIGKILL


def dump(folder):
    with closing(sqlite3.connect(folder / "evalhub.sqlite3")) as database:
        return list(database.iterdump())


def sizes(folder):
    return {path.name: path.stat().st_size for path in folder.iterdir()}


def test_an_upgrade_that_is_killed_leaves_the_data_as_the_earlier_release_had_it(new_server):
    zipfile.ZipFile(ROOT / "tests/releases/0.1.0.zip").extractall(data := new_server.folder / "data")
    before = dump(data)

    kill_at(new_server, "django.db.migrations.recorder:MigrationRecorder", "record_applied", 3, "serve", "--port", "0")

    assert dump(data) == before


def test_a_killed_backup_or_restore_leaves_nothing_and_the_next_has_the_media_and_no_deleted_text(server, tmp_path):
    data, picture = server.folder / "data", os.urandom(100_000)
    with closing(sqlite3.connect(data / "evalhub.sqlite3")) as database:
        database.executescript(
            "INSERT INTO projects_project (id, name, slug, is_demo, is_deleted, lease, tidy_at, created_at) "
            "VALUES (1, 'Shop', 'shop', 0, 0, '', '2026-01-01', '2026-01-01');"
            "INSERT INTO media_media (project_id, public_id, content_type, size, uploaded_at, check_at) "
            "VALUES (1, 'abc', '', 1, '2026-01-01', '2026-01-01'), (1, 'lost', '', 1, '2026-01-01', '2026-01-01');"
            "PRAGMA secure_delete = OFF; CREATE TABLE gone AS SELECT zeroblob(50000), 'long deleted'; DROP TABLE gone"
        )
    (data / "media/1/ab").mkdir(parents=True)
    (data / "media/1/ab/abc").write_bytes(picture)
    (backups := tmp_path / "backups").mkdir()
    (tmp_path / "new").mkdir()
    new, restored = Server(tmp_path / "new"), tmp_path / "new/data"

    kill_at(server, "os", "link", 1, "backup", backups / "a.zip")
    assert sizes(backups) == {}
    code, said = server.run("backup", backups / "a.zip")
    assert (code, "Left out 1 media file " in said, list(sizes(backups))) == (0, True, ["a.zip"])
    assert b"long deleted" not in zipfile.ZipFile(backups / "a.zip").read("evalhub.sqlite3")

    kill_at(new, "tarfile", "open", 1, "restore", backups / "a.zip")
    assert sum(sizes(restored).values()) < 50_000
    assert new.run("restore", backups / "a.zip")[0] == 0
    assert (restored / "media/1/ab/abc").read_bytes() == picture
    rows = [[line for line in dump(one) if line.startswith('INSERT INTO "media_media"')] for one in (restored, data)]
    assert (rows[0], len(rows[0])) == (rows[1], 2)
