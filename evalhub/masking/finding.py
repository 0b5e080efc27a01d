"""Where a plain text holds what a project masks."""

import re
import time
from bisect import bisect_right
from collections.abc import Iterator

from evalhub.lib.patterns import compiled
from evalhub.lib.text import clean

from .detectors.credentials import find_secrets
from .detectors.reading import DISGUISED, Finding, plainly, undisguised
from .models import Kind
from .scanning import ADDRESSES, DISGUISES, FIRST_PATTERN, NUMBERS, SECRETS, scanner_for

OWN_KIND = "pattern"
# Beyond these, whatever is in doubt is masked. So no request can hold up the others, and nothing slips through.
MAX_LOOKUPS = 1000
MAX_PATTERN_SECONDS = 2.0
# In a sentence, "text" says that a number is a phone's, and "id" that it is not. These keys say neither.
_MISLEADING_KEY = re.compile(r"(?i)(?:text|(?:user|customer|session|thread|conversation)[._-]?id)$")
# A pattern for customer numbers must not cut into these.
_ID_OR_TIME = re.compile(
    r"(?=\d*[a-f])[\da-f]{16}(?:[\da-f]{16})?|[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}|\d{4}-\d\d-\d\dT[\d:.+-]{5,24}Z?"
)


class Finder:
    """It serves one request, whose slow work it limits."""

    def __init__(self, kinds: frozenset[str], patterns: tuple[str, ...], regions: tuple[str, ...]) -> None:
        self.kinds, self.patterns, self.regions = kinds, patterns, regions
        self.scan = scanner_for(kinds, patterns)
        self._looked_up: dict[tuple[str, int], list[tuple[int, int]]] = {}
        self._pattern_seconds = 0.0

    def find(self, text: str, label: str = "") -> list[Finding]:
        """In order, and apart from each other. `label` is the key that the text stands under."""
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
            yield from find_numbers(text, self._look_up)

    def _look_up(self, number: str, leniency: int) -> list[tuple[int, int]]:
        from .detectors.personal_data import look_up_in

        if Kind.PHONE not in self.kinds:
            return []
        if (number, leniency) not in self._looked_up:
            if len(self._looked_up) >= MAX_LOOKUPS:
                return [(0, len(number))]
            self._looked_up[number, leniency] = look_up_in(self.regions, number, leniency)
        return self._looked_up[number, leniency]

    def _own(self, text: str) -> Iterator[Finding]:
        """Each search takes linear time, but a pattern such as `a*b|a` reads to the end for every match."""
        signs = self.scan(text) if self.patterns else []
        for index in [sign - FIRST_PATTERN for sign in signs if sign >= FIRST_PATTERN]:
            started = time.thread_time() - self._pattern_seconds
            for match in compiled(self.patterns[index], False).finditer(text):
                self._pattern_seconds = time.thread_time() - started
                start, end = match.span()
                if self._pattern_seconds > MAX_PATTERN_SECONDS and len(text) > 1000:
                    yield Finding(OWN_KIND, start, len(text))
                    break
                if end - start == len(text) or (end > start and not _ID_OR_TIME.fullmatch(text)):
                    yield Finding(OWN_KIND, start, end)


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
