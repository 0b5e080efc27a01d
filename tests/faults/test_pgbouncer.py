import time
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from django.db import OperationalError, connection

from evalhub.db.time_limit import reading_at_most
from evalhub.projects.models import Project
from tests.support import postgres
from tests.support.api import eventually
from tests.support.load import Load
from tests.support.pgbouncer import pooled
from tests.support.server import Server

pytestmark = pytest.mark.skipif(not postgres.WANTED, reason="This is part of the run on PostgreSQL.")
WAITING = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'"
LOCKS = "SELECT count(*) FROM pg_locks JOIN pg_database ON oid = database AND datname = current_database() WHERE "


def test_servers_start_together_after_one_was_killed_while_migrating(server, tmp_path):
    url = server.environment["DATABASE_URL"]
    with psycopg.connect(url, autocommit=True) as direct, psycopg.connect(url) as blocker, pooled(url) as through:
        direct.execute("ALTER TABLE alerts_channel DROP disabled_at, DROP disabled_because")
        direct.execute("DELETE FROM django_migrations WHERE app = 'alerts' AND name >= '0005'")
        blocker.execute("LOCK TABLE alerts_channel")
        server.environment["DATABASE_URL"] = through
        killed = server._spawn("serve", "--port", "0")
        eventually(lambda: direct.execute(WAITING).fetchone()[0])
        killed.kill()
        killed.wait()

        (tmp_path / "second").mkdir()
        with Server(tmp_path / "second", DATABASE_URL=through) as second, ThreadPoolExecutor() as threads:
            starts = [threads.submit(server.start), threads.submit(second.start, "--no-worker")]
            eventually(lambda: direct.execute(WAITING).fetchone()[0] == 3)
            blocker.rollback()
            logs = "".join(start.result().log for start in starts)

            assert (logs.count("Welcome"), logs.count("waits for it")) == (1, 2)
            assert direct.execute(f"{LOCKS} objsubid = 1").fetchone() == (0,)
            Load(second).go_on().assert_all_scored_once()
            assert "Traceback" not in server.log + second.log


def test_iterators_and_time_limits_work_and_leave_nothing_on_the_pools_connections(
    server, django_db_blocker, django_db_setup
):
    def use(through):
        """In a thread, which has a connection of its own."""
        connection.settings_dict = connection.settings_dict | {
            "PORT": psycopg.conninfo.conninfo_to_dict(through)["port"],
            "NAME": through.rpartition("/")[2],
        }
        Project.objects.bulk_create(Project(name="p", slug=f"p{number}") for number in range(50))
        counts = [Project.objects.filter(pk__lte=one.pk).count() for one in Project.objects.iterator(7)]
        with connection.cursor() as cursor, reading_at_most(0.2):
            jit = {cursor.execute("SELECT current_setting('jit')").fetchone() for _ in range(4)}
            started = time.monotonic()
            with pytest.raises(OperationalError, match="statement timeout"):
                cursor.execute("SELECT pg_sleep(30)")
        connection.close()
        return counts, jit, time.monotonic() - started < 20

    with pooled(server.environment["DATABASE_URL"]) as through, django_db_blocker.unblock():
        with ThreadPoolExecutor() as thread:
            assert thread.submit(use, through).result() == (list(range(1, 51)), {("off",)}, True)

        left = "SELECT current_setting('jit'), current_setting('statement_timeout'), count(*) FROM pg_cursors"
        with psycopg.connect(through, autocommit=True, prepare_threshold=None) as other:
            assert {other.execute(left).fetchone() for _ in range(8)} == {("on", "0", 0)}
