"""A file of text, read line by line, and the rows of CSV in it."""

import csv
import io
import re
import tempfile
from collections.abc import Iterator
from itertools import pairwise
from typing import IO

from evalhub.lib.text import clean

from .limits import MAX_ROW_LENGTH, MAX_ROWS, TOO_MANY_ROWS, FileError, too_long
from .names import Named, Row, Top

_BLOCK = 2**18
_MAX_ROWS_WITH_EMPTY = 3 * MAX_ROWS
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?[,;\t]*(?:\r\n?|\n)', re.IGNORECASE)
# It may follow a few words of introduction, which a colon or an empty line ends.
_OPENING_FENCE = re.compile(r'(\s*|[^"]{0,500}?(?:[:：]|\n)[ \t\r]*\n)(```|~~~)[`~]* ?\w*[ \t]*(?:\r\n?|\n)')
_MARKDOWN_RULE = re.compile(r"(?=.*\|)(?=\s*\||.*--)(?=.*-)[\s|:-]+")
_MARKDOWN_BAR = re.compile(r"(?<!\\)\|")
# Codecs of Python's that are no encodings of files, and some of which are very slow.
_NO_ENCODINGS = re.compile("idna|puny|escape|undefined", re.IGNORECASE)

csv.field_size_limit(MAX_ROW_LENGTH)


class Text:
    """A clean copy on disk, without a Markdown fence around it. Close it after use."""

    def __init__(self, file: IO[bytes], encoding: str = "") -> None:
        self.encoding = encoding or _guess_encoding(file)
        self.is_ascii, self.line_count, self.notes = True, 0, list[str]()
        self._copy = tempfile.TemporaryFile("w+", encoding="utf-8", newline="")  # noqa: SIM115
        self.close = self._copy.close
        self.fence = ""
        try:
            self._decode(file)
        except FileError:
            self.close()
            raise
        self.head = self.from_start().read(_BLOCK)

    def from_start(self) -> IO[str]:
        self._copy.seek(0)
        return self._copy

    def _decode(self, file: IO[bytes]) -> None:
        file.seek(0)
        try:
            if _NO_ENCODINGS.search(self.encoding):
                raise LookupError
            source = io.TextIOWrapper(file, self.encoding, newline="")
        except (LookupError, ValueError):
            raise FileError(f"“{self.encoding}” is no encoding. Some are utf-8, cp932, gbk and windows-1250.") from None
        try:
            block = self._without_opening(source.read(_BLOCK).removeprefix("\ufeff"))
            while block:
                following = source.read(_BLOCK)
                if len(following) < _BLOCK:
                    block, following = self._without_closing(block + following), ""
                self._copy.write(clean(block))
                self.is_ascii &= block.isascii()
                self.line_count += block.count("\n") or block.count("\r")
                block = following
        except UnicodeError:
            raise FileError(
                f"This is not all text in the encoding {self.encoding}. Choose its encoding, or save it as UTF-8."
            ) from None
        finally:
            source.detach()

    def _without_opening(self, block: str) -> str:
        if not (found := _OPENING_FENCE.match(block)):
            return block
        self.fence = found[2]
        self.notes.append("Only what is within the Markdown fence is read.")
        # The lines that are passed over read as empty, so that the others keep their numbers.
        return "\n" * len(found[0].splitlines()) + block[found.end() :]

    def _without_closing(self, block: str) -> str:
        closings = list(re.finditer(rf"[\r\n]{self.fence}[`~]*[ \t]*(?![^\r\n])", block)) if self.fence else []
        return block[: closings[-1].start() + 1] if closings else block


def _guess_encoding(file: IO[bytes]) -> str:
    import chardet

    found = chardet.detect(_telling_lines(file), prefer_superset=True, exclude_encodings=["hz", "utf-7"])["encoding"]
    if not found:
        raise FileError("This is not text in a known encoding. Save the file as UTF-8.")
    return found.lower()


def _telling_lines(file: IO[bytes]) -> bytes:
    """A sample of a file of any size. Lines of ASCII tell nothing, but UTF-16, which has NULs, needs them all."""
    file.seek(0)
    if b"\0" in (start := file.read(_BLOCK)):
        return start
    file.seek(0)
    sample = file.readline(_BLOCK)
    while len(sample) < _BLOCK and (block := file.read(_BLOCK) + file.readline(_BLOCK)):
        if not block.isascii():
            sample += b"".join(line for line in block.splitlines(keepends=True) if not line.isascii())
    return sample


def csv_rows(text: Text, separator: str) -> Iterator[Row]:
    number = length = 0

    def lines() -> Iterator[str]:
        nonlocal length
        source = text.from_start()
        source.read(found.end() if (found := _SEPARATOR_LINE.match(text.head)) else 0)
        while line := source.readline(MAX_ROW_LENGTH + 1):
            if (length := length + len(line)) > MAX_ROW_LENGTH:
                raise FileError(f"{too_long(number + 1)} Is a quotation mark left open?")
            yield line

    reader: Iterator[list[str]]
    if rule := _markdown_rule(text):
        reader = _markdown_cells(lines(), rule)
    else:
        reader = csv.reader(lines(), delimiter=separator, skipinitialspace=_is_spaced(text, separator), strict=True)
    try:
        for number, cells in enumerate(reader, 1):
            length = 0
            if number > _MAX_ROWS_WITH_EMPTY:
                raise FileError(TOO_MANY_ROWS)
            if text.fence and len(cells) == 1 and cells[0].rstrip() == text.fence:
                raise FileError(f"Row {number} ends a Markdown fence, and another follows. Keep only one.")
            yield number, cells
    except csv.Error:
        raise FileError(
            f"Row {number + 1} has a quotation mark that is not closed where its cell ends. "
            'Within a quoted cell, write each one twice: "".'
        ) from None


def _markdown_rule(text: Text) -> str:
    """The line below the header of a Markdown table. After a quotation mark, such a table may be a cell of CSV."""
    lines = text.head[:4000].partition('"')[0].splitlines()
    return next(
        (line.strip() for above, line in pairwise(lines) if "|" in above and _MARKDOWN_RULE.fullmatch(line)), ""
    )


def _markdown_cells(lines: Iterator[str], rule: str) -> Iterator[list[str]]:
    has_begun = False
    for number, line in enumerate(map(str.strip, lines), 1):
        cells = _MARKDOWN_BAR.split(line)
        if line == rule:
            has_begun, cells = True, []
        elif has_begun and line and len(cells) == 1:
            raise FileError(f"Row {number} is no part of the Markdown table above it. Keep only the table.")
        yield [cell.strip().replace("\\|", "|") for cell in cells[line.startswith("|") :]]


def _is_spaced(text: Text, separator: str) -> bool:
    """Where the first lines have a space after every separator, that space is part of it."""
    head = "\n".join(re.sub(rf'{re.escape(separator)}?"[^"]*"', "", text.head[:2000]).lstrip().splitlines()[:5])
    return 0 < head.count(separator) == head.count(f"{separator} ")


def _lenient_top(text: Text, separator: str, named: Named) -> Top:
    head = _SEPARATOR_LINE.sub("", text.head, 1) if _SEPARATOR_LINE.match(text.head) else text.head
    return Top(enumerate(csv.reader(io.StringIO(head, newline=""), delimiter=separator), 1), named)


def guess_separator(text: Text, named: Named, header_row: int | None) -> str:
    if found := _SEPARATOR_LINE.match(text.head):
        return found[1]

    def merit(separator: str) -> tuple[float, ...]:
        if not (top := _lenient_top(text, separator, named)).rows:
            return ()
        index = next((at for at, (number, _) in enumerate(top.rows) if number == header_row), top.index)
        header, body = top.rows[index][1], top.rows[index:]
        even = sum(len(cells) == len(header) for _, cells in body) / len(body)
        has_title = not header_row and top.has_title() and even == 1
        return has_title, len(top.roles(index)), len(header) > 1, even, -index, len(header)

    return max(",;\t|", key=merit)
