"""The process that applies users' JSON Schemas. It answers each line of its input with one line.

A schema can ask for any amount of work: through a pattern, through references that multiply, or through `uniqueItems`.
In a process of its own, a timer ends all of these alike, and none holds the server's interpreter meanwhile.
"""

import json
import resource
import signal
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any, NoReturn

import jsonschema
import referencing
import regex
from jsonschema.protocols import Validator

_MAX_MEMORY = 2**29
# The processor time that a request gets.
_SECONDS, _SECONDS_PER_VALUE, _SECONDS_PER_BYTE = 1, 0.002, 5e-6


class _OutOfTime(BaseException):
    """No handler of a library catches this."""


def _interrupt(*_: object) -> NoReturn:
    raise _OutOfTime


def _pattern(validator: Validator, pattern: str, value: Any, schema: Any) -> Iterator[jsonschema.ValidationError]:
    """Unlike `re`, this engine has a quick answer for the usual nested repetitions."""
    if isinstance(value, str) and not regex.search(pattern, value):
        yield jsonschema.ValidationError(f"{value[:200]!r} does not match {pattern!r}")


@lru_cache(maxsize=8)
def _validator(text: str) -> Validator:
    schema = json.loads(text)
    if not isinstance(schema, dict | bool):
        raise jsonschema.SchemaError("it must be an object")
    kind = jsonschema.validators.validator_for(schema, default=jsonschema.Draft202012Validator)
    formats = jsonschema.FormatChecker([])
    formats.checks("regex", regex.error)(lambda pattern: not isinstance(pattern, str) or bool(regex.compile(pattern)))
    kind.check_schema(schema, format_checker=formats)  # type: ignore[arg-type,call-arg,unused-ignore]
    # An empty registry, or a $ref would be fetched from any address.
    return jsonschema.validators.extend(kind, {"pattern": _pattern})(schema, registry=referencing.Registry())


def _first_objection(line: bytes) -> tuple[int, str] | None:
    """The place of the first value that does not fit, and what to say of it."""
    schema, values = json.loads(line)
    index = 0
    try:
        seconds = _SECONDS + len(values) * _SECONDS_PER_VALUE + len(line) * _SECONDS_PER_BYTE
        signal.setitimer(signal.ITIMER_PROF, seconds)
        validator = _validator(schema)
        for index, value in enumerate(values):
            if error := next(iter(validator.iter_errors(value)), None):
                place = f" at {error.json_path}" if error.path else ""
                return index, f"does not fit the schema{place}: {error.message[:300]}"
    except jsonschema.SchemaError as error:
        return index, f"has a schema that is no JSON Schema: {error.message[:300]}"
    except (_OutOfTime, MemoryError):
        return index, "takes too long to check against the schema. Simplify the schema's patterns and references"
    except Exception as error:  # noqa: BLE001 (references that lead nowhere, or in a circle)
        return index, f"has a schema that cannot be applied: {str(error)[:200]}"
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
    return None


if __name__ == "__main__":
    signal.signal(signal.SIGPROF, _interrupt)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    # macOS does not take this limit.
    with suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_AS, (_MAX_MEMORY, _MAX_MEMORY))
    for request in sys.stdin.buffer:
        print(json.dumps(_first_objection(request)), flush=True)
