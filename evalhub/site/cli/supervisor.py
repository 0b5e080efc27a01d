"""Keeps a worker running as the web server's child.

Its standard input is a pipe, which closes however this process ends, and the worker ends with it.
"""

import ctypes
import gc
import logging
import os
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
from django.db import DatabaseError, connections
from django.urls import get_resolver

from evalhub.work import wakeups
from evalhub.work.wakeups import Kind
from scoring.executions import health

from .worker import work

logger = logging.getLogger(__name__)

_RESTART_SECONDS = 1
_STOP_SECONDS = 8


@contextmanager
def supervised_worker(listener: socket.socket, *, may_fork: bool) -> Iterator[None]:
    """`may_fork` says that this process has done no work yet, so it has no thread, sandbox or broker connection."""
    stopping = threading.Event()
    lock = threading.Lock()
    child = _fork(listener) if may_fork and sys.platform == "linux" else _spawn()
    # Pages should not call it missing while it starts. On a full disk the server starts all the same, and says so.
    with suppress(DatabaseError):
        health.beat(child.pid, Kind)

    def restart_when_dead() -> None:
        nonlocal child
        while True:
            code = child.wait()
            if stopping.wait(_RESTART_SECONDS):
                return
            logger.error("The worker ended with code %s. Starting another.", code)
            with suppress(DatabaseError):
                health.sign_off(child.pid)
            with lock:
                if not stopping.is_set():
                    child = _spawn()

    threading.Thread(target=restart_when_dead, daemon=True).start()
    try:
        yield
    finally:
        with lock:
            stopping.set()
        with suppress(psutil.NoSuchProcess):
            child.terminate()
            if psutil.wait_procs([child], _STOP_SECONDS)[1]:
                child.kill()
        with suppress(DatabaseError):
            health.sign_off(child.pid)


def _fork(listener: socket.socket) -> psutil.Process:
    """A fork has nothing to load, and shares the memory of what is loaded by now."""
    get_resolver().reverse_dict  # noqa: B018
    wakeups.transport()
    connections.close_all()
    gc.freeze()
    theirs, ours = os.pipe()
    if pid := os.fork():
        os.close(theirs)
        return psutil.Process(pid)
    try:
        listener.close()
        os.close(ours)
        os.dup2(theirs, 0)
        _show_as(b"evalhub\0worker")
        work(list(Kind), with_parent=True)
    except Exception:
        logger.exception("The worker has failed.")
    finally:
        os._exit(1)


def _spawn() -> psutil.Process:
    return psutil.Popen([sys.executable, "-P", "-m", "evalhub", "worker", "--with-parent"], stdin=subprocess.PIPE)


def _show_as(arguments: bytes) -> None:
    """Overwrite the command line that `ps` shows, which would be the web server's."""
    start, end = map(int, Path("/proc/self/stat").read_text().rpartition(")")[2].split()[45:47])
    if len(arguments) < end - start:
        ctypes.memmove(start, arguments.ljust(end - start, b"\0"), end - start)
