"""How long an import from a second evalhub takes, how much memory it needs, and what it costs the server meanwhile."""

import os
import subprocess
import time
from collections.abc import Iterator
from functools import partial

from tests.support.server import Server

from .data import Traffic
from .steps import Figure, fresh_server, seconds, send


def moving_in() -> Iterator[Figure]:
    """Four observations make a trace. The server that is imported into gets a request of 20 spans twice a second."""
    with fresh_server("--no-worker") as source, fresh_server("--no-worker") as server:
        traffic, stored = Traffic(over=(100_000, 30 * 86_400)), 0
        for rows in (1000, 100_000):
            send(source.api, traffic.requests(rows - stored))
            yield from _figures(source, server, rows)
            stored = rows


def _figures(source: Server, server: Server, rows: int) -> Iterator[Figure]:
    label, live, waits = f"Import of {rows:,} observations", Traffic(seed=rows), []
    started, environment = time.perf_counter(), source.client_environment | server.environment
    command = [server.command, "import", "langfuse"]
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
            waits.append(seconds(partial(send, server.api, [live.request(20)])))
            time.sleep(0.5)
        report = " ".join(process.communicate()[0].decode().split())
    assert f"Observations {rows:,} {rows:,}" in report, report
    usage = ended[2]
    yield Figure(label, time.perf_counter() - started, "s")
    yield Figure(f"{label}, CPU time of the command", usage.ru_utime + usage.ru_stime, "s")
    yield Figure(f"{label}, peak memory", usage.ru_maxrss * 1024 / 1e6, "MB")
    yield Figure(f"{label}, slowest ingestion request meanwhile", max(waits) * 1000, "ms")
