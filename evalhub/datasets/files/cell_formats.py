"""A workbook's numbers and dates as its sheets show them."""

import re
from collections.abc import Callable
from decimal import Decimal
from functools import partial

from openpyxl.styles.numbers import BUILTIN_FORMATS, is_date_format
from xlfmt import format_value

_DAY, _MOMENT, _TIME = "yyyy-mm-dd", "yyyy-mm-dd h:mm", "h:mm:ss"
# What these built-in formats show depends on the language of the reader's computer. Most are East Asian or Thai.
_BY_LANGUAGE = {
    **dict.fromkeys([14, *range(27, 32), 36, *range(50, 59), *range(71, 75), 81], _DAY),
    **dict.fromkeys([22, 77], _MOMENT),
    **dict.fromkeys([*range(32, 36), 75, 76], _TIME),
}
# openpyxl's copy of this built-in format lacks the semicolons between its parts.
_ACCOUNTING = {44: r'_("$"* #,##0.00_);_("$"* \(#,##0.00\);_("$"* "-"??_);_(@_)'}
# These stand for the long date and the time of the reader's computer, whatever follows them.
_OF_THE_SYSTEM = {"[$-f800]": _DAY, "[$-x-sysdate]": _DAY, "[$-f400]": _TIME, "[$-x-systime]": _TIME}
_LITERALS = r'"[^"]*"|\\.|\[[^\]]*\]'
_OTHER_LANGUAGE = re.compile(r"\[\$[^\]-]*-(?!(?:[0-9a-f]*09|en-\w+)\])", re.IGNORECASE)
_MAX_CODE_LENGTH = 255

Formatter = Callable[[str], str]


def formatter(format_id: int, code: str | None, *, from_1904: bool) -> Formatter:
    """What turns a stored number into text. `code` is the workbook's own, if the format is not built in."""
    code = code or _BY_LANGUAGE.get(format_id) or _ACCOUNTING.get(format_id) or BUILTIN_FORMATS.get(format_id)
    if not code or code.lower() in ("general", "@") or len(code) > _MAX_CODE_LENGTH:
        return all_digits
    if is_date_format(code):
        code = _date_code(code)
    return partial(_formatted, code, from_1904)


def all_digits(stored: str) -> str:
    """The 15 digits that a spreadsheet keeps. How many of them it shows depends on the column's width."""
    return stored if stored.isdigit() else format(Decimal(f"{float(stored):.15g}"), "f")


def _formatted(code: str, from_1904: bool, stored: str) -> str:
    """Formats pad with spaces to align a column. A value that one hides, or cannot show, keeps its digits."""
    text = str(format_value(float(stored), code, date1904=from_1904)).strip()
    return text if text.strip("#") else all_digits(stored)


def _date_code(code: str) -> str:
    code = next((plain for mark, plain in _OF_THE_SYSTEM.items() if mark in code.lower()), code)
    letters = re.sub(_LITERALS, "", code).lower()
    # xlfmt has the names of months and days only in English, and no eras.
    if re.search("aaa|g|(?<![a-z])e|bb", letters) or (_OTHER_LANGUAGE.search(code) and re.search("mmm|ddd", letters)):
        return _MOMENT if "h" in letters else _DAY
    # It also drops the dots of dd.mm.yyyy unless they are escaped.
    return re.sub(rf"({_LITERALS})|\.(?!0)", lambda found: found[1] or "\\.", code)
