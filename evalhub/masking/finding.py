"""Where a plain text holds what a project masks."""

import re
import time
from bisect import bisect_right
from collections.abc import Iterator
from functools import partial
from itertools import chain

from evalhub.lib.limits import OverLimitError
from evalhub.lib.patterns import compiled
from evalhub.lib.text import clean

from .detectors.credentials import PASSWORD_WORD, find_secrets, is_password
from .detectors.reading import DISGUISED, Finding, plainly, undisguised
from .models import Kind
from .scanning import ADDRESSES, DISGUISES, FIRST_PATTERN, NUMBERS, SECRETS, scanner_for

OWN_KIND = "pattern"
# Beyond these, whatever is in doubt in one text is masked, so that nothing slips through.
MAX_LOOKUPS = 1000
MAX_PATTERN_SECONDS = 2.0
# Beyond this the request is refused, since no text's masking may depend on its neighbours.
MAX_REQUEST_SECONDS = 20.0
# A search cannot be interrupted, so a longer text is first timed in parts of this length.
_PART = 2**16
# In a sentence, "text" says that a number is a phone's, and "id" that it is not. These keys say neither.
_MISLEADING_KEY = re.compile(r"(?i)(?:text|(?:user|customer|session|thread|conversation)[._-]?id)$")
_PASSWORD_KEY = re.compile(rf"{PASSWORD_WORD}(?: values?)?$")
# A pattern for customer numbers must not cut into these.
_ID = r"(?=\d{0,31}[a-f])[\da-f]{16}(?:[\da-f]{16})?|[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}"
_ID_OR_TIME = re.compile(
    rf"\A\d{{4}}-\d\d-\d\d[T ]\d\d:[\d:.+-]{{2,21}}Z?\Z|(?<![\w-])(?:{_ID})(?![\w-])|\d\d:\d\d:\d\d(?:\.\d{{1,9}})?",
    re.ASCII,
)


class _TooSlowError(Exception):
    pass


class Finder:
    """It serves one request, whose slow work it limits. What it finds in a text does not depend on other texts."""

    def __init__(self, kinds: frozenset[str], patterns: tuple[str, ...], regions: tuple[str, ...]) -> None:
        self.kinds, self.patterns, self.regions = kinds, patterns, regions
        self.scan = scanner_for(kinds, patterns)
        self._looked_up: dict[tuple[str, int], list[tuple[int, int]]] = {}
        self._seconds = 0.0

    def find(self, text: str, label: str = "") -> list[Finding]:
        """In order, and apart from each other. `label` is the key that the text stands under."""
        if Kind.SECRET in self.kinds and _PASSWORD_KEY.search(label[-60:]) and is_password(text):
            return [Finding(Kind.SECRET.value, 0, len(text))]
        is_plain = text.isascii() and "\\" not in text and DISGUISES not in self.scan(text)
        plain = clean(text if is_plain else plainly(text))
        lead = f"{label[-60:]}: " if label and not _MISLEADING_KEY.search(label[-60:]) else ""
        found = [*self._built_in(plain, lead), *self._own(plain)]
        if plain != text:
            found = [*_as_written(found, text), *self._own(clean(text))]
        return _joined(found)

    def _built_in(self, text: str, lead: str) -> Iterator[Finding]:
        text = lead + text
        for finding in self._detect(text):
            if finding.kind in self.kinds and finding.end > len(lead):
                yield Finding(finding.kind, max(finding.start - len(lead), 0), finding.end - len(lead))

    def _detect(self, text: str) -> Iterator[Finding]:
        # Its libraries would slow down the start of every process.
        from .detectors.personal_data import find_addresses, find_numbers

        signs = self.scan(text)
        if SECRETS in signs:
            yield from (finding._replace(kind=Kind.SECRET.value) for finding in find_secrets(text))
        if ADDRESSES in signs:
            yield from find_addresses(text)
        if NUMBERS in signs:
            yield from find_numbers(text, partial(self._look_up, set()))

    def _look_up(self, seen: set[tuple[str, int]], number: str, leniency: int) -> list[tuple[int, int]]:
        """`seen` has the look-ups of this text."""
        from .detectors.personal_data import look_up_in

        if Kind.PHONE not in self.kinds:
            return []
        if (number, leniency) not in seen and len(seen) >= MAX_LOOKUPS:
            return [(0, len(number))]
        seen.add((number, leniency))
        if (number, leniency) not in self._looked_up:
            started = time.thread_time()
            self._looked_up[number, leniency] = look_up_in(self.regions, number, leniency)
            self._charge(started)
        return self._looked_up[number, leniency]

    def _own(self, text: str) -> list[Finding]:
        signs = self.scan(text) if self.patterns else []
        if not (patterns := [self.patterns[sign - FIRST_PATTERN] for sign in signs if sign >= FIRST_PATTERN]):
            return []
        started = time.thread_time()
        try:
            for start in range(0, len(text), _PART) if len(text) > _PART else ():
                _matches(patterns, text[start : start + _PART], started + MAX_PATTERN_SECONDS)
            places = _matches(patterns, text, time.thread_time() + MAX_PATTERN_SECONDS)
        except _TooSlowError:
            places = [(0, len(text))]
        self._charge(started)
        return [Finding(OWN_KIND, *place) for place in _outside_ids(places, text)]

    def _charge(self, started: float) -> None:
        self._seconds += time.thread_time() - started
        if self._seconds > MAX_REQUEST_SECONDS:
            raise OverLimitError(
                f"Masking the request takes more than {MAX_REQUEST_SECONDS:g} seconds. Split it, or give the project's "
                "masking simpler patterns or fewer countries."
            )


def _matches(patterns: list[str], text: str, deadline: float) -> list[tuple[int, int]]:
    """Each search takes linear time, but a pattern such as `a*b|a` reads to the end for every match."""
    places = []
    for pattern in patterns:
        for match in chain(compiled(pattern, False).finditer(text), [None]):
            if time.thread_time() > deadline:
                raise _TooSlowError
            if match and match.end() > match.start():
                places.append(match.span())
    return places


def _outside_ids(places: list[tuple[int, int]], text: str) -> Iterator[tuple[int, int]]:
    kept = [(0, 0), *(found.span() for found in _ID_OR_TIME.finditer(text))] if places else []
    for start, end in places:
        around = kept[bisect_right(kept, (start, len(text))) - 1]
        if end > around[1] or (start, end) == around:
            yield start, end


def _as_written(found: list[Finding], text: str) -> list[Finding]:
    """Move findings in `plainly(text)` to their places in the text."""
    if not found:
        return []
    # From each of these places in the plain text on, the text is ahead by so much.
    places, leads = [0], [0]
    for disguised in re.finditer(DISGUISED, text):
        if saved := len(disguised[0]) - len(undisguised(disguised)):
            leads.append(leads[-1] + saved)
            places.append(disguised.end() - leads[-1])
    return [
        Finding(kind, *(place + leads[bisect_right(places, place) - 1] for place in (start, end)))
        for kind, start, end in found
    ]


def _joined(found: list[Finding]) -> list[Finding]:
    """Findings that overlap become one, of the kind of the first."""
    joined: list[Finding] = []
    for finding in sorted(found, key=lambda one: (one.start, -one.end)):
        if joined and finding.start < joined[-1].end:
            joined[-1] = joined[-1]._replace(end=max(joined[-1].end, finding.end))
        else:
            joined.append(finding)
    return joined
