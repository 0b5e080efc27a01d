"""An evaluator's parameters: their defaults, the type that each default sets, and the values that override them."""

import difflib
import json
from collections.abc import Mapping
from enum import StrEnum
from typing import Any

from evalhub.lib.text import clean_data, dump_json

MAX_PARAMETERS = 50
MAX_NAME_LENGTH = 64
MAX_BYTES = 256 * 1024

# Names, each with any JSON value.
Parameters = dict[str, Any]


class Kind(StrEnum):
    """The type of a parameter, worded for an error message."""

    BOOLEAN = "true or false"
    NUMBER = "a number"
    TEXT = "a text"
    TEXTS = "a list of texts"
    NUMBERS = "a list of numbers"
    LIST = "a list"
    OBJECT = "an object"
    ANY = "any JSON value"

    @classmethod
    def of(cls, value: Any) -> "Kind":
        if isinstance(value, list):
            inner = {cls.of(item) for item in value}
            return cls.TEXTS if inner == {cls.TEXT} else cls.NUMBERS if inner == {cls.NUMBER} else cls.LIST
        kinds = {bool: cls.BOOLEAN, int: cls.NUMBER, float: cls.NUMBER, str: cls.TEXT, dict: cls.OBJECT}
        return kinds.get(type(value), cls.ANY)

    def accepts(self, value: Any) -> bool:
        if isinstance(value, list) and (self is Kind.LIST or (not value and self in (Kind.TEXTS, Kind.NUMBERS))):
            return True
        return self in (Kind.ANY, Kind.of(value))


def read_defaults(given: Any) -> Parameters:
    """Return the parameters that an evaluator declares. Raises ValueError."""
    if not isinstance(given, dict):
        raise ValueError("The parameters must be an object of names and values.")
    if len(given) > MAX_PARAMETERS:
        raise ValueError(f"An evaluator has at most {MAX_PARAMETERS} parameters.")
    for name in given:
        if not name.isidentifier() or len(name) > MAX_NAME_LENGTH:
            raise ValueError(
                f"“{name[:MAX_NAME_LENGTH]}” cannot name a parameter. Use up to {MAX_NAME_LENGTH} letters, digits "
                "and underscores, and begin with no digit."
            )
    return _storable(given)


def read_overrides(given: Any, defaults: Mapping[str, Any]) -> Parameters:
    """Return the values that a rule, a batch or a dataset sets. Raises ValueError for a wrong name or type."""
    if not isinstance(given, dict):
        raise ValueError("The parameters must be an object of names and values.")
    for name, value in given.items():
        if name not in defaults:
            close = difflib.get_close_matches(name[:MAX_NAME_LENGTH], defaults, n=1)
            advice = f"Did you mean “{close[0]}”?" if close else f"It has {', '.join(defaults) or 'none'}."
            raise ValueError(f"It has no parameter “{name[:MAX_NAME_LENGTH]}”. {advice}")
        if not (kind := Kind.of(defaults[name])).accepts(value):
            raise ValueError(f"The parameter “{name}” must be {kind}, and is {dump_json(clean_data(value))[:60]}.")
    return _storable(given)


def fitting(overrides: Mapping[str, Any] | None, defaults: Mapping[str, Any]) -> Parameters:
    """Return those of the overrides that these defaults still declare, with that type."""
    given = (overrides or {}).items()
    return {name: value for name, value in given if name in defaults and Kind.of(defaults[name]).accepts(value)}


def differing(overrides: Mapping[str, Any] | None, defaults: Mapping[str, Any]) -> Parameters:
    """Return those of the overrides that change anything."""
    given = fitting(overrides, defaults).items()
    return {name: value for name, value in given if canonical(value) != canonical(defaults[name])}


def canonical(value: Any) -> str:
    """Return the same text for equal values, whatever the order of keys, and for 5 and 5.0."""
    whole = json.loads(dump_json(value), parse_float=lambda text: int(n) if (n := float(text)).is_integer() else n)
    return json.dumps(whole, sort_keys=True, ensure_ascii=False, separators=(",", ":"))


def _storable(given: Parameters) -> Parameters:
    try:
        values: Parameters = clean_data(given)
        size = len(dump_json(values).encode())
    except (TypeError, ValueError) as error:
        raise ValueError(f"The parameters are no JSON: {error}.") from None
    if size > MAX_BYTES:
        raise ValueError(f"The parameters are larger than {MAX_BYTES // 1024} KiB.")
    return values
