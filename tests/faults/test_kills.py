import random
import signal
import subprocess
from contextlib import suppress

import psutil
import pytest

from tests.support.api import IS_OK, TRACES, eventually
from tests.support.load import SLOW, Load
from tests.support.pages import signed_in
from tests.support.spans import export, span


def test_killing_server_and_worker_in_mid_run_loses_and_doubles_nothing(server):
    load, chance = Load(server.start()), random.Random(1)
    for _ in range(3):
        scored = len(server.api.scores())
        eventually(lambda: len(server.api.scores()) > scored)  # noqa: B023
        load.go_on(chance)
        server.kill()
        server.start()

    load.assert_all_scored_once()


@pytest.mark.without_database
def test_a_killed_worker_is_replaced_and_one_whose_server_is_killed_exits(server):
    load = Load(server.start())
    eventually(server.api.scores)
    first = server.own_worker()

    first.kill()
    second = eventually(lambda: (worker := server.own_worker()) != first and worker)
    load.assert_all_scored_once()
    server.process.kill()

    eventually(lambda: not second.is_running() or second.status() == "zombie")


@pytest.mark.without_database
def test_a_batch_survives_a_restart(server):
    api = server.start().api
    api.ingest(*(span() for _ in range(600)))
    batch = api.batch(api.evaluator(SLOW))
    eventually(api.scores)

    server.kill()

    api = server.start("--no-worker").api
    assert 0 < len(api.scores()) < 600
    server.add_worker()
    assert api.finished(batch)["completed"] == len(api.scores()) == 600


def test_killing_the_web_process_a_worker_and_a_sandbox_at_random_moments(server):
    load, chance = Load(server.start("--no-worker")), random.Random(2)
    server.add_worker()
    for victim in chance.sample(["web", "worker", "sandbox"] * 2, 6):
        load.go_on(chance)
        if victim == "web":
            server.process.kill()
            server.process.wait()
            server.start("--no-worker")
        elif victim == "worker":
            server.workers[-1].kill()
            server.add_worker()
        else:
            eventually(lambda: kill_a_sandbox(server.workers[-1]))

    load.go_on().assert_all_scored_once()


def kill_a_sandbox(worker):
    """A child of the worker's fork server."""
    with suppress(psutil.NoSuchProcess):
        for child in psutil.Process(worker.pid).children(recursive=True):
            if child.ppid() != worker.pid and child.status() != "zombie":
                child.kill()
                return True
    return False


def test_a_worker_that_is_frozen_past_its_lease_and_resumed_doubles_nothing(server):
    api = server.start("--no-worker").api
    api.ingest(*(span() for _ in range(6)))
    batch, frozen = api.batch(api.evaluator(SLOW.replace("0.002", "1"))), server.add_worker()
    # It has claimed its chunk, and is in the middle of an item and of no transaction.
    eventually(lambda: len(psutil.Process(frozen.pid).children(recursive=True)) > 1)
    frozen.send_signal(signal.SIGSTOP)
    server.add_worker()
    eventually(lambda: len(api.scores()) >= 2)
    frozen.send_signal(signal.SIGCONT)

    assert api.finished(batch)["completed"] == len({subject for subject, _ in api.verdicts()}) == len(api.scores()) == 6


@pytest.mark.without_database
def test_an_item_that_crashes_its_runner_every_time_ends_as_an_error(server):
    api = server.start().api
    crash = "import ctypes\n" + IS_OK.replace(
        "    return", "    ctx.observation.output == 'ok' or ctypes.string_at(0)\n    return"
    )
    api.rule(api.evaluator(crash))
    api.ingest(span(output="ok"), span(output="deadly"), span(output="ok"))

    eventually(lambda: len(api.executions()) == 3 and not api.executions(status="PENDING"))
    assert [row["status"] for row in api.executions()] == ["COMPLETED", "ERROR", "COMPLETED"]


@pytest.mark.without_database
def test_the_disk_fills_up_and_is_freed(server):
    disk = server.folder / "data"
    tables = (disk / "evalhub.sqlite3").read_bytes()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=30m", "tmpfs", disk]).returncode:
        pytest.skip("Mounting a small disk needs root.")
    try:
        (disk / "evalhub.sqlite3").write_bytes(tables)
        load, pages = Load(server.start()).go_on(), signed_in(server)
        with suppress(OSError):
            (disk / "ballast").write_bytes(bytes(40 * 2**20))
        eventually(lambda: load.answers[503] > 5)
        assert "disk is full" in server.api.post(TRACES, json=export(span(output="x" * 10**6))).json()["message"]
        probes = [server.api.get(f"/api/public/{name}") for name in ("health", "ready")]
        assert [(probe.status_code, probe.json()["status"]) for probe in probes] == [(503, "DISK_FULL")] * 2
        assert "disk is full" in pages.get("").text
        assert "database or disk is full" in server.log

        (disk / "ballast").unlink()
        eventually(lambda: server.api.get("/api/public/ready").status_code == 200)
        assert "disk is full" not in pages.get("").text
        load.go_on().assert_all_scored_once()
    finally:
        server.kill()
        subprocess.run(["umount", "--lazy", disk], check=True)
