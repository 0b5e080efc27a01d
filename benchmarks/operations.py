"""Backing up, restoring and deleting a large project, and what ingestion notices of that and of slow pages."""

import os
import sqlite3
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing

import psutil

from tests.support import postgres
from tests.support.api import TRACES, Api
from tests.support.pages import signed_in
from tests.support.server import Server
from tests.support.spans import export, span

from .steps import Figure, fresh_server

MEGABYTES = int(os.environ.get("EVALHUB_BENCHMARK_MEGABYTES", 500))
_OTHER_KEYS = ("pk-lf-other", "sk-lf-other")
_ADD_PROJECT = (
    "from evalhub.projects.services import create_project, issue_key\n"
    "project = create_project('Other', None)\n"
    f"issue_key(project, 'key', 'full', public_key={_OTHER_KEYS[0]!r}, secret={_OTHER_KEYS[1]!r})"
)


def operations() -> Iterator[Figure]:
    with fresh_server() as server:
        server.run("manage", "shell", "--command", _ADD_PROJECT)
        other = Api(server.url, _OTHER_KEYS)
        for _ in range(MEGABYTES // 5):
            server.api.ingest(*(span(output=os.urandom(16_667).hex(" ")) for _ in range(100)))
        yield from _slow_readers(server, other)
        if not postgres.WANTED:
            yield from _backup(server)
            yield from _deletion(server, other)


def _longest_wait_ms(api: Api, goes_on: Callable[[], bool]) -> float:
    waits = []
    while goes_on():
        started = time.perf_counter()
        api.post(TRACES, json=export(span())).raise_for_status()
        waits.append(time.perf_counter() - started)
        time.sleep(0.05)
    return max(waits) * 1000


def _slow_readers(server: Server, other: Api) -> Iterator[Figure]:
    pages = signed_in(server)
    readers = [threading.Thread(target=pages.get, args=[f"traces/observation/?q=注文{n}"]) for n in range(24)]
    for reader in readers:
        reader.start()
    wait = _longest_wait_ms(other, lambda: any(reader.is_alive() for reader in readers))
    yield Figure("Longest ingestion request while 24 searches run", wait, "ms")


def _backup(server: Server) -> Iterator[Figure]:
    for command, folder in (("backup", "data"), ("restore", "restored")):
        environment = server.environment | {"EVALHUB_DATA_DIR": str(server.folder / folder)}
        arguments = [server.command, command, server.folder / "backup.zip"]
        process, peak = psutil.Popen(arguments, env=environment, stdout=subprocess.DEVNULL), 0
        while process.poll() is None:
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.02)
        assert not process.returncode, f"The {command} failed."
        yield Figure(f"Peak memory of a {command} of {MEGABYTES} MB", peak / 2**20, "MB")


def _deletion(server: Server, other: Api) -> Iterator[Figure]:
    path = server.folder / "data" / "evalhub.sqlite3"
    yield Figure("SQLite's file before a project's deletion", path.stat().st_size / 2**20, "MB")
    started = time.perf_counter()
    signed_in(server).submit("projects/project/delete/", name="Default")
    with closing(sqlite3.connect(path)) as database:
        left = "SELECT count(*) FROM projects_project WHERE is_deleted"
        wait = _longest_wait_ms(other, lambda: database.execute(left).fetchall() != [(0,)])
    yield Figure("Deleting the project and shrinking the file", time.perf_counter() - started, "s")
    yield Figure("Longest ingestion request meanwhile", wait, "ms")
    yield Figure("SQLite's file afterwards", path.stat().st_size / 2**20, "MB")
