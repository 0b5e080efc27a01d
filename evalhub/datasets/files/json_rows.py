"""The objects of a JSON or JSONL file, one at a time."""

import json
import re
from collections.abc import Iterator
from typing import Any

from evalhub.lib.text import parse_json

from ..values import without_repeats
from .limits import MAX_ROW_LENGTH, FileError, check_row_values, too_long
from .texts import Text

# The keys under which an object may hold the list of items.
_WRAPPERS = ("items", "data", "examples")
_BLOCK = 2**18
_NOT_SPACE = re.compile(r"[^ \t\r\n]")
_TWO_LINES = re.compile(r"\s*\{[^\r\n]*\}[ \t]*[\r\n]\s*\{")
_find_end = json.JSONDecoder(object_pairs_hook=without_repeats).raw_decode

Record = tuple[int, dict[str, Any]]


def json_records(text: Text) -> Iterator[Record]:
    """In an array, a row's number is its place. Otherwise it is its line."""
    scanner = _Scanner(text)
    if scanner.peek() == "[":
        values = _elements(scanner, until_end=True)
    elif not _TWO_LINES.match(text.head) and _enter_wrapper(scanner):
        values = _elements(scanner, until_end=False)
    else:
        values = _lines(_Scanner(text))
    for number, value in values:
        if not isinstance(value, dict) or not value:
            raise FileError(f'Row {number} must be an object with an input, such as {{"input": "…"}}.')
        yield number, value


class _Scanner:
    """Holds no more of the file than one row may take."""

    def __init__(self, text: Text) -> None:
        self._source, self._buffer, self._place = text.from_start(), "", 0
        self._newline = "\n" if "\n" in text.head or "\r" not in text.head else "\r"
        self.line = 1

    def peek(self) -> str:
        """The next character that is no space, or nothing at the end."""
        while not (found := _NOT_SPACE.search(self._buffer, self._place)):
            self._advance(len(self._buffer))
            if not self._read_more():
                return ""
        self._advance(found.start())
        return found[0]

    def take(self, character: str) -> bool:
        is_there = self.peek() == character
        self._place += is_there
        return is_there

    def expect(self, character: str, what: str) -> None:
        if not self.take(character):
            raise FileError(f"The file is not valid JSON: line {self.line} needs {what}.")

    def value(self, number: int) -> Any:
        if self.peek() in ("`", "~"):
            raise FileError(f"Line {self.line} is a Markdown fence. Keep only the JSON.")
        while True:
            try:
                end = _find_end(self._buffer, self._place)[1]
                check_row_values(number, text := self._buffer[self._place : end])
                value = parse_json(text)
            except json.JSONDecodeError as error:
                is_cut_off = error.msg.startswith("Unterminated") or error.pos > len(self._buffer) - 16
                if is_cut_off and len(self._buffer) - self._place > MAX_ROW_LENGTH:
                    raise too_long(number) from None
                if is_cut_off:
                    check_row_values(number, self._buffer[self._place :])
                if not (is_cut_off and self._read_more()):
                    line = self.line + self._buffer.count(self._newline, self._place, error.pos)
                    raise FileError(f"Row {number} is not valid JSON, in line {line}: {error.msg}.") from None
            except RecursionError:
                raise FileError(f"Row {number} is nested too deeply.") from None
            except ValueError as error:
                raise FileError(f"Row {number}: {error}.") from None
            else:
                # A number may go on in the next block.
                if not isinstance(value, int | float) or end < len(self._buffer) - 16 or not self._read_more():
                    self._advance(end)
                    return value

    def _advance(self, place: int) -> None:
        self.line += self._buffer.count(self._newline, self._place, place)
        self._place = place

    def _read_more(self) -> bool:
        rest = self._buffer[self._place :]
        if more := self._source.read(max(_BLOCK, min(len(rest), MAX_ROW_LENGTH + 1 - len(rest)))):
            self._buffer, self._place = rest + more, 0
        return bool(more)


def _lines(scanner: _Scanner) -> Iterator[tuple[int, Any]]:
    is_first = True
    while scanner.peek():
        number, value = scanner.line, scanner.value(scanner.line)
        if is_first and _holds_columns(value) and not scanner.peek():
            raise FileError(
                "The file is one object, which seems to hold whole columns. Save one object for each row, as pandas "
                'does with orient="records". If it is a single item, put it in square brackets.'
            )
        is_first = False
        yield number, value


def _holds_columns(value: Any) -> bool:
    """Whether all its values are objects with the same row numbers for keys, or all are equally long lists."""
    columns = list(value.values()) if isinstance(value, dict) else []
    if columns and all(isinstance(one, dict) and one and one.keys() == columns[0].keys() for one in columns):
        return all(key.isdigit() for key in columns[0])
    return len(columns) > 1 and all(isinstance(one, list) and len(one) == len(columns[0]) > 1 for one in columns)


def _elements(scanner: _Scanner, *, until_end: bool) -> Iterator[tuple[int, Any]]:
    scanner.take("[")
    number = 0
    while not scanner.take("]"):
        if number:
            scanner.expect(",", "a comma or a closing bracket")
        number += 1
        yield number, scanner.value(number)
    if not until_end:
        for key in _keys(scanner, is_first=False):
            if key in ("input", *_WRAPPERS):
                raise FileError(f"The file has “{key}” beside its list of items. Keep only one of them.")
            scanner.value(number)
    if scanner.peek():
        raise FileError(f"Line {scanner.line} follows the end of the list. Write one list, or one object in each line.")


def _keys(scanner: _Scanner, *, is_first: bool) -> Iterator[Any]:
    """The rest of an object's keys. The caller reads the value after each."""
    while not scanner.take("}"):
        if not is_first:
            scanner.expect(",", "a comma or a closing brace")
        key, is_first = scanner.value(1), False
        scanner.expect(":", "a colon")
        yield key


def _enter_wrapper(scanner: _Scanner) -> bool:
    """Move to the list of items, if the file is an object that holds one."""
    for key in _keys(scanner, is_first=True) if scanner.take("{") else ():
        if key == "input":
            break
        if key in _WRAPPERS and scanner.peek() == "[":
            return True
        scanner.value(1)
    return False
