"""Diagnostics and formatting for the editor. The tools read the source on standard input, and no configuration."""

import ast
import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass

from deno import find_deno_bin
from ruff import find_ruff_bin

from ..kinds import Code
from ..sandbox import Failure, Language, Program
from ..sandbox.program import MAX_SOURCE_BYTES
from .hints import header_names
from .pasting import parse_python

_SECONDS = 10
_PYTHON_VERSION = f"py3{sys.version_info.minor}"
_CLOCK = "This reads the clock, so the same observation may get another score tomorrow."
_RANDOM = "This is random and not seeded, so the same observation may get another score next time."
_PYTHON_CLOCK = re.compile(
    r"time\.(time|monotonic|perf_counter)(_ns)?|(datetime\.(datetime|date)|pandas\.Timestamp)\.(now|utcnow|today)"
)
_PYTHON_CLOCK_BY_DEFAULT = ("time.localtime", "time.gmtime", "time.ctime")
_PYTHON_UNSEEDABLE = re.compile(r"uuid\.uuid[14]|os\.urandom|secrets\.(?!compare_digest)\w+|random\.SystemRandom")
_PYTHON_RANDOM = re.compile(r"(random|numpy\.random)\.(\w+)")
_SEEDERS = ("seed", "Random", "default_rng", "RandomState", "Generator")
_SCRIPT_NOISE = re.compile(r"""//.*|/\*[\s\S]*?\*/|"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'""")
_SCRIPT_WARNINGS = {
    r"\bDate\.now\b|\bnew Date\b(?!\s*\(\s*[^)\s])|\bperformance\.now\b|\bTemporal\.Now\b": _CLOCK,
    r"\bMath\.random\b|\bcrypto\.(randomUUID|getRandomValues)\b": _RANDOM,
}


class UnformattableError(Exception):
    pass


@dataclass(frozen=True)
class Diagnostic:
    line: int
    # "error" or "warning".
    severity: str
    message: str


def diagnose(program: Code, load: Callable[[Code], Failure | None] = Code.check) -> list[Diagnostic]:
    found = []
    if program.language is Language.TYPESCRIPT:
        found = list(_script_warnings(program.source))
    elif program.size <= MAX_SOURCE_BYTES:
        found = [*_ruff(program.source), *_python_warnings(program.source)]
    # Loading finds what no linter does: a library that is not there, a missing entry point, non-erasable syntax.
    if not any(diagnostic.severity == "error" for diagnostic in found) and (failure := load(program)):
        found.append(Diagnostic(failure.line or 1, "error", failure.message))
    return sorted(set(found), key=lambda diagnostic: (diagnostic.line, diagnostic.message))


def reformat(program: Program) -> str:
    if program.language is Language.PYTHON:
        command = [find_ruff_bin(), "format", "--isolated", "--no-cache", "--line-length=100", "-"]
    else:
        command = [find_deno_bin(), "fmt", "--no-config", "--ext=ts", "--line-width=100", "-"]
    with suppress(subprocess.TimeoutExpired):
        if program.size <= MAX_SOURCE_BYTES and not (done := _run(command, program.source)).returncode:
            return done.stdout
    raise UnformattableError("The source cannot be formatted until its syntax errors are fixed.")


def _run(command: list[str], source: str) -> subprocess.CompletedProcess[str]:
    with tempfile.TemporaryDirectory() as empty:
        environment = {"HOME": empty, "NO_COLOR": "1", "DENO_NO_UPDATE_CHECK": "1"}
        return subprocess.run(
            command, input=source, capture_output=True, encoding="utf-8", cwd=empty, env=environment, timeout=_SECONDS
        )


def _ruff(source: str) -> Iterator[Diagnostic]:
    builtins = json.dumps(header_names(Language.PYTHON))
    options = ["--isolated", "--no-cache", "--select=F", "--output-format=json", f"--config=builtins={builtins}"]
    with suppress(subprocess.TimeoutExpired):
        report = _run([find_ruff_bin(), "check", *options, "--target-version", _PYTHON_VERSION, "-"], source).stdout
        for item in json.loads(report or "[]"):
            is_fatal = item["code"] in (None, "invalid-syntax", "F821")
            yield Diagnostic(item["location"]["row"], "error" if is_fatal else "warning", item["message"])


def _python_warnings(source: str) -> Iterator[Diagnostic]:
    nodes = list(ast.walk(parse_python(source)))
    imported: dict[str, str] = {}
    for node in nodes:
        if isinstance(node, ast.Import):
            imported |= {alias.asname: alias.name for alias in node.names if alias.asname}
        elif isinstance(node, ast.ImportFrom):
            imported |= {alias.asname or alias.name: f"{node.module}.{alias.name}" for alias in node.names}
    calls = [(_dotted(node.func, imported), node) for node in nodes if isinstance(node, ast.Call)]
    seeded = {name.removesuffix(".seed") for name, call in calls if name.endswith(".seed") and _has_arguments(call)}
    for name, call in calls:
        if _PYTHON_CLOCK.fullmatch(name) or (name in _PYTHON_CLOCK_BY_DEFAULT and not _has_arguments(call)):
            yield Diagnostic(call.lineno, "warning", _CLOCK)
        elif _PYTHON_UNSEEDABLE.fullmatch(name) or _is_unseeded(name, call, seeded):
            yield Diagnostic(call.lineno, "warning", _RANDOM)


def _is_unseeded(name: str, call: ast.Call, seeded_modules: set[str]) -> bool:
    if not (found := _PYTHON_RANDOM.fullmatch(name)):
        return False
    return not _has_arguments(call) if found[2] in _SEEDERS else found[1] not in seeded_modules


def _has_arguments(call: ast.Call) -> bool:
    return bool(call.args or call.keywords)


def _dotted(node: ast.expr, imported: dict[str, str]) -> str:
    parts: list[str] = []
    while isinstance(node, ast.Attribute):
        parts.insert(0, node.attr)
        node = node.value
    return ".".join([imported.get(node.id, node.id), *parts]) if isinstance(node, ast.Name) else ""


def _script_warnings(source: str) -> Iterator[Diagnostic]:
    code = _SCRIPT_NOISE.sub(lambda noise: "0" + "\n" * noise[0].count("\n"), source[:MAX_SOURCE_BYTES])
    for number, line in enumerate(code.split("\n"), 1):
        for pattern, text in _SCRIPT_WARNINGS.items():
            if re.search(pattern, line):
                yield Diagnostic(number, "warning", text)
