"""Parses LangSmith's filters, such as `and(eq(name, "answer"), gt(latency, "5s"))`."""

import re
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from django.core.exceptions import ValidationError

from evalhub.lib.text import parse_json

MAX_LENGTH = 20_000
MAX_CALLS = 50
_MAX_DEPTH = 10
_TOKEN = re.compile(r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|[\w.+-]+|\S""", re.DOTALL)
_NAME = re.compile(r"[A-Za-z_][\w.]*")
_CONSTANTS = {"true": True, "false": False, "null": None}


@dataclass(frozen=True)
class Call:
    """Its arguments are calls, lists, values, and the names of fields, which are text whether quoted or not."""

    name: str
    arguments: list[Any]

    @property
    def operands(self) -> list["Call"]:
        """The conditions that `and`, `or` or `not` joins."""
        if not self.arguments or not all(isinstance(one, Call) for one in self.arguments):
            raise refusal(f"{self.name}() takes conditions")
        if self.name == "not" and len(self.arguments) > 1:
            raise refusal("not() takes one condition")
        return self.arguments

    @property
    def field_and_value(self) -> tuple[str, Any]:
        match self.arguments:
            case [str(field), value] if not isinstance(value, Call):
                return field, value
        raise refusal(f"{self.name}() takes a field and a value")


def refusal(reason: str) -> ValidationError:
    return ValidationError(f"In the filter, {reason}.")


def parse(text: str) -> Call:
    """Raises ValidationError."""
    tokens = deque(_TOKEN.findall(text) if len(text) <= MAX_LENGTH else [])
    if len(text) > MAX_LENGTH or tokens.count("(") > MAX_CALLS:
        raise refusal(f"there may be at most {MAX_LENGTH:,} characters and {MAX_CALLS} conditions")
    call = _term(tokens, 0)
    if tokens or not isinstance(call, Call):
        raise refusal('write the conditions as calls, such as and(eq(name, "answer"), gt(latency, 5))')
    return call


def json_object(text: Any) -> dict[str, Any]:
    with suppress(TypeError, ValueError):
        if isinstance(text, str) and isinstance(value := parse_json(text), dict):
            return value
    raise refusal("""metadata is compared with a JSON object, such as {"plan": "pro"}""")


def _term(tokens: deque[str], depth: int) -> Any:
    if not tokens or depth > _MAX_DEPTH:
        raise refusal(f"brackets are nested more than {_MAX_DEPTH} deep" if tokens else "the text ends too early")
    token = tokens.popleft()
    if token == "[":
        return _terms(tokens, "]", depth)
    if not _NAME.fullmatch(token):
        return _literal(token)
    if tokens and tokens[0] == "(":
        tokens.popleft()
        return Call(token, _terms(tokens, ")", depth))
    return _CONSTANTS.get(token.lower(), token)


def _terms(tokens: deque[str], end: str, depth: int) -> list[Any]:
    terms: list[Any] = []
    while not tokens or tokens[0] != end:
        if terms and tokens and (token := tokens.popleft()) != ",":
            raise refusal(f"a comma or “{end}” must come before “{token[:40]}”")
        terms.append(_term(tokens, depth + 1))
    tokens.popleft()
    return terms


def _literal(token: str) -> Any:
    if token.startswith("'") and len(token) > 1:
        # Single quotes mostly hold JSON, whose own escapes must stay.
        return token[1:-1].replace("\\'", "'")
    with suppress(ValueError):
        return parse_json(token)
    raise refusal(f"“{token[:40]}” is no name, number or quoted text")
