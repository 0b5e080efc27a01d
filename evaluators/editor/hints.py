"""What the editor knows about the arguments: their fields, what each means, and the sample's values."""

import itertools
import re
from collections.abc import Collection
from functools import cache
from typing import Any

from evalhub.lib.text import dump_json

from ..contract.contexts import OPTIONAL_FIELDS, SPAN_FIELDS, arguments, snake_case
from ..contract.samples import Sample, SpansTooLargeError
from ..kinds import Code, Scorer
from ..sandbox import EntryPoint, Language
from ..sandbox.program import header

_TYPE = re.compile(r"^(?:class|type) (\w+)")
_FIELD = re.compile(r"^\s+(\w+)\??: (.*?);?\s+(?:#|//) (.*)")
_ARGUMENT_TYPES = {"ctx": "EvaluationContext", "run": "Run", "example": "Example"}
# What the Python header imports, by module.
HEADER_IMPORTS = {"dataclasses": ("dataclass", "field"), "typing": ("Any", "TypedDict")}
_MAX_DEPTH = 8
_MAX_KEYS = 100
_MAX_ITEMS = 5
_MAX_VALUE_LENGTH = 300

# The annotation and the comment of each of a type's fields.
Fields = dict[str, tuple[str, str]]


@cache
def header_types(language: Language, entry_point: EntryPoint) -> dict[str, Fields]:
    types: dict[str, Fields] = {}
    for line in header(language, entry_point).splitlines():
        if found := _TYPE.match(line):
            fields = types[found[1]] = {}
        elif found := _FIELD.match(line):
            fields[found[1]] = (found[2].partition(" = ")[0], found[3])
    return types


def header_names(language: Language) -> list[str]:
    """The names that code can use without an import."""
    imported = itertools.chain(*HEADER_IMPORTS.values()) if language is Language.PYTHON else ()
    return [*imported, *(name for entry_point in EntryPoint for name in header_types(language, entry_point))]


def as_seen(sample: Sample, program: Scorer, wanted: Collection[str] = OPTIONAL_FIELDS) -> dict[str, object]:
    """The arguments by name, with their fields spelled as the language does."""
    try:
        given = arguments(sample, program.entry_point, wanted)
    except SpansTooLargeError:
        given = arguments(sample, program.entry_point, set(wanted) - SPAN_FIELDS)
    parameters = {"parameters": program.parameters} if program.parameters else {}
    if program.entry_point is EntryPoint.PERFORM_EVAL:
        return dict(zip(("run", "example"), given, strict=True)) | parameters
    context = given[0] | parameters
    if program.language is Language.PYTHON:
        return {"ctx": _in_python({"experiment": None} | context, "EvaluationContext")}
    return {"ctx": {name: value for name, value in context.items() if name != "trace" or value is not None}}


def _in_python(value: Any, annotation: str) -> object:
    """The header's objects get its names and its order. The application's own data stays as it is."""
    fields = _fields_of(annotation, header_types(Language.PYTHON, EntryPoint.EVALUATE))
    if not fields or value is None:
        return value
    if isinstance(value, list):
        return [_in_python(item, annotation) for item in value]
    named = {snake_case(name): inner for name, inner in value.items()}
    return {name: _in_python(named[name], inner) for name, (inner, _) in fields.items() if name in named}


def _fields_of(annotation: str, types: dict[str, Fields]) -> Fields | None:
    return next((types[name] for name in re.findall(r"\w+", annotation) if name in types), None)


def hints(sample: Sample, program: Code) -> dict[str, object]:
    """A tree of `{doc, value, attributes, keys}` for each argument, and the fields of the types that code makes."""
    types = header_types(program.language, program.entry_point)
    has_attributes = program.language is Language.TYPESCRIPT or program.entry_point is EntryPoint.EVALUATE

    def node(value: Any, annotation: str, doc: str, depth: int) -> dict[str, object]:
        text = dump_json(value)
        shown = text if len(text) <= _MAX_VALUE_LENGTH else text[:_MAX_VALUE_LENGTH] + "…"
        found: dict[str, object] = {"doc": doc, "value": shown}
        fields = _fields_of(annotation, types)
        if depth > _MAX_DEPTH:
            return found
        if isinstance(value, list):
            # A list that is empty in this sample still has its items' fields to offer.
            items = value[:_MAX_ITEMS] or ([None] if fields and depth < 3 else [])
            found["items"] = [node(item, annotation, "", depth + 1) for item in items]
        elif fields:
            known = {name: node((value or {}).get(name), *about, depth + 1) for name, about in fields.items()}
            found["attributes" if has_attributes else "keys"] = known
        elif isinstance(value, dict):
            first = itertools.islice(value.items(), _MAX_KEYS)
            found["keys"] = {key: node(item, "", "", depth + 1) for key, item in first}
        return found

    seen = as_seen(sample, program)
    return {
        "arguments": {name: node(value, _ARGUMENT_TYPES.get(name, ""), "", 0) for name, value in seen.items()},
        "types": {name: {field: doc for field, (_, doc) in fields.items()} for name, fields in types.items()},
    }
