"""Feeds samples to the sandbox. A source gets the fields that it names, and runs again if it reads another."""

import time
from collections.abc import Sequence
from functools import lru_cache

from evalhub.media.errors import StorageError

from .. import sandbox
from ..sandbox import ErrorCode, Failure, Outcome, Program
from .contexts import (
    OPTIONAL_FIELDS,
    SHORT_FIELDS,
    STORED_FIELDS,
    encode_arguments,
    fields_named_in,
    reports_reads,
)
from .samples import TOO_LARGE, Sample, SpansTooLargeError
from .span_picks import SpanPicks

# How much is held in memory for one run of the sandbox.
_MAX_RUN_BYTES = 16 * 2**20


@lru_cache(maxsize=256)
def fields_read_by(program: Program) -> set[str]:
    """The fields of the context. The set grows when the source turns out to read more than it names."""
    return fields_named_in(program)


def feed(
    program: Program, samples: Sequence[Sample], wanted: set[str], *, seconds: float, interactive: bool
) -> list[Outcome]:
    """Return one outcome per sample, or fewer once `seconds` have passed. What else the source reads joins `wanted`."""
    deadline = time.monotonic() + seconds
    outcomes: list[Outcome] = []
    while len(outcomes) < len(samples) and not (outcomes and time.monotonic() > deadline):
        sent = frozenset(wanted)
        try:
            lines = _next_lines(program, samples[len(outcomes) :], sent)
        except SpansTooLargeError as error:
            large = samples[len(outcomes)]
            outcomes.append(_feed_sparingly(program, large, wanted) if reports_reads(program) else _too_large(error))
            continue
        except StorageError as error:
            outcomes.append(_unreadable(error))
            continue
        outcomes += sandbox.run(program, lines, seconds=deadline - time.monotonic(), interactive=interactive)
        if (name := outcomes[-1].unsent_field) in OPTIONAL_FIELDS - sent:
            outcomes.pop()
            # Source that reaches a stored field without naming it is probably going through all of them.
            wanted.update(STORED_FIELDS if name in STORED_FIELDS else [name])
    return outcomes


def _next_lines(program: Program, samples: Sequence[Sample], wanted: frozenset[str]) -> list[bytes]:
    """Encode as many samples as memory allows. Raises SpansTooLargeError and StorageError for the first one only."""
    lines: list[bytes] = []
    size = 0
    try:
        for sample in samples:
            lines.append(line := encode_arguments(sample, program, wanted))
            if (size := size + len(line)) > _MAX_RUN_BYTES:
                break
    except (SpansTooLargeError, StorageError):
        if not lines:
            raise
    return lines


def _feed_sparingly(program: Program, sample: Sample, wanted: set[str]) -> Outcome:
    """Run on a sample that is too large with all that the source names, adding only what it does read of this one."""
    fields = SHORT_FIELDS & wanted
    picks = SpanPicks(sample, fields)
    while True:
        try:
            [outcome] = sandbox.run(program, [encode_arguments(sample, program, fields, picks.positions)])
        except SpansTooLargeError as error:
            if picks.shrink():
                continue
            return _too_large(error)
        except StorageError as error:
            return _unreadable(error)
        name, position = outcome.unsent_field, outcome.unsent_span
        if name not in OPTIONAL_FIELDS:
            return outcome
        wanted.add(name)
        if position is None and name not in fields:
            fields |= {name}
        elif position is None or not picks.is_new(name, position):
            return outcome
        elif not picks.add(name, position):
            return _too_large(SpansTooLargeError(TOO_LARGE))


def _too_large(error: SpansTooLargeError) -> Outcome:
    return Outcome(failure=Failure(ErrorCode.PAYLOAD_TOO_LARGE, str(error)))


def _unreadable(error: StorageError) -> Outcome:
    return Outcome(failure=Failure(ErrorCode.INTERNAL_ERROR, str(error)))
