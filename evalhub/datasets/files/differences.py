"""How a preview shows a value, and what has changed in it."""

import re
from dataclasses import dataclass
from os.path import commonprefix
from typing import Any

import msgspec

from evalhub.lib.text import as_text, dump_json

_SHOWN_LENGTH = 300
_SHOWN_LINES = 6
_LENGTH_BEFORE = 60
_SIGNS = {" ": "·", "\t": "→", "\r": "␍", "\n": "↵\n"}

# The order of an object's keys is no difference.
sorted_json = msgspec.json.Encoder(order="sorted").encode


@dataclass
class Difference:
    field: str
    before: str
    after: str


def shown(value: Any, start: int = 0) -> str:
    text = as_text(value) or ""
    part = "".join(text[start : start + _SHOWN_LENGTH].splitlines(keepends=True)[:_SHOWN_LINES])
    return "…" * bool(start) + part + "…" * (len(text) > start + len(part))


def difference(label: str, *values: Any) -> Difference | None:
    """Long texts are shown from shortly before the place where they part. Spaces get signs if only they differ."""
    if sorted_json(values[0]) == sorted_json(values[1]):
        return None
    texts = [as_text(value) or "" for value in values]
    if texts[0] == texts[1]:
        texts = [dump_json(value) for value in values]
    alike = commonprefix(texts)  # noqa: RUF071 (they are no paths)
    start = 0
    if len(alike) > _SHOWN_LENGTH - _LENGTH_BEFORE or len(alike.splitlines()) >= _SHOWN_LINES:
        start = len(alike) - len("".join(alike[-_LENGTH_BEFORE:].splitlines(keepends=True)[-2:]))
    parts = [shown(text, start) for text in texts]
    if re.sub(r"\s+", "", texts[0]) == re.sub(r"\s+", "", texts[1]):
        parts = [re.sub(r"\s", lambda space: _SIGNS.get(space[0], "␣"), part) for part in parts]
    return Difference(label, *parts)
