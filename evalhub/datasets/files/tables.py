"""Reads CSV, TSV, XLSX, JSON and JSONL, as people really save them, into named columns."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import dropwhile, islice, zip_longest
from pathlib import PurePath
from typing import IO, TYPE_CHECKING, NamedTuple

from .json_rows import Record, json_records
from .limits import (
    MAX_COLUMNS,
    MAX_FILE_BYTES,
    MAX_ROW_LENGTH,
    MAX_ROWS,
    TOO_LARGE,
    TOO_MANY_COLUMNS,
    TOO_MANY_ROWS,
    FileError,
)
from .names import UNCALCULATED, Continued, Named, Row, Top, filled
from .texts import Text, csv_rows, guess_separator

if TYPE_CHECKING:
    from .workbooks import Workbook

_UNREADABLE = (".xls", ".xlsx", ".ods", ".numbers", ".parquet", ".pdf", ".gz")
_SAMPLE_ROWS = 200
_MAX_HEADER_ROWS = 3
# With as many rows, a sheet could be the data however large the others are.
_ROWS_OF_DATA = 5


@dataclass
class Table:
    """It starts with what a person chose. Reading fills in the rest, so a refusal still has the choices to show."""

    named: Named = field(default_factory=dict)
    sheet: str | None = None
    header_row: int | None = None
    encoding: str | None = None
    sheets: list[str] = field(default_factory=list)
    columns: list[str] = field(default_factory=list)
    # Each call reads the rows anew, with their numbers. Empty cells are left out.
    records: Callable[[], Iterator[Record]] = lambda: iter(())
    # False for JSON, whose values have their own types.
    is_text: bool = True
    # What a person has to decide, and what they should know.
    doubts: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    # The columns that were chosen as the input in earlier imports.
    earlier_inputs: list[str] = field(default_factory=list)

    @property
    def hints(self) -> Named:
        """The names that help to find the sheet and the header."""
        return self.named | {"input": self.named.get("input") or self.earlier_inputs}

    def note(self, text: str) -> None:
        self.notes += [] if text in self.notes else [text]


def quoted(names: Iterable[str]) -> str:
    return ", ".join(f"“{name[:60]}”" for name in islice(names, 30))


@contextmanager
def reading(table: Table, name: str, file: IO[bytes]) -> Iterator[None]:
    """Within this, the table has its columns and records. Raises FileError, as reading the records may."""
    suffix = PurePath(name).suffix.lower()
    if file.seek(0, 2) > MAX_FILE_BYTES:
        raise FileError(TOO_LARGE)
    file.seek(0)
    if file.read(4) == b"PK\x03\x04":
        # Imported late, as openpyxl takes a quarter of a second.
        from .workbooks import Workbook

        table.encoding = None
        with closing(Workbook(file)) as workbook:
            _read_rows(table, partial(workbook.rows, _choose_sheet(table, workbook)))
            yield
        return
    if suffix in _UNREADABLE:
        raise FileError("This file cannot be read. Save it as CSV, TSV, XLSX without a password, JSON or JSONL.")
    with closing(Text(file, table.encoding or "")) as text:
        is_guess = not table.encoding and not text.is_ascii and not text.encoding.startswith("utf")
        # chardet calls plain ASCII Windows-1252, which would only puzzle.
        is_plain = not table.encoding and text.is_ascii and text.encoding == "windows-1252"
        table.sheet, table.encoding = None, "utf-8" if is_plain else text.encoding
        table.notes += text.notes + [f"The encoding {text.encoding} is a guess. Check the letters."] * is_guess
        looks_like_json = suffix not in (".csv", ".tsv") and re.match(r"\s*(\[\s*)?\{", text.head)
        if suffix in (".json", ".jsonl", ".ndjson") or looks_like_json:
            _read_json(table, text)
        else:
            rows = partial(csv_rows, text, guess_separator(text, table.hints, table.header_row))
            _read_rows(table, rows)
            # Counting is many times quicker than importing, so the refusal comes early.
            if text.line_count > MAX_ROWS and next(islice(filled(_from_header(table, rows)), MAX_ROWS + 1, None), None):
                raise FileError(TOO_MANY_ROWS)
        yield


class _Glance(NamedTuple):
    """What the first rows of a sheet show."""

    has_input: bool = False
    is_clear: bool = False
    rows: int = 0
    width: int = 0

    def rivals(self, best: "_Glance") -> bool:
        """Whether this sheet could be the data as well. Beside a clear header, lines of prose cannot."""
        is_large = self.rows >= min(best.rows + best.is_clear, _ROWS_OF_DATA)
        return self.has_input or not best.has_input or (is_large and (self.width > 1 or not best.is_clear))


def _choose_sheet(table: Table, workbook: "Workbook") -> str:
    table.sheets = list(workbook.paths)
    if table.sheet:
        alike = [sheet for sheet in table.sheets if sheet.casefold() == table.sheet.casefold()]
        if not alike:
            raise FileError(f"The workbook has no sheet “{table.sheet}”. It has {quoted(table.sheets)}.")
        table.sheet = alike[0]
        return table.sheet
    glances: dict[str, _Glance] = {}
    for sheet in workbook.visible:
        try:
            if (top := Top(workbook.rows(sheet, is_glance=True), table.hints)).rows:
                rows = len(top.rows) - top.index - 1
                has_input = rows > 0 and "input" in top.roles(top.index)
                glances[sheet] = _Glance(has_input, has_input and top.is_clear, rows, top.width)
        except FileError:
            # It is refused with its cause if it is chosen.
            glances[sheet] = _Glance()
    if not glances:
        raise FileError("The file is empty.")
    best = max(glances.values())
    candidates = [sheet for sheet, glance in glances.items() if glance.rivals(best)]
    table.sheet = max(candidates, key=lambda sheet: (glances[sheet].is_clear, glances[sheet].rows))
    if len(candidates) > 1:
        table.doubts.append(f"Several sheets could hold the items: {quoted(candidates)}. Choose the sheet.")
    elif others := [sheet for sheet in glances if sheet != table.sheet]:
        table.note(f"These sheets are not read: {quoted(others)}.")
    return table.sheet


def _read_json(table: Table, text: Text) -> None:
    """Any row may bring a new key, so this reads them all."""
    table.header_row, table.is_text, table.records = None, False, partial(json_records, text)
    # Counting lines is many times quicker than reading them as JSON.
    if text.line_count > MAX_ROWS and next(table.records(), None):
        lines = iter(partial(text.from_start().readline, MAX_ROW_LENGTH), "")
        if next(islice((line for line in lines if line.startswith('{"')), MAX_ROWS, None), None):
            raise FileError(TOO_MANY_ROWS)
    columns: dict[str, None] = {}
    for count, (_, record) in enumerate(table.records(), 1):
        columns |= dict.fromkeys(record)
        if count > MAX_ROWS or len(columns) > MAX_COLUMNS:
            raise FileError(TOO_MANY_ROWS if count > MAX_ROWS else TOO_MANY_COLUMNS)
    if not columns:
        raise FileError("The file is empty.")
    table.columns = list(columns)


def _from_header(table: Table, rows: Callable[[], Iterator[Row]]) -> Iterator[Row]:
    return dropwhile(lambda row: row[0] < (table.header_row or 0), filled(rows()))


def _read_rows(table: Table, rows: Callable[[], Iterator[Row]]) -> None:
    top = Top(rows(), table.hints)
    if not top.rows:
        raise FileError("The file is empty.")
    if not table.header_row:
        table.header_row = top.header[0]
        if top.skips_data():
            table.doubts.append(
                f"Row {table.header_row} looks like the header, but the rows above it could be data. "
                "Say which row is the header."
            )
        elif other := top.other_header():
            table.note(f"Row {table.header_row} is taken for the header. If it is row {other}, choose that.")
    if above := [
        f"{number}: {' '.join(filter(None, cells))}" for number, cells in top.rows if number < table.header_row
    ]:
        table.note(f"The rows above the header are not imported: {quoted(above)}.")
    body = _from_header(table, rows)
    number, header = next(body, (0, []))
    if number != table.header_row:
        raise FileError(f"Row {table.header_row} is empty, so it cannot be the header.")
    if any(map(str.strip, header[MAX_COLUMNS:])):
        raise FileError(TOO_MANY_COLUMNS)
    header_rows = [header, *_rest_of_header(_from_header(table, rows))] if table.sheet else [header]
    if len(header_rows) > 1:
        table.note(f"The header's merged cells span {len(header_rows)} rows. A column has the lowest of its names.")
    lowest = [next(filter(str.strip, reversed(cells)), "") for cells in zip_longest(*header_rows, fillvalue="")]
    names = [" ".join(cell.replace(UNCALCULATED, "").split()) for cell in lowest[:MAX_COLUMNS]]
    if twice := [name for name, count in Counter(filter(None, names)).items() if count > 1]:
        raise FileError(f"Row {number} is the header, and names two columns “{twice[0]}”. Rename one.")
    # A column without a name, such as the index that pandas writes, is kept if it holds anything.
    used = {
        at for _, cells in islice(body, _SAMPLE_ROWS) for at, cell in enumerate(cells[:MAX_COLUMNS]) if cell.strip()
    }
    if table.sheet:
        names += [""] * (max(used, default=0) + 1 - len(names))
    names = [name or (f"column {place + 1}" if place in used else "") for place, name in enumerate(names)]
    table.columns = list(filter(None, names))
    table.records = lambda: _records(table, islice(_from_header(table, rows), len(header_rows), None), header, names)


def _rest_of_header(rows: Iterator[Row]) -> list[list[str]]:
    """The rows that cells of the header are merged into. A cell that spans more is a label beside the data."""
    places = [place for place, cell in enumerate(next(rows)[1]) if cell and not isinstance(cell, Continued)]
    below = (cells for _, cells in islice(rows, _MAX_HEADER_ROWS))
    rest: list[list[str]] = []
    for cells in below:
        if not (places := [place for place in places if place < len(cells) and isinstance(cells[place], Continued)]):
            return rest
        rest.append(cells)
    return []


def _records(table: Table, rows: Iterable[Row], header: list[str], names: list[str]) -> Iterator[Record]:
    are_all_named = all(names)
    for number, cells in rows:
        for place, cell in enumerate(cells) if len(cells) > len(names) or not are_all_named else ():
            if cell.strip() and (place >= len(names) or not names[place]):
                advice = (
                    "Name it." if table.sheet else "If a cell's text holds the separator, put it in quotation marks."
                )
                raise FileError(f"Row {number}, column {place + 1}: the header has no such column. {advice}")
        if cells == header and len(header) > 1:
            table.note("Rows that repeat the header, as in files that were joined, are not imported.")
        else:
            yield number, {name: cell for name, cell in zip(names, cells, strict=False) if name and cell}
