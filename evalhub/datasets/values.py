"""When the text of a cell or of a form's field stands for JSON, and when it is just text."""

import json
import re
from collections import Counter
from itertools import count
from typing import Any

from django.core.exceptions import ValidationError

from evalhub.lib.text import as_text, clean, decode, parse_json
from evalhub.media.references import Reference
from evalhub.traces.conversation import read_chat

# As opposed to "[INST] Hello" or "{{name}}".
_STARTS_LIKE_JSON = re.compile(r"""\s*(\{(?!\{)|\[\s*[\[{"'\d-])""")
_LOOKS_LIKE_NUMBER = re.compile(r"[\s.,'’_+−-]*\d[\d\s.,，．٫٬'’_]*")


def cell_value(cell: str, *, keeps_digits: bool = True) -> Any:
    """A JSON object or array, unless reading it would lose a key or respell a number, as 1.10 becomes 1.1."""
    if (value := _structure(cell)) is cell:
        return cell
    try:
        (_keys_and_digits if keeps_digits else _keys).decode(cell)
    except ValueError:
        return cell
    return value


def typed_value(text: str, kind: str = "", before: Any = None) -> Any:
    """What a person means by the text, in place of `before`. `kind` is "text", "json", or empty to go by its look."""
    if not text or kind == "text":
        return text or None
    if isinstance(before, bool) and text.strip().lower() in ("true", "false"):
        text = text.lower()
    was_text, was_structure = isinstance(before, str), isinstance(before, list | dict)
    try:
        value = parse_json(text)
        _keys.decode(text)
    except ValueError as error:
        if kind != "json" and isinstance(before, int | float):
            _refuse_near_miss(text, before)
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


def _refuse_near_miss(text: str, before: float) -> None:
    if isinstance(before, bool):
        raise ValidationError("This was true or false. Write one of these, or choose the type Text.")
    if _LOOKS_LIKE_NUMBER.fullmatch(text):
        raise ValidationError("This was a number. Write it like 1234.5, or choose the type Text.")


def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """For a JSON decoder, which would otherwise keep only the last value of a key."""
    if len(value := dict(pairs)) < len(pairs):
        key = Counter(key for key, _ in pairs).most_common(1)[0][0]
        raise ValueError(f"an object has the key “{clean(key[:60])}” twice")
    return value


def _check_spelling(number: str) -> None:
    if repr(float(number)) != number:
        raise ValueError(number)


_keys = json.JSONDecoder(object_pairs_hook=without_repeats)
_keys_and_digits = json.JSONDecoder(object_pairs_hook=without_repeats, parse_float=_check_spelling)


def replace_text(value: Any, old: str, new: str) -> Any:
    """Within a text, or within the texts that an object or an array holds. Keys and numbers stay."""
    if isinstance(value, str):
        return value.replace(old, new)
    if isinstance(value, list):
        return [replace_text(inner, old, new) for inner in value]
    if isinstance(value, dict):
        return {key: replace_text(inner, old, new) for key, inner in value.items()}
    return value


def with_file(input: Any, reference: str) -> Any:
    """The input with a file added: under a new key of an object, as a chat's last message, or after a text."""
    kind = file.kind if (file := Reference.parse(reference)) else "file"
    if isinstance(input, dict):
        keys = (kind if number == 1 else f"{kind}_{number}" for number in count(1))
        return input | {next(key for key in keys if key not in input): reference}
    if not isinstance(input, list):
        return reference if input is None else f"{as_text(input)}\n{reference}"
    part = (
        {"type": "image_url", "image_url": {"url": reference}} if kind == "image" else {"type": kind, "url": reference}
    )
    return [*input, {"role": "user", "content": [part]} if read_chat(input, "user") else reference]
