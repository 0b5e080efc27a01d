"""The JSON Schemas that guard a dataset's items. They are applied by `schema_checker`, in a process of its own."""

import json
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from django.core.exceptions import ValidationError

from evalhub.lib.text import dump_json

if TYPE_CHECKING:
    from .models import Dataset, Item
    from .writing import Entry

FIELDS = {"input": "input_schema", "expected_output": "expected_output_schema"}

# One process is kept for the next request, since starting it takes a fifth of a second.
_idle: list["subprocess.Popen[bytes]"] = []


class Objection(NamedTuple):
    place: int
    field: str
    reason: str


class Guard:
    """Its methods can take seconds, so call them outside a transaction."""

    def __init__(self, dataset: "Dataset") -> None:
        schemas = {field: getattr(dataset, name) for field, name in FIELDS.items()}
        self._schemas = {field: dump_json(schema) for field, schema in schemas.items() if schema is not None}

    def __bool__(self) -> bool:
        return bool(self._schemas)

    def check_schemas(self) -> None:
        for field, schema in self._schemas.items():
            if found := _ask(schema, []):
                raise ValidationError(f"The {field.replace('_', ' ')} {found[1]}.")

    def objection(self, items: Sequence["Entry | Item"]) -> Objection | None:
        """To the first item that does not fit. An archived one need not, and one may have no expected output."""
        objections = []
        for field, schema in self._schemas.items():
            values = {
                place: getattr(item, field)
                for place, item in enumerate(items)
                if not (item.is_archived or getattr(item, "is_deleted", False))
                and (field == "input" or item.expected_output is not None)
            }
            if values and (found := _ask(schema, list(values.values()))):
                objections.append(Objection(list(values)[found[0]], field, f"the {field.replace('_', ' ')} {found[1]}"))
        return min(objections, key=lambda objection: objection.place, default=None)


def _ask(schema: str, values: list[Any]) -> tuple[int, str] | None:
    checker, answer = _take_checker(), b""
    assert checker.stdin
    assert checker.stdout
    try:
        with suppress(BrokenPipeError):
            checker.stdin.write(dump_json([schema, values]).encode() + b"\n")
            checker.stdin.flush()
            answer = checker.stdout.readline()
    finally:
        if answer and not _idle:
            _idle.append(checker)
        else:
            checker.kill()
            checker.communicate()
    return json.loads(answer) if answer else (0, "has a schema that cannot be applied: it needs too much memory")


def _take_checker() -> "subprocess.Popen[bytes]":
    with suppress(IndexError):
        if (checker := _idle.pop()).poll() is None:
            return checker
    command = [sys.executable, "-P", str(Path(__file__).with_name("schema_checker.py"))]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
