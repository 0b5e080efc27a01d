"""One quick pass over a text, which says which detectors could find anything in it. Most texts need none."""

from functools import lru_cache

import re2  # type: ignore[import-untyped]

from .detectors.credentials import CREDENTIAL_NAME, PASSWORD_NAME
from .models import Kind

ADDRESSES, NUMBERS, SECRETS, DISGUISES, FILES, FIRST_PATTERN = range(6)

_NEVER = r"[^\x00-\x{10ffff}]"
_ADDRESSES = r"@[^\s@\"]+\."
# Seven digits that belong together, or the start of an IBAN.
_NUMBERS = r"\d(?:[\s()./+*_`\\nrt\x{80}-\x{10ffff}-]{0,7}\d){6}|\b[A-Za-z]{2}\d\d(?:[ -]?[A-Z0-9]){11}"
_SECRETS = (
    r"sk[-_][\w-]{20}|rk_live_|whsec_|lsv2_|(?:hf_|npm_|xai-|pplx-|AIza|AKIA|ASIA|gh[pousr]_)[\w-]{16}|SG\.[\w-]{22}"
    r"|github_pat_|glpat-|xox[abeprs]-|xapp-|hooks\.slack|\.eyJ|PRIVATE KEY|:(?:\\*/){2}[^\s@]*@"
    rf"|{CREDENTIAL_NAME}|{PASSWORD_NAME}|(?i:bearer|authorization|cookie)"
)
# What `plainly` may turn into something that the others look for.
_DISGUISES = (
    r"\d(?:[*_`]+[ .-][*_`]*|[ .-][*_`]+)\d|"
    r"\\[ux]|%40|%2[0B]|&#64;|[^\P{Nd}0-9]|[\x{ad}\x{200b}-\x{2012}\x{2024}\x{202a}-\x{202e}\x{2060}-\x{2069}\x{2212}"
    r"\x{fe50}-\x{fe6b}\x{feff}\x{ff0d}-\x{ff0f}\x{ff20}-\x{ff5a}\x{1d400}-\x{1d7ff}]"
)
# A data URI, or a provider's part that holds a file.
_FILES = r'(?i)base64|(?:mime|media)_?type|file_?data|"bytes\\*"'
# All requests share a set, and one that an owner's pattern slows down keeps the others waiting until its text ends.
_MAX_LENGTH_FOR_PATTERNS = 2048


class Scanner:
    def __init__(self, kinds: frozenset[str], patterns: tuple[str, ...]) -> None:
        signs = (
            _ADDRESSES if Kind.EMAIL in kinds else _NEVER,
            _NUMBERS if kinds - {Kind.EMAIL, Kind.SECRET} else _NEVER,
            _SECRETS if Kind.SECRET in kinds else _NEVER,
            _DISGUISES,
            _FILES,
        )
        self._built_in = _set_of(*signs)
        self._all = _set_of(*signs, *patterns) if patterns else self._built_in
        self._patterns = range(FIRST_PATTERN, FIRST_PATTERN + len(patterns))

    def __call__(self, text: str) -> list[int]:
        """The detectors to run, by the constants above. The owner's patterns count on from FIRST_PATTERN."""
        if len(text) <= _MAX_LENGTH_FOR_PATTERNS:
            return self._all.Match(text.encode(errors="replace")) or []
        return [*(self._built_in.Match(text.encode(errors="replace")) or ()), *self._patterns]


def _set_of(*signs: str) -> re2.Set:
    options = re2.Options()
    options.max_mem, options.never_capture, options.log_errors = 2**24, True, False
    found = re2.Set.SearchSet(options)
    for sign in signs:
        found.Add(sign)
    found.Compile()
    return found


scanner_for = lru_cache(maxsize=32)(Scanner)
