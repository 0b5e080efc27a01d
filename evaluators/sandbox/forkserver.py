"""The host's handle on a fork server, which is a new process with a clean environment and never a fork of Django."""

import json
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

from .guest.limits import LIBRARIES
from .packages import readable_paths
from .program import EntryPoint, Language, SandboxUnavailableError, header

_DISTRIBUTIONS = ("tzdata", *(library.distribution for library in LIBRARIES.values()))
_ANSWER_SECONDS = 120
_ENVIRONMENT = {
    "PYTHONPATH": str(Path(__file__).parent),
    "PYTHONHASHSEED": "0",
    "PYTHONUTF8": "1",
    "PYTHONTZPATH": "",
    "TZ": "UTC",
    "OPENBLAS_NUM_THREADS": "1",
    "OMP_NUM_THREADS": "1",
    "JOBLIB_MULTIPROCESSING": "0",
    # A plugin would be another package's code, run by the fork server.
    "PYDANTIC_DISABLE_PLUGINS": "__all__",
    # Each thread's own arena would take 64 MB of the address space that the memory limit counts.
    "MALLOC_ARENA_MAX": "1",
}


class ForkServer:
    """Starts on first use, and again if it has died. Threads may share it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None
        self._control: socket.socket | None = None
        self._children: set[int] = set()
        self.pid = 0

    def fork(self, request: dict[str, Any], channel: socket.socket) -> int:
        """Start a confined child that talks on `channel`, and return its process id."""
        with self._lock:
            answer = self._ask(request, channel) or self._restart_and_ask(request, channel)
            self._children.add(answer["pid"])
            return int(answer["pid"])

    def stop(self, pid: int) -> int | None:
        """End a child and return its exit code, or None if the server died and took the child with it."""
        with self._lock:
            if pid not in self._children:
                return None
            self._children.remove(pid)
            return self._ask({"stop": pid}).get("exit")

    def close_if_childless(self) -> None:
        with self._lock:
            if not self._children:
                self._close()

    def _ask(self, request: dict[str, Any], *channels: socket.socket) -> dict[str, Any]:
        """The server's answer, which is empty if it is not running."""
        if self._control is not None:
            with suppress(OSError):
                socket.send_fds(self._control, [json.dumps(request).encode()], [c.fileno() for c in channels])
                if answer := self._control.recv(65536):
                    return dict(json.loads(answer))
            self._close()
        return {}

    def _restart_and_ask(self, request: dict[str, Any], channel: socket.socket) -> dict[str, Any]:
        settings = {
            "packages": readable_paths(_DISTRIBUTIONS),
            "headers": [header(Language.PYTHON, entry_point) for entry_point in EntryPoint],
        }
        self._control, theirs = socket.socketpair()
        self._control.settimeout(_ANSWER_SECONDS)
        with theirs:
            # Isolated mode (-I) would ignore PYTHONHASHSEED, and the order of sets would differ between runs.
            command = [sys.executable, "-S", "-s", "-P", "-B", "-m", "guest", json.dumps(settings)]
            self._process = subprocess.Popen(
                command, stdin=theirs.fileno(), env=_ENVIRONMENT, cwd="/", start_new_session=True
            )
        self.pid = self._process.pid
        if answer := self._ask(request, channel):
            return answer
        raise SandboxUnavailableError("The sandbox did not start. The server's log has the cause.")

    def _close(self) -> None:
        if self._control is not None and self._process is not None:
            self._control.close()
            self._process.kill()
            self._process.wait()
        self._control = self._process = None
        self._children.clear()
