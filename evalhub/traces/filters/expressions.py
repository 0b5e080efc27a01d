"""The parts of a filter that SQLite and PostgreSQL spell differently."""

import json
import re
from collections.abc import Callable
from typing import Any

from django.db.models import (
    BooleanField,
    Case,
    Expression,
    ExpressionWrapper,
    FloatField,
    Func,
    Q,
    QuerySet,
    Subquery,
    TextField,
    Value,
    When,
)
from django.db.models.expressions import Combinable
from django.db.models.functions import Cast, Left, Right, StrIndex
from django.db.models.lookups import Exact, GreaterThan, IContains, Regex

# Bounded, because PostgreSQL raises an error for a number that is out of range.
_NUMBER = r"\A-?[0-9]{1,100}(\.[0-9]{1,100})?([eE][-+]?[0-9]{1,2})?\Z"
# A time that exists and has a zone. PostgreSQL raises an error for any other.
_DAY = (
    r"[12][0-9]{3}-((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)"
    r"|20([02468][048]|[13579][26])-02-29"
)
_TIME = rf"\A({_DAY})[T ]([01][0-9]|2[0-3])(:[0-5][0-9]){{2}}(\.[0-9]{{1,9}})?(Z|[-+](0[0-9]|1[0-4]):[0-5][0-9])\Z"
_NEVER_ESCAPED = re.compile(r"[ !#$%(-.0-;?-\[\]-~]*")


class ByVendor(Func):
    """SQL around one column or expression, which the parameters follow."""

    by_vendor: dict[str, str]

    def __init__(self, column: str | Combinable, *arguments: str) -> None:
        super().__init__(column)
        self.arguments = arguments

    def as_sql(self, compiler: Any, connection: Any, *args: Any, **kwargs: Any) -> tuple[str, Any]:
        column, parameters = compiler.compile(self.source_expressions[0])
        return self.by_vendor[connection.vendor].format(column), [*parameters, *self.arguments]


class ValueAt(ByVendor):
    """The text under a key of a flat object. SQLite's path syntax cannot name every key, so this goes through them."""

    output_field = TextField()
    by_vendor = {
        "sqlite": "(SELECT value FROM json_each({}) WHERE key = %s)",
        "postgresql": "({}::jsonb ->> %s::text)",
    }


class Holds(ByVendor):
    """Whether a list of strings has this one."""

    output_field = BooleanField()
    by_vendor = {
        "sqlite": "EXISTS (SELECT 1 FROM json_each({}) WHERE value = %s)",
        "postgresql": "({}::jsonb ? %s::text)",
    }


class TextAt(ByVendor):
    """The value under a key of any object: a text as it is, and anything else as its JSON."""

    output_field = TextField()
    by_vendor = {
        "sqlite": "(SELECT CASE WHEN type IN ('true', 'false') THEN type ELSE CAST(value AS TEXT) END "
        "FROM json_each({}) WHERE key = %s)",
        "postgresql": "({}::json ->> %s::text)",
    }


class Later(Expression):
    """A subquery that is made when a query uses it, since none can be made before the models are ready."""

    def __init__(self, make: Callable[[], Expression | Subquery]) -> None:
        super().__init__()
        self.make = make

    def resolve_expression(self, *args: Any, **kwargs: Any) -> Any:
        return self.make().resolve_expression(*args, **kwargs)


class NamedBy(ExpressionWrapper):
    """A condition that holds only for observations that some other rows name. If those are few, lists start from them.

    `names` gives a project's such rows as pairs of a trace's id and a span's. An empty span's id stands for any span.
    """

    def __init__(self, condition: Q, names: Callable[[int], QuerySet[Any, tuple[str, str]]]) -> None:
        super().__init__(condition, BooleanField())
        self.names = names


class InCodeOrder(ByVendor):
    """Text that is sorted by its code points, whatever the language of the database."""

    by_vendor = {"sqlite": "{}", "postgresql": '({} COLLATE "C")'}


class Milliseconds(ByVendor):
    """A time as whole milliseconds since 1970."""

    output_field = FloatField()
    by_vendor = {
        "sqlite": "round((julianday({}) - 2440587.5) * 86400000)",
        "postgresql": "round(extract(epoch FROM ({})::timestamptz) * 1000)::float",
    }


def as_milliseconds(text: Combinable) -> Expression:
    """The time that a text spells, or null."""
    return Case(When(Regex(text, _TIME), then=Milliseconds(text)), output_field=FloatField())


def as_number(text: Combinable) -> Expression:
    """The number that a text spells, or null."""
    return Case(When(Regex(text, _NUMBER), then=Cast(text, FloatField())), output_field=FloatField())


def text_matches(text: Combinable, operator: str, needle: str) -> Q:
    """Case-sensitive on both databases, which SQLite's LIKE is not."""
    value = Value(needle, output_field=TextField())
    if operator == "=":
        return Q(Exact(text, value))
    if not needle:
        return Q(Value(True))
    if operator == "contains":
        return Q(GreaterThan(StrIndex(text, value), 0))
    side = Left if operator == "starts with" else Right
    return Q(Exact(side(text, len(needle), output_field=TextField()), value))


def json_text_matches(text: Combinable, operator: str, needle: str) -> Q:
    """The same for text that may be JSON, where a character also matches its escapes: こ is \\u3053."""
    if _NEVER_ESCAPED.fullmatch(needle):
        return text_matches(text, operator, needle)
    start = r"\A" if operator in ("=", "starts with") else ""
    end = r"\Z" if operator in ("=", "ends with") else ""
    return Q(Regex(text, start + "".join(_spellings({character}) for character in needle) + end))


def search(text: Combinable, needle: str) -> Q:
    """Whether text that may be JSON holds the needle, in any letter case."""
    if _NEVER_ESCAPED.fullmatch(needle):
        return Q(IContains(text, needle))
    return Q(Regex(text, "".join(_spellings(_cases(character)) for character in needle)))


def has_words(text: Combinable, words: str, *, in_any_case: bool) -> Q:
    """Whether text that may be JSON holds these words, and not just as part of longer ones."""
    spelled = "".join(_spellings(_cases(character) if in_any_case else {character}) for character in words)
    # As in Langfuse, only ASCII has word boundaries, so that scripts without spaces can be searched.
    start = r"(\A|[^0-9A-Za-z]|\\[nrt]|\\u[0-9A-Fa-f]{4})" if re.match("[0-9A-Za-z]", words) else ""
    end = r"(\Z|[^0-9A-Za-z])" if re.match("[0-9A-Za-z]", words[-1:]) else ""
    return Q(Regex(text, start + spelled + end))


def _cases(character: str) -> set[str]:
    return {character, *(other for other in (character.lower(), character.upper()) if len(other) == 1)}


def _spellings(characters: set[str]) -> str:
    """A pattern, valid for both databases, for each way that JSON may write any of the characters."""
    patterns = set()
    for character in characters:
        patterns |= {re.escape(character), re.escape(json.dumps(character, ensure_ascii=False)[1:-1])}
        if character == "/":
            patterns.add(r"\\/")
        if not _NEVER_ESCAPED.fullmatch(character):
            units = character.encode("utf-16-be").hex(" ", 2).split()
            patterns.add("".join(r"\\u" + re.sub("[a-f]", lambda m: f"[{m[0]}{m[0].upper()}]", unit) for unit in units))
    return f"(?:{'|'.join(sorted(patterns))})"
