"""Hands out confined children. A native child is forked in a millisecond or two; a Deno one is worth keeping."""

import threading
import time
from contextlib import suppress
from pathlib import Path

from . import pyodide_cache
from .child import Child
from .choice import PythonSandbox, python_sandbox
from .deno_command import ENVIRONMENT, deno_command
from .forkserver import ForkServer, SandboxUnavailableError
from .guest.limits import MEMORY_BYTES
from .program import Language, Program

_IDLE_SECONDS = 120
_MAX_IDLE_CHILDREN = 8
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


class Pool:
    def __init__(self) -> None:
        # Forking with the libraries loaded is several times slower, so other source has a server without them.
        self._plain, self._science = ForkServer(), ForkServer()
        self._science_used_at = 0.0
        self._lock = threading.Lock()
        # Deno children, oldest first, with the program that each has loaded. A spare one has only a language.
        self._idle: list[tuple[Program | Language, Child, float]] = []
        self._reaper: threading.Thread | None = None

    def take(self, program: Program, *, keep_spare: bool) -> Child:
        """A child with the program loaded. With `keep_spare`, the next new source need not wait for Deno."""
        self._start_reaper()
        if program.language is Language.PYTHON and python_sandbox() is PythonSandbox.NATIVE:
            if program.libraries:
                self._science_used_at = time.monotonic()
            child = Child(self._science if program.libraries else self._plain, {"python": program.libraries})
        elif loaded := self._take_idle(program):
            return loaded
        else:
            child = self._take_idle(program.language) or self._start_deno(program.language)
            if keep_spare:
                threading.Thread(target=self._add_spare, args=[program.language], daemon=True).start()
        child.load(program)
        return child

    def give_back(self, program: Program, child: Child) -> None:
        """Take back a child that has answered all that it was sent."""
        if child.is_alive and child.is_shared and child.is_deno:
            self._keep(program, child)
        else:
            child.close()

    def _start_deno(self, language: Language) -> Child:
        if language is Language.TYPESCRIPT:
            readable = [_TYPESCRIPT_SCRIPT]
            command, memory = deno_command(_TYPESCRIPT_SCRIPT), MEMORY_BYTES
        else:
            folders = pyodide_cache.pyodide_folders()
            readable = [pyodide_cache.SCRIPT, *folders]
            command = deno_command(pyodide_cache.SCRIPT, folders=folders, v8_flags=_PYODIDE_V8_FLAGS)
            memory = _PYODIDE_RESIDENT_BYTES + MEMORY_BYTES
        deno = {"command": command, "environment": ENVIRONMENT, "readable": list(map(str, readable)), "memory": memory}
        return Child(self._plain, {"deno": deno}, memory)

    def _add_spare(self, language: Language) -> None:
        with suppress(SandboxUnavailableError):
            self._keep(language, self._start_deno(language))

    def _take_idle(self, program: Program | Language) -> Child | None:
        with self._lock:
            for index, (loaded, child, _) in enumerate(self._idle):
                if loaded == program:
                    del self._idle[index]
                    return child
        return None

    def _keep(self, program: Program | Language, child: Child) -> None:
        with self._lock:
            self._idle.append((program, child, time.monotonic()))
            oldest = self._idle.pop(0) if len(self._idle) > _MAX_IDLE_CHILDREN else None
        if oldest:
            oldest[1].close()

    def _start_reaper(self) -> None:
        with self._lock:
            if self._reaper is None:
                self._reaper = threading.Thread(target=self._reap, name="sandbox-reaper", daemon=True)
                self._reaper.start()

    def _reap(self) -> None:
        """Give back the memory of what has not been used for a while."""
        while True:
            time.sleep(_IDLE_SECONDS / 4)
            cutoff = time.monotonic() - _IDLE_SECONDS
            with self._lock:
                expired = [child for _, child, since in self._idle if since < cutoff]
                del self._idle[: len(expired)]
            for child in expired:
                child.close()
            if self._science_used_at < cutoff:
                self._science.close_if_childless()
