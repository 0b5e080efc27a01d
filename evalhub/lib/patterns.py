"""Regular expressions that users write. They run on RE2, whose time and memory no pattern can blow up."""

from functools import lru_cache
from typing import Any

import re2  # type: ignore[import-untyped]
from django.core.exceptions import ValidationError

MAX_PATTERN_LENGTH = 1000
_MAX_PATTERN_BYTES = 2**18


@lru_cache(maxsize=1024)
def compiled(pattern: str, ignore_case: bool) -> Any:
    options = re2.Options()
    options.case_sensitive, options.never_capture = not ignore_case, True
    options.max_mem, options.log_errors = _MAX_PATTERN_BYTES, False
    return re2.compile(pattern, options)


def validate_pattern(pattern: str) -> None:
    try:
        # Ignoring case makes a pattern larger, so one that passes this way passes both ways.
        compiled(pattern, True)
    except re2.error as error:
        reason = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else error
        if "too large" in str(reason) or "repetition size" in str(reason):
            raise ValidationError("This pattern is too large. Repeat less, for example with + for {1,500}.") from None
        raise ValidationError(
            f"This is no regular expression in RE2's syntax, which has no look-around or back-references: {reason}"
        ) from None


@lru_cache(maxsize=16_384)
def occurs(pattern: str, text: str, ignore_case: bool = False) -> bool:
    """For a valid pattern and a short text."""
    return compiled(pattern, ignore_case).search(text) is not None


def exactly(text: str) -> str:
    return "".join(f"\\{letter}" if letter in r"\.+*?()|[]{}^$" else letter for letter in text)
