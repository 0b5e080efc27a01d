"""Hands out confined children. Idle ones are kept for a while, each with its program loaded."""

import threading
import time
from collections import deque
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import NamedTuple

import psutil

from . import pyodide_cache
from .child import Child
from .choice import PythonSandbox, python_sandbox
from .deno_command import ENVIRONMENT, deno_command
from .forkserver import ForkServer
from .guest.limits import LIBRARIES, MEMORY_BYTES
from .packages import added_packages, readable_paths
from .program import Language, Program, SandboxUnavailableError

# A native child starts in a few milliseconds. Deno, the libraries and added packages take far longer.
_IDLE_SECONDS, _NATIVE_IDLE_SECONDS = 120, 10
# What idle children may add up to: 10 on Pyodide, about 60 for TypeScript, or 128 native ones that have grown little.
_MAX_IDLE_BYTES = min(2048 * 2**20, psutil.virtual_memory().total // 3)
_LEAST_BYTES = 16 * 2**20
# The part of what a Deno process adds that is the program's own code, which all of them share.
_DENO_SHARED_BYTES = 16 * 2**20
# A new child costs as much as forking for a few items.
_FEW_ITEMS, _FORKED_ITEMS = 10, 500
_TYPESCRIPT_SCRIPT = Path(__file__).resolve().parent / "guest" / "runner.js"
# What the interpreter takes before it has any source: of WebAssembly's memory, and of the whole process's.
_PYODIDE_HEAP_BYTES = 32 * 1024 * 1024
_PYODIDE_RESIDENT_BYTES = 256 * 1024 * 1024
_PYODIDE_V8_FLAGS = [
    # Pages of 64 KiB. Beyond them Python raises MemoryError.
    f"--wasm-max-mem-pages={(_PYODIDE_HEAP_BYTES + MEMORY_BYTES) >> 16}",
    # In KiB, of the main thread's 8 MiB. With less, deep recursion can crash before Python raises RecursionError.
    "--stack-size=7000",
]


class _Kind(NamedTuple):
    """What sets children apart before they have a program."""

    language: Language
    is_native: bool
    libraries: tuple[str, ...]
    # The distributions that it may read, of those that an administrator added.
    added: tuple[str, ...]


class _Idle(NamedTuple):
    # The program that it has loaded, or the kind of a spare one.
    use: Program | _Kind
    child: Child
    size: int
    until: float


def _added_for(program: Program) -> tuple[str, ...]:
    added = added_packages()
    return tuple(sorted({added[name] for name in program.packages if name in added}))


class Pool:
    def __init__(self) -> None:
        # Forking with the libraries loaded is several times slower, so other source has a server without them.
        self._plain, self._science = ForkServer(), ForkServer()
        self._science_used_at = 0.0
        self._lock = threading.Lock()
        # Oldest first.
        self._idle: list[_Idle] = []
        # Programs that have just spent a child on a few items. Their next one forks for each item.
        self._spending: deque[Program] = deque(maxlen=100)
        self._wanted_spares: SimpleQueue[_Kind] = SimpleQueue()
        self._keeper: threading.Thread | None = None

    def take(self, program: Program, *, keep_spare: bool) -> Child:
        """A child with the program loaded. With `keep_spare`, the next new source need not wait for one to start."""
        self._start_keeper()
        is_native = program.language is Language.PYTHON and python_sandbox() is PythonSandbox.NATIVE
        libraries = tuple(sorted(program.packages & LIBRARIES.keys())) if is_native else ()
        kind = _Kind(program.language, is_native, libraries, _added_for(program) if is_native else ())
        if kind.libraries:
            self._science_used_at = time.monotonic()
        if loaded := self._take_idle(program, is_native=is_native):
            return loaded
        if is_native and self._was_spending(program):
            child = self._start(kind, forking=True)
        else:
            child = self._take_idle(kind, is_native=is_native) or self._start(kind)
            if keep_spare:
                self._wanted_spares.put(kind)
        child.load(program)
        return child

    def give_back(self, program: Program, child: Child) -> None:
        """Take back a child that has answered all that it was sent, or is spent."""
        if child.is_spent and child.served < _FEW_ITEMS:
            with self._lock:
                self._spending.append(program)
        # Only a child that does not fork can show that the items have stopped changing libraries.
        if child.is_spent or not child.is_alive or (child.is_forking and child.served > _FORKED_ITEMS):
            child.close()
        else:
            self._keep(program, child)

    def _was_spending(self, program: Program) -> bool:
        with self._lock, suppress(ValueError):
            self._spending.remove(program)
            return True
        return False

    def _start(self, kind: _Kind, *, forking: bool = False) -> Child:
        if kind.is_native:
            request = {"python": kind.libraries, "added": readable_paths(kind.added), "forking": forking}
            return Child(self._science if kind.libraries else self._plain, request)
        if kind.language is Language.TYPESCRIPT:
            readable = [_TYPESCRIPT_SCRIPT, _TYPESCRIPT_SCRIPT.with_name("typescript")]
            command, memory = deno_command(_TYPESCRIPT_SCRIPT), MEMORY_BYTES
        else:
            folders = pyodide_cache.pyodide_folders()
            readable = [pyodide_cache.SCRIPT, *folders]
            command = deno_command(pyodide_cache.SCRIPT, folders=folders, v8_flags=_PYODIDE_V8_FLAGS)
            memory = _PYODIDE_RESIDENT_BYTES + MEMORY_BYTES
        deno = {"command": command, "environment": ENVIRONMENT, "readable": list(map(str, readable)), "memory": memory}
        return Child(self._plain, {"deno": deno}, memory)

    def _take_idle(self, use: Program | _Kind, *, is_native: bool) -> Child | None:
        with self._lock:
            for index, idle in enumerate(self._idle):
                if idle.use == use and idle.child.is_deno != is_native:
                    return self._idle.pop(index).child
        return None

    def _keep(self, use: Program | _Kind, child: Child) -> None:
        size = max(child.added_bytes() - (_DENO_SHARED_BYTES if child.is_deno else 0), _LEAST_BYTES)
        is_slow_to_start = child.is_deno or (isinstance(use, Program) and _added_for(use))
        until = time.monotonic() + (_IDLE_SECONDS if is_slow_to_start else _NATIVE_IDLE_SECONDS)
        with self._lock:
            self._idle.append(_Idle(use, child, size, until))
        self._close_needless()

    def _close_needless(self) -> None:
        """Those that have waited too long, and the oldest of too many."""
        with self._lock:
            now, excess = time.monotonic(), sum(idle.size for idle in self._idle) - _MAX_IDLE_BYTES
            needless = []
            for idle in self._idle.copy():
                if excess > 0 or idle.until < now:
                    excess -= idle.size
                    self._idle.remove(idle)
                    needless.append(idle.child)
        for child in needless:
            child.close()

    def _start_keeper(self) -> None:
        with self._lock:
            if self._keeper is None:
                self._keeper = threading.Thread(target=self._keep_house, name="sandbox-pool", daemon=True)
                self._keeper.start()

    def _keep_house(self) -> None:
        """Start spare children, and give back the memory of what has not been used for a while."""
        while True:
            with suppress(Empty, SandboxUnavailableError, OSError):
                kind = self._wanted_spares.get(timeout=_NATIVE_IDLE_SECONDS / 2)
                if all(idle.use != kind for idle in self._idle.copy()):
                    self._keep(kind, self._start(kind))
            self._close_needless()
            if self._science_used_at < time.monotonic() - _IDLE_SECONDS:
                self._science.close_if_childless()
