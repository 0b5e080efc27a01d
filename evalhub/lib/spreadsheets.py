from typing import Any

from .text import as_text


def as_cell(value: Any) -> str | int | float:
    """A value for a CSV file. Text that a spreadsheet would run as a formula gets an apostrophe before it."""
    if isinstance(value, int | float) and not isinstance(value, bool):
        return value
    text = as_text(value) or ""
    return f"'{text}" if text.startswith(("\t", "\r")) or text.lstrip().startswith(("=", "+", "-", "@")) else text


def csv_lines(rows: list[list[Any]], *, is_start: bool = False) -> str:
    """The start has the mark that tells spreadsheets that the file is UTF-8."""
    lines = (",".join(['""' if value is None else _field(value) for value in row]) + "\r\n" for row in rows)
    return "\ufeff" * is_start + "".join(lines)


def _field(value: Any) -> str:
    """As `csv.QUOTE_NONNUMERIC` spells it. That module goes through a long text one character at a time."""
    cell = as_cell(value)
    return '"' + cell.replace('"', '""') + '"' if isinstance(cell, str) else str(cell)
