"""Runs one Python source over items, inside a confined child."""

import ast
import dataclasses
import importlib
import inspect
import io
import json
import linecache
import mimetypes
import numbers
import os
import re
import sys
import time
import traceback
from collections.abc import Callable, Iterator, Mapping
from decimal import Decimal
from functools import lru_cache
from types import CodeType, ModuleType
from typing import Any

from . import event_loop
from .guarding import add_guards
from .guards import remember_libraries
from .limits import FRAME_START, MAX_MESSAGE_LENGTH, MAX_RESULT_BYTES
from .python_context import build, declare, unsent_reads
from .python_environment import Log, evaluator_builtins, explain_denials, importable, write_all
from .schema_checks import remember_valid_schemas
from .shared_modules import SharedModules
from .top_level import TopLevel, reseed

FILENAME = "evaluator.py"
_OWN_FILE = re.compile(r"evaluator\.py|lib/\w+\.py").fullmatch
_ENTRY_POINTS = {"evaluate": ["evaluate"], "perform_eval": ["perform_eval", "performEval"]}
# Loaded in the fork server, since most evaluators would otherwise load them again in every child.
_COMMON_MODULES = ["difflib", "fractions", "hashlib", "statistics", "string", "unicodedata", "urllib.parse"]

_header: dict[str, Any] = {}


def prepare(headers: list[str]) -> None:
    """Define the headers' names, once, in the fork server."""
    module = sys.modules["header"] = ModuleType("header")
    for text in headers:
        exec(text, vars(module))
    assign_fields = module.Score.__init__

    def keywords_only(self: object, *args: Any, **kwargs: Any) -> None:
        if args:
            raise TypeError('Score takes keywords only, as in Score(name="correct", value=True).')
        assign_fields(self, **kwargs)

    module.Score.__init__ = keywords_only
    _header.update((name, value) for name, value in vars(module).items() if not name.startswith("__"))
    declare(_header)
    for name in _COMMON_MODULES:
        importlib.import_module(name)
    # A child cannot read the system's tables, so only Python's own counts.
    mimetypes.knownfiles.clear()
    _header["__builtins__"] = evaluator_builtins()
    # With the usual 512, source that has more patterns would compile each of them at every use.
    re._MAXCACHE = 8192  # type: ignore[attr-defined]
    remember_libraries()


def serve(isolate: Callable[[Iterator[bytes]], Iterator[bytes]] | None = None) -> None:
    """`isolate` gives each item a process of its own."""
    lines = open(0, "rb", buffering=1 << 16, closefd=False)  # noqa: SIM115
    log = Log()
    sys.stdin, sys.stdout, sys.stderr = io.StringIO(), log, log
    sys.addaudithook(explain_denials)
    reseed()
    _send('{"started": true}')

    program = json.loads(lines.readline())
    importable.extend(program["importable"])
    try:
        code, modules = _compile(program["source"], program["modules"])
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        _send(json.dumps(_failure("INVALID_SOURCE", error, program["main_file"])))
        return
    event_loop.install()
    remember_valid_schemas()
    top_level = TopLevel(code, modules, _header, log, is_forked=bool(isolate))
    _send('{"shared": true}')

    items = _with_parameters(lines)
    for item in isolate(items) if isolate else items:
        parameters, _, line = item.partition(b"\n")
        arguments = json.loads(line)
        started = time.perf_counter()
        body = _run_item(top_level, program, arguments, parameters)
        if unsent_reads:
            body = json.dumps({"value": None, "unsent": unsent_reads[0]})
            unsent_reads.clear()
        spent = "" if top_level.leave() else '"spent": true, '
        _send(f'{{{spent}"ms": {(time.perf_counter() - started) * 1000:.3f}, {body[1:]}')
        if spent:
            break
    os._exit(0)


def _send(frame: str) -> None:
    write_all(FRAME_START + frame.encode(errors="surrogatepass") + b"\n")


def _with_parameters(lines: Iterator[bytes]) -> Iterator[bytes]:
    """Put the parameters in force on a line before each item, since the item may go to a fork that is older."""
    parameters = b"\n"
    for line in lines:
        if line.startswith(b"{"):
            parameters = line
        else:
            yield parameters + line


def _compile(source: str, modules: dict[str, str]) -> tuple[CodeType, SharedModules]:
    """A module's syntax error is raised by its import, which gives the evaluator's line."""
    files = {f"lib.{name}": f"lib/{name}.py" for name in modules}
    trees = {"evaluator": _parse(source, FILENAME)}
    compiled: dict[str, CodeType | SyntaxError] = {}
    for (name, filename), text in zip(files.items(), modules.values(), strict=True):
        try:
            trees[name] = _parse(text, filename)
            # Some errors, such as a `return` outside a function, show only now.
            compile(trees[name], filename, "exec")
        except SyntaxError as error:
            compiled[name] = error
    add_guards(trees)
    compiled = {name: compiled.get(name) or compile(trees[name], filename, "exec") for name, filename in files.items()}
    return compile(trees["evaluator"], FILENAME, "exec"), SharedModules(compiled, _header)


def _parse(source: str, filename: str) -> ast.Module:
    linecache.cache[filename] = (0, None, source.splitlines(keepends=True), filename)
    return ast.parse(source.removeprefix("\ufeff"), filename)


def _run_item(top_level: TopLevel, program: dict[str, Any], arguments: list[Any] | None, parameters: bytes) -> str:
    """Call the source's entry point, and return the frame as a JSON object."""
    entry_point, code_on_error = program["entry_point"], "INVALID_SOURCE"
    try:
        namespace = top_level.enter()
        entry = next((namespace[name] for name in _ENTRY_POINTS[entry_point] if callable(namespace.get(name))), None)
        if entry is None:
            raise NameError("The source must define evaluate(ctx) or perform_eval(run, example) at its top level.")
        if arguments is None:
            return '{"value": null}'
        code_on_error = "USER_CODE_ERROR"
        result = _call(entry, entry_point, arguments, json.loads(parameters.decode()) if parameters else {})
        code_on_error = "INVALID_RESULT"
        value = _encode(result)
    except MemoryError:
        top_level.free()
        return '{"code": "MEMORY_LIMIT"}'
    except BaseException as error:
        return json.dumps(_failure(code_on_error, error, program["main_file"]))
    if len(value.encode(errors="surrogatepass")) > MAX_RESULT_BYTES:
        return '{"code": "RESULT_TOO_LARGE"}'
    return f'{{"value": {value}}}'


def _call(entry: Callable[..., Any], entry_point: str, arguments: list[Any], parameters: dict[str, Any]) -> Any:
    if entry_point == "evaluate":
        result = entry(build("EvaluationContext", arguments[0] | {"parameters": parameters}))
    else:
        declared = dict(inspect.signature(entry).parameters)
        keywords = {"parameters": parameters} if declared.pop("parameters", None) else {}
        takes_example = len(declared) > 1 or any(p.kind is p.VAR_POSITIONAL for p in declared.values())
        result = entry(*(arguments if takes_example else arguments[:1]), **keywords)
    if inspect.iscoroutine(result):
        return _await(result)
    return result


def _await(coroutine: Any) -> Any:
    if "asyncio" in sys.modules:
        return sys.modules["asyncio"].run(coroutine)
    # Source that has not imported asyncio has nothing to wait for, and is spared the import.
    try:
        coroutine.send(None)
    except StopIteration as finished:
        return finished.value
    raise RuntimeError("The evaluator awaited something without importing asyncio.")


@lru_cache(maxsize=32)
def _field_names(kind: type) -> list[str] | None:
    return [field.name for field in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else None


def _plain(value: Any) -> Any:
    """Turn what JSON lacks into what it has. Results are known by shape, as a source may bring its own classes."""
    if (names := _field_names(type(value))) is not None:  # type: ignore[arg-type]
        return {name: getattr(value, name) for name in names}
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, numbers.Real | Decimal):
        return float(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, set | frozenset):
        return sorted(value, key=str)
    if hasattr(value, "__dict__") and ("scores" in vars(value) or {"name", "value"} <= vars(value).keys()):
        return vars(value)
    return str(value)


_encode = json.JSONEncoder(default=_plain, ensure_ascii=False, separators=(",", ":")).encode


def _failure(code: str, error: BaseException, main_file: str) -> dict[str, Any]:
    """The line is one of `main_file`. If the error arose in a shared module, the message says where."""
    places: list[tuple[str, int | None]] = [
        (frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)
    ]
    if isinstance(error, SyntaxError) and error.filename and _OWN_FILE(error.filename):
        places.append((error.filename, error.lineno))
        text = error.msg
    else:
        text = str(error)
    if isinstance(error, SystemExit):
        text = f"the evaluator called exit({text}) instead of returning a result."
    message = f"{type(error).__name__}: {text}" if text else type(error).__name__
    filename, line = next((place for place in reversed(places) if _OWN_FILE(place[0])), (main_file, None))
    where = "" if filename in (main_file, FILENAME) else f" (in {filename}, line {line})"
    message = message[: MAX_MESSAGE_LENGTH - len(where)] + where
    return {"code": code, "message": message, "line": dict(places).get(main_file)}
