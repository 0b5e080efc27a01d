"""Hands out confined children. A Python child is forked in a millisecond or two; a Deno one is worth keeping."""

import threading
import time
from contextlib import suppress
from pathlib import Path

from deno import find_deno_bin

from .child import Child
from .forkserver import ForkServer, SandboxUnavailableError
from .guest.limits import MEMORY_BYTES
from .program import Language, Program

_IDLE_SECONDS = 120
_MAX_IDLE_CHILDREN = 8
_DENO_FLAGS = ["--no-config", "--no-prompt", "--no-remote", "--no-npm", "--no-lock", "--no-code-cache"]
_DENO_ENVIRONMENT = {
    # A folder that cannot be made, so Deno finds no configuration and keeps its caches in memory.
    "HOME": "/proc/absent",
    "DENO_NO_PACKAGE_JSON": "1",
    "DENO_NO_UPDATE_CHECK": "1",
    "NO_COLOR": "1",
    "NODE_NO_WARNINGS": "1",
    "TZ": "UTC",
    "LANG": "en_US.UTF-8",
    "MALLOC_ARENA_MAX": "1",
}


class Pool:
    def __init__(self) -> None:
        # Forking with the libraries loaded is several times slower, so other source has a server without them.
        self._plain, self._science = ForkServer(), ForkServer()
        self._science_used_at = 0.0
        self._lock = threading.Lock()
        # Deno children, oldest first, with the program that each has loaded. A spare one has none yet.
        self._idle: list[tuple[Program | None, Child, float]] = []
        self._reaper: threading.Thread | None = None

    def take(self, program: Program, *, keep_spare: bool) -> Child:
        """A child with the program loaded. With `keep_spare`, the next new TypeScript source need not wait for Deno."""
        self._start_reaper()
        if program.language is Language.PYTHON:
            if program.libraries:
                self._science_used_at = time.monotonic()
            child = Child(self._science if program.libraries else self._plain, {"python": program.libraries})
        elif loaded := self._take_idle(program):
            return loaded
        else:
            child = self._take_idle(None) or self._start_deno()
            if keep_spare:
                threading.Thread(target=self._add_spare, daemon=True).start()
        child.load(program)
        return child

    def give_back(self, program: Program, child: Child) -> None:
        """Take back a child that has answered all that it was sent."""
        if child.is_alive and program.language is Language.TYPESCRIPT:
            self._keep(program, child)
        else:
            child.close()

    def _start_deno(self) -> Child:
        script = Path(__file__).parent / "guest" / "runner.js"
        heap = f"--v8-flags=--max-old-space-size={MEMORY_BYTES >> 20},--max-semi-space-size=64"
        command = [find_deno_bin(), "run", *_DENO_FLAGS, heap, str(script.resolve())]
        return Child(self._plain, {"deno": command, "environment": _DENO_ENVIRONMENT}, MEMORY_BYTES)

    def _add_spare(self) -> None:
        with suppress(SandboxUnavailableError):
            self._keep(None, self._start_deno())

    def _take_idle(self, program: Program | None) -> Child | None:
        with self._lock:
            for index, (loaded, child, _) in enumerate(self._idle):
                if loaded == program:
                    del self._idle[index]
                    return child
        return None

    def _keep(self, program: Program | None, child: Child) -> None:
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
