"""Reads and writes the text and the TOML of a folder's files.

TOML has no null, and its integers end at 64 bits. Such a value is written as JSON: `{ from_json = "null" }`.
"""

import tomllib
from collections.abc import Mapping
from datetime import date, time
from pathlib import Path
from types import UnionType
from typing import Any

from evalhub.lib.text import clean_data, dump_json, dump_toml, parse_json

MAX_FILE_BYTES = 32 * 2**20
FROM_JSON = "from_json"

_TYPE_NAMES: dict[type | UnionType, str] = {
    str: "text in quotes",
    bool: "true or false",
    list: "a list",
    dict: "a table",
    int: "a whole number",
    int | float: "a number",
}


class FolderError(Exception):
    pass


def read_text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise FolderError(f"{path.name} is larger than {MAX_FILE_BYTES >> 20} MiB.")
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise FolderError(f"{path.name} is not UTF-8. Save it with that encoding.") from None
    except OSError as error:
        raise FolderError(f"Cannot read {path.name}: {error.strerror}.") from None


def read_toml(path: Path) -> dict[str, Any]:
    """The result is empty if there is no such file."""
    return parse_toml(path, read_text(path)) if path.exists() else {}


def parse_toml(path: Path, text: str) -> dict[str, Any]:
    """Return the data as JSON has it, so dates and times become text."""
    try:
        return clean_data({key: _from_toml(value) for key, value in tomllib.loads(text).items()})
    except (ValueError, RecursionError) as error:
        hint = " It has a no-break space, which TOML does not take for a space." if "\xa0" in text else ""
        raise FolderError(f"{path.name} is not valid TOML: {error}.{hint}") from None


def toml_text(data: Mapping[str, Any]) -> str:
    return dump_toml({key: _to_toml(value) for key, value in data.items()})


def check_settings(place: str, settings: object, known: Mapping[str, type | UnionType]) -> None:
    if not isinstance(settings, dict):
        raise FolderError(f"{place} must be a table of settings.")
    for key, value in settings.items():
        if key not in known:
            raise FolderError(f"{place}: there is no setting “{key}”. There are {', '.join(known)}.")
        if not isinstance(value, known[key]) or (isinstance(value, bool) and known[key] not in (bool, object)):
            raise FolderError(f"{place}: {key} must be {_TYPE_NAMES[known[key]]}.")


def _to_toml(value: Any) -> Any:
    if value is None or _is_wrapped(value) or (isinstance(value, int) and not -(2**63) <= value < 2**63):
        return {FROM_JSON: dump_json(value)}
    if isinstance(value, dict):
        return {key: _to_toml(inner) for key, inner in value.items()}
    return [_to_toml(inner) for inner in value] if isinstance(value, list) else value


def _from_toml(value: Any) -> Any:
    if _is_wrapped(value):
        try:
            return parse_json(value[FROM_JSON])
        except ValueError as error:
            raise ValueError(f"{FROM_JSON} must hold JSON, and {value[FROM_JSON][:40]!r} is none: {error}") from None
    if isinstance(value, dict):
        return {key: _from_toml(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [_from_toml(inner) for inner in value]
    return value.isoformat() if isinstance(value, date | time) else value


def _is_wrapped(value: Any) -> bool:
    return isinstance(value, dict) and len(value) == 1 and isinstance(value.get(FROM_JSON), str)
