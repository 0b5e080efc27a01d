"""Checking a JSON Schema takes 70 times as long as using it, and a schema that is a parameter comes with each item."""

import marshal
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import Any

# Later versions write equal values differently, depending on how often they are referred to.
_MARSHAL_VERSION = 2


def remember_valid_schemas() -> None:
    """Have `check_schema`, which `jsonschema.validate` calls too, pass a schema at once that it has passed before."""
    if jsonschema := sys.modules.get("jsonschema"):
        for validator in (jsonschema.Draft7Validator, jsonschema.Draft201909Validator, jsonschema.Draft202012Validator):
            validator.check_schema = classmethod(_remembering(validator.check_schema.__func__))


def _remembering(check: Callable[..., None]) -> Callable[..., None]:
    @lru_cache(maxsize=64)
    def check_once(cls: type, written: bytes) -> None:
        check(cls, marshal.loads(written))

    def check_schema(cls: type, schema: Any, *args: object, **kwargs: object) -> None:
        written = None
        with suppress(ValueError):
            written = marshal.dumps(schema, _MARSHAL_VERSION)
        return check_once(cls, written) if written and not (args or kwargs) else check(cls, schema, *args, **kwargs)

    return check_schema
