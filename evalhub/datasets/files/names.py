"""The names by which columns are recognised, and the row that is a table's header."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice

import regex

from .limits import MAX_COLUMNS

# By role, the names that show it, the surest first. Names that stand together are equally sure.
NAMES = {
    "input": ["input inputs", "question query prompt instruction message userinput problem", "text"],
    "expected_output": [
        "expectedoutput expectedoutputs",
        "expected expectedanswer expectedresponse groundtruth reference referenceanswer referenceoutput target ideal",
        "answer output outputs response completion label",
    ],
    "key": ["id", "itemid"],
    "source_trace_id": ["sourcetraceid"],
    "source_span_id": ["sourceobservationid"],
    "as_json": ["jsoncells"],
    "status": ["itemstatus"],
}
_ROLE_OF = {name: role for role, tiers in NAMES.items() for tier in tiers for name in tier.split()}
_HEADER_WITHIN = 20
_SAMPLE_ROWS = 60
_SAMPLE_LENGTH = 200

# Stands for a formula whose result the workbook does not hold. No other cell has a NUL.
UNCALCULATED = "\0"

# With its number as a spreadsheet or an editor shows it.
Row = tuple[int, list[str]]
# Role → the names that a person gave for it.
Named = dict[str, list[str]]


class Continued(str):
    """The text of a merged cell, in a row below its first."""

    __slots__ = ()


def plain_name(column: str) -> str:
    """Without letter case, spaces and punctuation. Marks stay, since many scripts write their vowels with them."""
    folded = unicodedata.normalize("NFKC", column).casefold()
    return regex.sub(r"[^\p{L}\p{M}\p{N}]+", "", folded)


def filled(rows: Iterable[Row]) -> Iterator[Row]:
    return (row for row in rows if any(map(str.strip, row[1])))


class Top:
    """The first rows of a table, shortened, and which of them is the header."""

    def __init__(self, rows: Iterable[Row], named: Named) -> None:
        self.rows = [
            (number, [cell.strip()[:_SAMPLE_LENGTH] for cell in cells[: MAX_COLUMNS + 1]])
            for number, cells in islice(filled(rows), _SAMPLE_ROWS)
        ]
        self._given = {
            plain_name(name): role
            for role, texts in named.items()
            for text in texts
            for name in (text, *text.split(","))
            if plain_name(name)
        }
        self._near = range(min(len(self.rows), _HEADER_WITHIN))
        self._widths = [sum(map(bool, cells)) for _, cells in self.rows]
        self.index = self._header_index() if self.rows else 0

    @property
    def header(self) -> Row:
        return self.rows[self.index]

    def roles(self, index: int) -> set[str]:
        """Those that the row's cells name."""
        known = _ROLE_OF | {"metadata": "metadata"} | self._given
        return {known[name] for name in map(plain_name, self.rows[index][1]) if name in known}

    def other_header(self) -> int | None:
        """The number of a later row that names an input, if the header does not."""
        later = (index for index in self._near[self.index :] if "input" in self.roles(index))
        return None if (index := next(later, self.index)) == self.index else self.rows[index][0]

    @property
    def width(self) -> int:
        return self._widths[self.index]

    @property
    def is_clear(self) -> bool:
        """Whether the header's names could hardly be data."""
        return self._is_clear(self.index)

    def has_title(self) -> bool:
        """Whether the first row is one cell, such as "Prompt", that an empty row parts from a wider table."""
        if len(self.rows) < 3 or self._widths[0] > 1 or self._is_clear(0):
            return False
        first, second, third = (number for number, _ in self.rows[:3])
        is_table = self._widths[1] > 1 and all(len(cells) > 1 for _, cells in self.rows[1:])
        return is_table and first + 1 < second == third - 1

    def skips_data(self) -> bool:
        """Whether the rows above the header could be rows of a table, and not just titles."""
        least = min(_most_common(self._widths), 2)
        if not (above := [index for index in range(self.index) if self._widths[index] >= least]):
            return False
        if sum(self._widths[index] for index in above) >= 3 * self.width:
            return True
        stands_apart = self.header[0] > self.rows[above[-1]][0] + 1
        is_named = len(self.roles(self.index)) > self.width / 2 or self._given.keys() & map(plain_name, self.header[1])
        return not (stands_apart or (self.is_clear and (is_named or len(above) == 1)))

    def _header_index(self) -> int:
        """The first row of the table. A cell such as "text" may be data, so a later row needs two signs besides."""
        widths, usual = self._widths, _most_common(self._widths)
        in_table = [index for index in self._near if widths[index] >= min(usual, 2)]
        known = [index for index in self._near[self.has_title() :] if self.roles(index)]
        likely = []
        for index in known:
            if widths[index] == 1 and any(widths[other] > 1 for other in known):
                continue
            above = [other for other in in_table if other < index]
            if not above or self._signs(index, above, usual) >= 2:
                likely.append(index)
        if likely:
            return next(filter(self._is_clear, likely), likely[0])
        # A header may have no name for its first column, as pandas writes it.
        ends = [max(place for place, cell in enumerate(cells) if cell or not place) for _, cells in self.rows]
        return next((index for index in in_table if ends[index] >= _most_common(ends)), (in_table or [0])[0])

    def _signs(self, index: int, above: list[int], usual: int) -> int:
        """How much speaks for the row being the header, and for the rows above being titles."""
        number, cells = self.rows[index]
        width, roles = self._widths[index], self.roles(index)
        has_own_width = not any(max(width, 2) <= self._widths[other] <= max(width, usual) for other in above)
        stands_apart = number > self.rows[above[-1]][0] + 1
        is_all_names = "input" in map(plain_name, cells) and len(roles) > max(width / 2, 1) and len(above) == 1
        return has_own_width + stands_apart + is_all_names + self._is_clear(index)

    def _is_clear(self, index: int) -> bool:
        names = set(map(plain_name, self.rows[index][1]))
        return len(self.roles(index)) > 1 or bool(names & {"input", *self._given})


def _most_common(numbers: list[int]) -> int:
    return max(Counter(numbers).items(), key=lambda pair: pair[::-1])[0]
