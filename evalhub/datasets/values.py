"""When the text of a cell or of a form's field stands for JSON, and when it is just text."""

import json
import re
from typing import Any

from django.core.exceptions import ValidationError

from evalhub.lib.text import decode, parse_json

# As opposed to "[INST] Hello" or "{{name}}".
_STARTS_LIKE_JSON = re.compile(r"""\s*(\{(?!\{)|\[\s*[\[{"'\d-])""")


def cell_value(cell: str) -> Any:
    """A JSON object or array, unless reading it would respell a number, as 1.10 becomes 1.1. Else the text."""
    value = _structure(cell)
    return value if value is cell or _keeps_digits(cell) else cell


def typed_value(text: str, kind: str = "", before: Any = None) -> Any:
    """What a person means by the text, in place of `before`. `kind` is "text", "json", or empty to go by its look."""
    if not text or kind == "text":
        return text or None
    was_text, was_structure = isinstance(before, str), isinstance(before, list | dict)
    try:
        value = parse_json(text)
    except ValueError as error:
        has_brackets = text.lstrip().startswith(("{", "[")) or text.rstrip().endswith(("}", "]"))
        is_typo = has_brackets if was_structure else _STARTS_LIKE_JSON.match(text)
        if kind == "json" or (is_typo and not (was_text and _STARTS_LIKE_JSON.match(before))):
            raise ValidationError(f"This is not valid JSON: {error}. Correct it, or choose the type Text.") from None
        return text
    if kind == "json" or was_structure:
        return value
    if was_text and _structure(before) is not before:
        return text
    return cell_value(text) if was_text or before is None else value


def _structure(text: str) -> Any:
    return decode(text) if text.lstrip().startswith(("{", "[")) else text


def _keeps_digits(text: str) -> bool:
    try:
        _spelling.decode(text)
    except ValueError:
        return False
    return True


def _check_spelling(number: str) -> None:
    if repr(float(number)) != number:
        raise ValueError(number)


_spelling = json.JSONDecoder(parse_float=_check_spelling)


def replace_text(value: Any, old: str, new: str) -> Any:
    """Within a text, or within the texts that an object or an array holds. Keys and numbers stay."""
    if isinstance(value, str):
        return value.replace(old, new)
    if isinstance(value, list):
        return [replace_text(inner, old, new) for inner in value]
    if isinstance(value, dict):
        return {key: replace_text(inner, old, new) for key, inner in value.items()}
    return value
