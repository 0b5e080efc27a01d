"""Reads the sheets of an XLSX workbook row by row.

openpyxl reads the list of sheets and the styles. It would hold all texts in memory, and any row whole before a limit
could be checked, and it gives no merged cells while streaming. So texts and cells are read here, with expat.
"""

import re
import tempfile
from array import array
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, NoReturn
from xml.parsers import expat

from openpyxl.reader.excel import ExcelReader
from openpyxl.utils.cell import column_index_from_string, range_boundaries
from openpyxl.utils.datetime import CALENDAR_MAC_1904
from openpyxl.xml.constants import ARC_STYLE, SHARED_STRINGS
from openpyxl.xml.functions import fromstring

from evalhub.lib.text import clean

from .cell_formats import Formatter, all_digits, formatter
from .limits import (
    MAX_COLUMNS,
    MAX_ROW_LENGTH,
    MAX_UNPACKED_BYTES,
    TOO_LARGE_UNPACKED,
    TOO_MANY_COLUMNS,
    TOO_MANY_ROWS,
    FileError,
    too_long,
)
from .names import UNCALCULATED, Continued, Row

# Small, since one block may name a long text hundreds of times.
_BLOCK = 2**12
_MAX_SHEETS = 200
_ROWS_OF_A_SHEET = 2**20
_MAX_CELLS = 20_000_000
_MAX_MERGES = 300_000
# For the parts that openpyxl reads whole.
_MAX_PART_BYTES = 4 * 2**20
# A sheet has at most 16,384 columns.
_MAX_ELEMENTS_IN_ROW = 100_000
_MERGE = re.compile(rb"""mergeCell\s+ref=["']([A-Z]{1,3}\d{1,7}:[A-Z]{1,3}\d{1,7})["']""")
_ESCAPE = re.compile("_x([0-9A-Fa-f]{4})_")


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except FileError:
        raise
    except Exception as error:  # noqa: BLE001 (openpyxl passes on whatever its parsers raise)
        raise FileError(f"This is not an XLSX workbook that can be read: {str(error)[:200]}") from None


class Workbook:
    """Close it after use."""

    def __init__(self, file: IO[bytes]) -> None:
        with _reading():
            reader = ExcelReader(file, read_only=True, keep_links=False)  # type: ignore[call-overload,unused-ignore]
            self._archive = archive = reader.archive
            if sum(part.file_size for part in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise FileError(TOO_LARGE_UNPACKED)
            archive.read = self._read_small_part  # type: ignore[method-assign,assignment]
            reader.read_manifest()
            reader.read_workbook()
            sheets = [(sheet, link) for sheet, link in reader.parser.find_sheets() if link.Type.endswith("worksheet")]
            if len(sheets) > _MAX_SHEETS:
                raise FileError(f"The workbook has more than {_MAX_SHEETS} sheets. Save the one with the items alone.")
            self.paths: dict[str, str] = {clean(sheet.name): link.target for sheet, link in sheets}
            self.visible = [clean(sheet.name) for sheet, _ in sheets if sheet.state == "visible"]
            self._formatters = self._read_styles(from_1904=reader.wb.epoch == CALENDAR_MAC_1904)
            # Libraries ask for this, as they write 0 for a result not given. openpyxl's reader makes it the default.
            settings = fromstring(archive.read(reader.parser.workbook_part_name)).iterfind("{*}calcPr")
            self._has_stand_ins = any(one.get("fullCalcOnLoad") in ("1", "true") for one in settings)
            strings = reader.package.find(SHARED_STRINGS)
        self._shared = _SharedStrings(self._parse(strings.PartName[1:], _Strings()) if strings else iter(()))
        self.close = self._shared.close

    def rows(self, sheet: str, *, is_glance: bool = False) -> Iterator[Row]:
        """A merged cell counts for each of its rows. A glance is spared the search for those."""
        with _reading():
            merges = {} if is_glance else self._merges(sheet)
            spans: list[tuple[int, int, str]] = []
            handler = _Cells(self._shared, self._formatters, has_stand_ins=self._has_stand_ins)
            for number, cells in self._parse(self.paths[sheet], handler):
                spans = [span for span in spans if span[1] >= number]
                for place, _, text in spans if any(cells) else ():
                    cells += [""] * (place + 1 - len(cells))
                    cells[place] = Continued(text)
                starting = [(place, last) for place, last in merges.get(number, ()) if place < len(cells)]
                spans = (spans + [(place, last, cells[place]) for place, last in starting if cells[place]])[
                    :MAX_COLUMNS
                ]
                yield number, cells

    def _read_small_part(self, name: str) -> bytes:
        if self._archive.getinfo(name).file_size > _MAX_PART_BYTES:
            raise FileError("The workbook has too many styles or names. Copy the sheet's values into a new one.")
        with self._archive.open(name) as part:
            return part.read(_MAX_PART_BYTES)

    def _read_styles(self, *, from_1904: bool) -> list[Formatter]:
        if ARC_STYLE not in self._archive.namelist():
            return []
        styles = fromstring(self._archive.read(ARC_STYLE))
        codes = {int(one.attrib["numFmtId"]): one.get("formatCode") for one in styles.iterfind("{*}numFmts/{*}numFmt")}
        ids = [int(style.get("numFmtId", 0)) for style in styles.iterfind("{*}cellXfs/{*}xf")]
        by_id = {one: formatter(one, codes.get(one), from_1904=from_1904) for one in set(ids)}
        return [by_id[one] for one in ids]

    def _merges(self, sheet: str) -> dict[int, list[tuple[int, int]]]:
        """By its first row, each merged cell's place and last row.

        They follow the cells, so this skims the bytes, which also tells early whether the sheet is too large.
        """
        merges, count, rows, cells, rest = defaultdict(list), 0, 0, 0, b""
        with self._archive.open(self.paths[sheet]) as part:
            while block := part.read(2**20):
                if (rows := rows + block.count(b"</row>")) > _ROWS_OF_A_SHEET:
                    raise FileError(TOO_MANY_ROWS)
                if (cells := cells + block.count(b"<c ") + block.count(b"<c/") + block.count(b"<c>")) > _MAX_CELLS:
                    raise FileError(
                        f"The sheet has more than {_MAX_CELLS:,} cells. Delete its unused rows and columns."
                    )
                for found in _MERGE.finditer(rest + block):
                    column, first, _, last = (bound or 0 for bound in range_boundaries(found[1].decode()))
                    if last > first and found.end() > len(rest):
                        merges[first].append((column - 1, last))
                        if (count := count + 1) > _MAX_MERGES:
                            raise FileError(f"The sheet has more than {_MAX_MERGES:,} merged cells.")
                rest = block[-64:]
        return merges

    def _parse(self, path: str, handler: "_Handler") -> Iterator[Row]:
        parser = expat.ParserCreate(namespace_separator=" ")
        parser.buffer_text, parser.StartDoctypeDeclHandler = True, _refuse_doctype
        parser.StartElementHandler, parser.EndElementHandler = handler.start, handler.end
        parser.CharacterDataHandler = handler.characters
        waiting = 0
        with self._archive.open(path) as part:
            while not handler.is_done and (block := part.read(_BLOCK + waiting // 8)):
                parser.Parse(block)
                rows, handler.rows = handler.rows, []
                if (waiting := 0 if rows else waiting + len(block)) > 2 * MAX_ROW_LENGTH:
                    raise too_long(handler.number)
                yield from rows
        if not handler.is_done:
            parser.Parse(b"", True)


def _refuse_doctype(*_: object) -> NoReturn:
    raise ValueError("it has a document type declaration")


class _Handler:
    """Collects the text of values, without the readings that Japanese Excel keeps beside it."""

    def __init__(self) -> None:
        self.rows: list[Row] = []
        self.number, self.is_done = 0, False
        self._parts: list[str] = []
        self._elements, self._is_in_value, self._is_in_reading = 0, False, False

    def start(self, name: str, attributes: dict[str, str]) -> None:
        self._elements += 1
        if self._elements > _MAX_ELEMENTS_IN_ROW:
            raise FileError(f"Row {self.number} has more cells than a sheet has columns.")
        tag = name.rpartition(" ")[2]
        if tag in ("v", "t"):
            self._is_in_value = not self._is_in_reading
        elif tag == "rPh":
            self._is_in_reading = True
        else:
            self.enter(tag, attributes)

    def end(self, name: str) -> None:
        tag, self._is_in_value = name.rpartition(" ")[2], False
        if tag == "rPh":
            self._is_in_reading = False
        else:
            self.leave(tag)

    def characters(self, text: str) -> None:
        if self._is_in_value:
            self._parts.append(text)

    def enter(self, tag: str, attributes: dict[str, str]) -> None:
        pass

    def leave(self, tag: str) -> None:
        raise NotImplementedError

    def take_text(self) -> str:
        text, self._parts = "".join(self._parts), []
        return clean(_ESCAPE.sub(lambda found: chr(int(found[1], 16)), text)) if "_x" in text else text

    def add_row(self, cells: list[str]) -> None:
        self.rows.append((self.number, cells))
        self._elements = 0


class _Strings(_Handler):
    def leave(self, tag: str) -> None:
        if tag == "si":
            self.number += 1
            self.add_row([self.take_text()])


class _SharedStrings:
    """The workbook's texts, which cells refer to by number. They are read as far as needed, and kept on disk."""

    def __init__(self, source: Iterator[Row]) -> None:
        self._source, self._ends = source, array("I", [0])
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self.close = self._file.close

    def __getitem__(self, index: int) -> str:
        if not 0 <= index < _MAX_CELLS:
            raise IndexError(f"it has no text number {index}")
        if index + 1 >= len(self._ends):
            self._file.seek(self._ends[-1])
            for number, (text,) in self._source:
                self._ends.append(self._ends[-1] + self._file.write(text.encode()))
                if number > index + 1000:
                    break
        self._file.seek(self._ends[index])
        return self._file.read(self._ends[index + 1] - self._ends[index]).decode()


class _Cells(_Handler):
    def __init__(self, shared: _SharedStrings, formatters: list[Formatter], *, has_stand_ins: bool) -> None:
        super().__init__()
        self._shared, self._formatters, self._has_stand_ins = shared, formatters, has_stand_ins
        self._cells: list[str] = []
        self._attributes: dict[str, str] = {}
        self._place = self._length = self._row_count = 0
        self._has_formula = False

    def enter(self, tag: str, attributes: dict[str, str]) -> None:
        if tag == "c":
            letters = attributes.get("r", "").rstrip("0123456789")
            self._place = column_index_from_string(letters) if letters else self._place + 1
            self._attributes, self._has_formula = attributes, False
        elif tag == "f":
            self._has_formula = True
        elif tag == "row":
            self.number = int(attributes.get("r", self.number + 1))
            self._cells, self._place, self._length = [], 0, 0
            self._row_count += 1
            if self._row_count > _ROWS_OF_A_SHEET:
                raise FileError(TOO_MANY_ROWS)

    def leave(self, tag: str) -> None:
        if tag == "c" and (text := self._shown()):
            if self._place > MAX_COLUMNS:
                raise FileError(TOO_MANY_COLUMNS)
            self._length += len(text)
            if self._length > MAX_ROW_LENGTH:
                raise too_long(self.number)
            self._cells += [""] * (self._place - len(self._cells))
            self._cells[self._place - 1] = text
        elif tag == "row":
            self.add_row(self._cells)
        elif tag == "sheetData":
            self.is_done = True

    def _shown(self) -> str:
        stored, kind = self.take_text(), self._attributes.get("t", "n")
        if self._has_formula and kind == "n" and (not stored or (stored == "0" and self._has_stand_ins)):
            return UNCALCULATED
        if not stored:
            return ""
        if kind == "s":
            return self._shared[int(stored)]
        if kind == "b":
            return "FALSE" if stored in ("0", "false") else "TRUE"
        if kind != "n":
            return stored
        style = int(self._attributes.get("s", 0))
        return (self._formatters[style] if style < len(self._formatters) else all_digits)(stored)
