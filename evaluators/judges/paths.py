"""Runs a user's JSONPath within limits of time and memory.

The library has no such limits, and a short path can ask it for exponential work. So every selector and every test of a
filter looks at the clock, and regular expressions run on RE2.
"""

import re
import time
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from functools import cached_property, lru_cache
from typing import Any

import jsonpath
from django.core.exceptions import ValidationError
from jsonpath.filter import FilterQuery, walk
from jsonpath.function_extensions import ExpressionType, FilterFunction
from jsonpath.selectors import Filter, JSONPathSelector

from evalhub.lib import patterns
from evalhub.lib.text import dump_json

from ..sandbox.program import MAX_PAYLOAD_BYTES

_MAX_MATCHES = 10_000
# A path gets this much of its thread's processor time, and more for large data.
_BASE_SECONDS = 0.25
_SECONDS_PER_CHARACTER = 2e-6
_MAX_SECONDS = 2.0
# One search cannot be interrupted. At worst, it takes a step for each instruction of the pattern at each character.
_MAX_SEARCH_STEPS = 10**8
_PATTERN_PARTS = re.compile(r"\\.|\[(?:\\.|[^\]\\])*\]|\.", re.DOTALL)


class PathError(Exception):
    """Its text completes the sentence "The path …"."""


class _Run:
    def __init__(self, data: object) -> None:
        self._data, self._started = data, time.thread_time()

    @cached_property
    def size(self) -> int:
        return len(dump_json(self._data))

    def check_time(self) -> None:
        extra = time.thread_time() - self._started - _BASE_SECONDS
        if extra > 0 and extra > min(self.size * _SECONDS_PER_CHARACTER, _MAX_SECONDS - _BASE_SECONDS):
            raise PathError("takes too long on this data. Name the keys that lead to the value, with fewer .. and *")


_run: ContextVar[_Run] = ContextVar("run")


class _TimedSelector:
    def __init__(self, selector: JSONPathSelector) -> None:
        self._selector = selector

    def resolve(self, node: jsonpath.JSONPathMatch) -> Iterator[jsonpath.JSONPathMatch]:
        run = _run.get()
        run.check_time()
        # Each match would hold a copy of all the keys above it, and its parent would keep it alive.
        node.path, node.parts = "", ()
        for match in self._selector.resolve(node):
            run.check_time()
            match.path = ""
            node.children.clear()
            yield match


class _PatternTest(FilterFunction):
    """`match()`, which tests the whole text, or `search()`."""

    arg_types: Sequence[ExpressionType] = (ExpressionType.VALUE, ExpressionType.VALUE)
    return_type = ExpressionType.LOGICAL

    def __init__(self, *, whole: bool) -> None:
        self._whole = whole

    def __call__(self, text: object, pattern: object) -> bool:
        if not isinstance(text, str) or not isinstance(pattern, str):
            return False
        if len(pattern) > patterns.MAX_PATTERN_LENGTH:
            raise PathError(f"has a pattern of more than {patterns.MAX_PATTERN_LENGTH:,} characters")
        _run.get().check_time()
        compiled = _compiled_pattern(pattern)
        if compiled.programsize * len(text) > _MAX_SEARCH_STEPS:
            raise PathError(f"has a pattern that is too complex for a text of {len(text):,} characters")
        return (compiled.fullmatch if self._whole else compiled.search)(text) is not None


@lru_cache(maxsize=64)
def _compiled_pattern(pattern: str) -> Any:
    # In a JSONPath, a dot matches no carriage return either.
    pattern = _PATTERN_PARTS.sub(lambda part: r"[^\n\r]" if part[0] == "." else part[0], pattern)
    try:
        patterns.validate_pattern(pattern)
    except ValidationError as error:
        raise PathError(f"has a pattern that cannot be used. {error.messages[0]}") from None
    return patterns.compiled(pattern, False)


class _Environment(jsonpath.JSONPathEnvironment):
    def setup_function_extensions(self) -> None:
        super().setup_function_extensions()
        self.function_extensions |= {"match": _PatternTest(whole=True), "search": _PatternTest(whole=False)}

    def is_truthy(self, obj: object) -> bool:
        _run.get().check_time()
        return super().is_truthy(obj)


_ENVIRONMENT = _Environment(strict=True)


@lru_cache(maxsize=256)
def compile_path(path: str) -> Any:
    """Raises ValueError."""
    try:
        compiled: Any = _ENVIRONMENT.compile(path)
        segments = list(compiled.segments)
        filters = [one for segment in segments for one in segment.selectors if isinstance(one, Filter)]
        queries = [part for one in filters for part in walk(one.expression) if isinstance(part, FilterQuery)]
    except (jsonpath.JSONPathError, RecursionError, OverflowError) as error:
        reason = error.args[0] if error.args else "it cannot be read"
        raise ValueError(f"{path} is not a JSONPath such as $.messages[-1].content: {reason}.") from None
    for segment in [*segments, *(segment for query in queries for segment in query.path.segments)]:
        segment.selectors = tuple(map(_TimedSelector, segment.selectors))
    return compiled


def find_all(path: str, data: object) -> list[object]:
    """Raises PathError."""
    token = _run.set(run := _Run(data))
    try:
        found = list(compile_path(path).query(data).limit(_MAX_MATCHES + 1).values())
    except (jsonpath.JSONPathError, RecursionError) as error:
        raise PathError(f"failed: {error.args[0]}") from None
    finally:
        _run.reset(token)
    if len(found) > _MAX_MATCHES:
        raise PathError(f"has more than {_MAX_MATCHES:,} matches")
    # Matches may repeat or contain one another, and so be far larger than the data.
    size = 0
    for value in found if len(found) > 1 else ():
        size += len(dump_json(value))
        if size > MAX_PAYLOAD_BYTES and size > run.size:
            raise PathError(f"has matches that are larger than {MAX_PAYLOAD_BYTES / 2**20:g} MiB together")
    return found
