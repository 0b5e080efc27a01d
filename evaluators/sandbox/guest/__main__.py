"""The fork server. It never sees source or data: it forks a confined child onto each socket that the host hands it.

Standard input is a socket to the host, which sends one JSON request at a time and waits for the answer. The server
ends when the host is gone, and its children end with it.
"""

import importlib
import importlib.util
import json
import os
import signal
import socket
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NoReturn

from . import confinement, landlock, python_runner
from .forking import each_in_a_fork
from .guards import remember_libraries
from .limits import LIBRARIES
from .python_environment import hide_unreadable_packages


def load_libraries(names: list[str]) -> None:
    """Import libraries here, once, so that no item pays for it."""
    missing = [name for name in names if name not in sys.modules and importlib.util.find_spec(name)]
    for name in missing:
        for module in LIBRARIES[name].modules:
            importlib.import_module(module)
        if name == "sklearn":
            # It finds its thread pools through /proc on first use, which a child cannot read.
            importlib.import_module("sklearn.utils.parallel")._get_threadpool_controller()
    if missing:
        remember_libraries()


def fork(channel: int, become: Callable[[], object]) -> int:
    if pid := os.fork():
        return pid
    try:
        for standard_stream in (0, 1, 2):
            os.dup2(channel, standard_stream)
        become()
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)


def add_sites(packages: list[str]) -> None:
    sys.path += sorted({os.path.dirname(path) for path in packages}.difference(sys.path))


def start_python(channel: int, libraries: list[str], packages: list[str], added: list[str], *, forking: bool) -> int:
    """Only the confined child imports what is `added`: such a package may read a `.env` file as it loads."""
    add_sites(added)
    load_libraries(libraries)
    # A child cannot list site-packages, so it needs current listings in the caches. A search in vain fills them all.
    importlib.util.find_spec("absent package")
    if added:
        list(importlib.import_module("importlib.metadata").distributions(name="absent"))
    ruleset, calls = confinement.python_ruleset((*packages, *added)), confinement.python_calls(forking=forking)

    def become() -> None:
        confinement.confine_python(ruleset, calls)
        hide_unreadable_packages()
        python_runner.serve(each_in_a_fork if forking else None)

    return fork(channel, become)


def start_deno(channel: int, command: list[str], environment: dict[str, str], readable: list[str], memory: int) -> int:
    ruleset = confinement.deno_ruleset(command[0], readable) if landlock.abi_version() else None

    def become() -> NoReturn:
        if ruleset is not None:
            confinement.confine_deno(ruleset, memory)
        os.execve(command[0], command, environment)

    pid = fork(channel, become)
    if ruleset is not None:
        os.close(ruleset)
    return pid


def stop(pid: int) -> int:
    """End a child and return its exit code. It is reaped only here, so its id cannot have been reused."""
    with suppress(ProcessLookupError):
        os.kill(pid, signal.SIGKILL)
    status = os.waitpid(pid, 0)[1]
    # Its forks die with it.
    with suppress(ChildProcessError):
        while True:
            os.waitpid(-pid, 0)
    return os.waitstatus_to_exitcode(status)


def main() -> None:
    settings = json.loads(sys.argv.pop())
    sys.path[:] = [path for path in sys.path if path != os.environ["PYTHONPATH"]]
    add_sites(settings["packages"])
    del os.environ["PYTHONPATH"]
    python_runner.prepare(settings["headers"])
    if landlock.abi_version():
        confinement.adopt_orphans()

    children: set[int] = set()
    host = socket.socket(fileno=os.dup(0))
    while True:
        data, channels, _, _ = socket.recv_fds(host, 65536, 1)
        if not data:
            break
        answer: dict[str, Any]
        match json.loads(data):
            case {"stop": pid}:
                children.remove(pid)
                answer = {"exit": stop(pid)}
            case {"python": libraries, "added": added, "forking": forking}:
                answer = {"pid": start_python(channels[0], libraries, settings["packages"], added, forking=forking)}
            case {"deno": deno}:
                answer = {"pid": start_deno(channels[0], **deno)}
        if "pid" in answer:
            children.add(answer["pid"])
        for channel in channels:
            os.close(channel)
        host.sendall(json.dumps(answer).encode())
    for pid in children:
        stop(pid)


with suppress(ConnectionError):
    main()
