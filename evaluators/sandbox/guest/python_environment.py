"""What Python source finds around it: its imports, its `print`, and plain words for what the kernel denies."""

import builtins
import io
import os
import socket
import sys
from collections.abc import Mapping, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

from . import guards
from .limits import FRAME_START, LIBRARIES, MAX_LOG_BYTES

_NETWORK_EVENTS = frozenset(
    {"socket.connect", "socket.bind", "socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr"}
)
_PROCESS_EVENTS = frozenset({"os.system", "os.fork", "os.forkpty", "os.exec", "os.posix_spawn", "subprocess.Popen"})

# The packages that the host lets this source import.
importable: list[str] = []


def write_all(data: bytes, descriptor: int = 1) -> None:
    while data:
        data = data[os.write(descriptor, data) :]


class Log(io.TextIOBase):
    """Standard output and error. Unbuffered, so that the host has the text even if the item never ends."""

    encoding = "utf-8"
    room = MAX_LOG_BYTES
    printed = ""

    def begin_item(self) -> None:
        self.room, self.printed = MAX_LOG_BYTES, ""

    def write(self, text: str) -> int:
        if self.room > 0:
            self.printed += text[: self.room]
            data = text[: self.room].encode(errors="replace").replace(FRAME_START, b" ")
            self.room -= len(data)
            write_all(data)
        return len(text)


def guarded_import(
    name: str,
    globals: Mapping[str, object] | None = None,
    locals: Mapping[str, object] | None = None,
    fromlist: Sequence[str] = (),
    level: int = 0,
) -> ModuleType:
    """`__import__` for the evaluator's own statements. Libraries import their dependencies as usual."""
    top = name.partition(".")[0]
    if not (level or top == "lib" or top in sys.stdlib_module_names or top in importable):
        raise ModuleNotFoundError(_why_not_importable(name, top))
    return __import__(name, globals, locals, fromlist, level)


def _why_not_importable(name: str, top: str) -> str:
    listed = f"the standard library, {', '.join(importable)} and shared modules as lib.NAME"
    advice = "An administrator can add a package with EVALHUB_SANDBOX_PACKAGES."
    if sys.platform == "emscripten":
        compiled = ", ".join(each for each, library in LIBRARIES.items() if not library.is_portable)
        return (
            f"{name!r} is not available. This server runs Python on Pyodide, which has {listed}. "
            f"Compiled packages ({compiled}) need the native sandbox, on Linux with Landlock. {advice}"
        )
    if top in LIBRARIES:
        return f"{top} is not installed on this server. Install evalhub with its `science` extra."
    return f"{name!r} is not available. Evaluators can import {listed}. {advice}"


class _ReadablePathFinder(PathFinder):
    @classmethod
    def find_spec(
        cls, fullname: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = super().find_spec(fullname, path, target)
        if path is None and spec and spec.origin:
            try:
                os.close(os.open(spec.origin, os.O_RDONLY))
            except PermissionError:
                return None
        return spec


def hide_unreadable_packages() -> None:
    """A library that tries an optional import expects ImportError, and the kernel would give PermissionError."""
    sys.meta_path[sys.meta_path.index(PathFinder)] = _ReadablePathFinder


def explain_denials(event: str, arguments: tuple[Any, ...]) -> None:
    """An audit hook. The kernel refuses these anyway, but with errors that read like a passing fault."""
    if event in _NETWORK_EVENTS or (event == "socket.__new__" and arguments[1] != socket.AF_UNIX):
        raise PermissionError("The network is off: evaluators cannot make network calls.")
    if event in _PROCESS_EVENTS:
        raise PermissionError("Evaluators cannot start processes.")


def evaluator_builtins() -> dict[str, Any]:
    return vars(builtins) | dict(guards.builtins()) | {"__import__": guarded_import, "exit": sys.exit, "quit": sys.exit}
