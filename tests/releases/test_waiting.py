"""What starts during an upgrade waits for it, and whoever waits is told why."""

import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from tests.support.api import eventually

# Runs the command with a report each twentieth of a second.
TALKATIVE = """
import sys
from evalhub.site.cli import main, schema
schema._SECONDS_BETWEEN_REPORTS = 0.05
main(sys.argv[1:])
"""


@pytest.mark.without_database
def test_a_server_and_a_worker_wait_for_an_upgrade_and_the_server_takes_over_when_it_is_given_up(server):
    with closing(sqlite3.connect(server.folder / "data/evalhub.sqlite3")) as other, server.log_path.open("a") as log:
        other.executescript(
            "ALTER TABLE alerts_channel DROP disabled_at; ALTER TABLE alerts_channel DROP disabled_because;"
            "DELETE FROM django_migrations WHERE app = 'alerts' AND name >= '0005'; BEGIN IMMEDIATE"
        )
        command = [sys.executable, "-c", TALKATIVE, "serve", "--port", "0", "--no-worker"]
        server.process = subprocess.Popen(command, env=server.environment, stdout=log, stderr=log)
        server.add_worker()

        eventually(lambda: "waiting for another process" in server.log and "The worker waits" in server.log)
        assert "is running" not in server.log
        other.rollback()

    eventually(lambda: "evalhub is running" in server.log and "The worker is running" in server.log)
    assert "If this is stopped, the data stays as it was." in server.log
    assert "cannot use the database" not in server.log.lower()
