"""Runs a program over items, so that one item's failure costs no other item its result."""

import json
import math
import time
from collections.abc import Generator, Sequence
from contextlib import closing
from functools import lru_cache
from typing import Any

import msgspec

from .child import ChildEndedError
from .modules import missing_module
from .pool import Pool
from .program import MAX_SOURCE_BYTES, ErrorCode, Failure, Outcome, Program, SandboxUnavailableError

_MAX_ACCIDENTS_PER_ITEM = 3
# Stopping early ends the child, and a new one may cost more than the remaining items. So quick ones get a moment more.
_QUICK_ITEM_MS, _GRACE_SECONDS = 10, 0.1
_encode = msgspec.json.Encoder().encode
_pool = Pool()


def run(
    program: Program,
    items: Sequence[list[Any] | bytes | None],
    *,
    seconds: float = math.inf,
    interactive: bool = False,
) -> list[Outcome]:
    """Call the program's entry point with each item's arguments, which may be encoded already.

    After `seconds`, or an item that lacked a field, no further item is waited for. So the list may be shorter than
    `items`; it has at least one entry.
    `interactive` says that edited source is likely to follow.
    """
    # The same object each time, which has worked out its size and its imports.
    loaded, failure = _examined(program.without_parameters)
    if failure:
        return [Outcome(failure=failure)] * len(items)
    lines = [item if isinstance(item, bytes) else encode_item(item) for item in items]
    deadline = time.monotonic() + seconds
    outcomes: list[Outcome] = []
    with closing(_outcomes(loaded, program.parameters_json, lines, interactive)) as results:
        for outcome in results:
            if not outcomes:
                grace_ends = max(deadline, time.monotonic()) + _GRACE_SECONDS
            outcomes.append(outcome)
            is_quick = outcome.latency_ms < _QUICK_ITEM_MS
            if outcome.unsent_field or time.monotonic() > (grace_ends if is_quick else deadline):
                break
    return outcomes


def check(program: Program) -> Failure | None:
    """Load the source without calling it, and return what is wrong with it."""
    return run(program, [None], interactive=True)[0].failure


def encode_item(item: Any) -> bytes:
    """The item as the child reads it."""
    try:
        return _encode(item) + b"\n"
    except UnicodeEncodeError:
        # Half of a surrogate pair can only be written as an escape.
        return json.dumps(item).encode() + b"\n"


@lru_cache(maxsize=256)
def _examined(program: Program) -> tuple[Program, Failure | None]:
    if program.size > MAX_SOURCE_BYTES:
        subject = "The source and its modules are" if program.modules else "The source is"
        return program, Failure(ErrorCode.SOURCE_TOO_LARGE, f"{subject} larger than {MAX_SOURCE_BYTES >> 10} KiB.")
    return program, missing_module(program.language, program.source, dict(program.modules))


def _outcomes(
    program: Program, parameters_json: str, lines: list[bytes], interactive: bool
) -> Generator[Outcome, None, None]:
    done = accidents = 0
    while done < len(lines):
        child = None
        try:
            child = _pool.take(program, keep_spare=interactive)
            for outcome in child.run(lines[done:], program.timeout, parameters_json):
                done, accidents = done + 1, 0
                yield outcome
        except SandboxUnavailableError as error:
            yield from [Outcome(failure=Failure(ErrorCode.SANDBOX_UNAVAILABLE, str(error)))] * (len(lines) - done)
            return
        except ChildEndedError as ended:
            accidents += 1
            if ended.by_accident and accidents < _MAX_ACCIDENTS_PER_ITEM:
                continue
            # Source that does not compile fails every item alike.
            count = len(lines) - done if child is None and not ended.by_accident else 1
            done, accidents = done + count, 0
            yield from [ended.outcome] * count
        finally:
            if child and (done == len(lines) or child.is_spent):
                _pool.give_back(program, child)
            elif child:
                child.close()
