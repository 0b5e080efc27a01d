"""Works out from postings which rows a query's conditions hold for, as far as postings can tell."""

import operator
from collections.abc import Callable, Iterator
from datetime import datetime
from functools import cache, reduce
from typing import Any, NamedTuple

from django.core.exceptions import EmptyResultSet
from django.db import connection
from django.db.models import Case, Lookup, Q, Value, When
from django.db.models.expressions import Col, RawSQL
from django.db.models.sql import Query
from django.db.models.sql.where import AND, OR, WhereNode

from evalhub.db.planner import of_project, one_of

from ..filters.expressions import NamedBy, ValueAt
from ..models import Observation
from .bitmaps import Ids, unpack
from .models import Posting
from .postings import METADATA, NUMBERS, START, TEXTS, Kind, as_float, field_of_key, hash_of

# A condition that more postings than this satisfy holds for so many rows that those are quicker to test.
_MAX_POSTINGS = 40_000
_MAX_NAMED = 5000
_ORDERINGS: dict[str | None, Callable[[float, float], bool]] = {
    name: getattr(operator, name.replace("te", "e")) for name in ("gt", "gte", "lt", "lte")
}


class Verdict(NamedTuple):
    sure: Ids
    # These include the sure ones.
    possible: Ids


class Range(NamedTuple):
    low: float
    high: float
    block: int
    bits: int


class Sieve:
    """The postings of a project's blocks, without those of the stale ones."""

    def __init__(self, project_id: int, stale: set[int]) -> None:
        self._project_id = project_id
        self._postings = Posting.objects.filter(of_project(project_id))
        # Whether a condition looks into other rows, which makes testing a row slow.
        self.has_named = False
        self.stale = Ids.of_blocks(stale)
        self.times = {one.block: one for one in self.ranges(START) if one.block not in stale}
        self.everything = _ids(list(self.times.values()))

    def ranges(self, field: str, *conditions: Q) -> list[Range]:
        rows = self._postings.filter(*conditions, field=field, kind=Kind.RANGE).values_list(*Range._fields)
        return [Range(low, high, block, unpack(bits)) for low, high, block, bits in rows]

    def texts(self, field: str) -> list[tuple[str | None, int, int]]:
        """Each text with a block and its bits. None stands for the texts that are not listed."""
        rows = self._postings.filter(field=field, kind__in=[Kind.LISTED, Kind.UNLISTED])
        return [
            (value if kind == Kind.LISTED else None, block, unpack(bits))
            for kind, value, block, bits in rows.values_list("kind", "value", "block", "bits")
        ]

    def judge(self, node: object, outcome: bool = True) -> Verdict:
        """The rows for which a part of a WHERE clause has this outcome. Where it is null, it has neither."""
        if isinstance(node, WhereNode) and node.connector in (AND, OR):
            outcome ^= node.negated
            verdicts = [self.judge(child, outcome) for child in node.children]
            join, start = (
                (operator.and_, self.everything) if (node.connector == AND) == outcome else (Ids.__add__, Ids())
            )
            return Verdict(*(reduce(join, (one[side] for one in verdicts), start) for side in (0, 1)))
        verdict = self._judge_lookup(node, outcome) if isinstance(node, Lookup) else None
        return Verdict(*(ids & self.everything for ids in verdict)) if verdict else Verdict(Ids(), self.everything)

    def _judge_lookup(self, lookup: Lookup[Any], outcome: bool) -> Verdict | None:
        if isinstance(lookup.lhs, NamedBy):
            return self._judge_named(lookup.lhs, lookup.rhs == outcome)
        if field := _number_fields().get(_as_sql(lookup.lhs)):
            return self._judge_number(field, lookup, outcome)
        match list(set(_subjects(lookup))):
            case [Col() as subject] if (field := _field_of(subject)) in TEXTS:
                return self._judge_text(field, self.everything, subject, lookup, outcome)
            case [ValueAt() as subject] if _field_of(subject.source_expressions[0]) == METADATA:
                return self._judge_metadata(subject, lookup, outcome)
        return None

    def _judge_named(self, condition: NamedBy, outcome: bool) -> Verdict | None:
        self.has_named = True
        if len(names := list(condition.names(self._project_id)[: _MAX_NAMED + 1])) > _MAX_NAMED:
            return None
        spans, traces = {span for _, span in names if span}, {trace for trace, span in names if not span}
        own = Observation.objects.filter(of_project(self._project_id)).values_list("pk", flat=True)
        named = Ids.of([*own.filter(one_of("span_id", spans)), *own.filter(one_of("trace_id", traces))])
        return Verdict(Ids(), named) if outcome else _opposite(Verdict(Ids(), named), self.everything)

    def _judge_number(self, field: str, lookup: Lookup[Any], outcome: bool) -> Verdict | None:
        if (name := lookup.lookup_name) == "isnull":
            present = self._read(field, Kind.RANGE)
            found = self.everything - present if lookup.rhs == outcome else present
            return Verdict(found, found)
        if not (given := _constants(lookup)) or not all(isinstance(one, int | float | datetime) for one in given):
            return None
        values = [as_float(one) for one in given]
        # Only the ranges that reach the values are read, unless the rows that fail are asked for.
        above, below = Q(high__gte=min(values)), Q(low__lte=max(values))
        reach = {"gt": above, "gte": above, "lt": below, "lte": below}.get(str(name), above & below)
        ranges = list(self.times.values()) if field == START else self.ranges(field, reach if outcome else Q())
        if holds := _ORDERINGS.get(name):
            sure = [one for one in ranges if holds(one.low, values[0]) and holds(one.high, values[0])]
            possible = [one for one in ranges if holds(one.low, values[0]) or holds(one.high, values[0])]
        elif name in ("exact", "in"):
            possible = [one for one in ranges if any(one.low <= value <= one.high for value in values)]
            sure = [one for one in possible if one.low == one.high]
        else:
            return None
        verdict = Verdict(_ids(sure), _ids(possible))
        return verdict if outcome else _opposite(verdict, _ids(ranges))

    def _judge_metadata(self, subject: ValueAt, lookup: Lookup[Any], outcome: bool) -> Verdict | None:
        field = field_of_key(subject.arguments[0])
        present = self._read(field, Kind.PRESENT)
        if lookup.lookup_name == "isnull" and lookup.lhs == subject:
            verdict = Verdict(present, present + self._read(METADATA, Kind.UNLISTED))
            return _opposite(verdict, self.everything) if lookup.rhs == outcome else verdict
        found = self._judge_text(field, present, subject, lookup, outcome)
        return found and Verdict(found.sure, found.possible + (self.everything - present))

    def _judge_text(self, field: str, rows: Ids, subject: Any, lookup: Any, outcome: bool) -> Verdict | None:
        """The database tests the listed texts by the very condition that it would test the rows by."""
        on_value = lookup.replace_expressions({subject: Posting.value.field.get_col(Posting._meta.db_table)})
        texts = _constants(lookup) if lookup.lookup_name in ("exact", "in") and lookup.lhs == subject else []
        if texts and all(isinstance(text, str) for text in texts):
            sure = self._read(field, Kind.LISTED, value__in=texts)
            hashed = self._read(field, Kind.HASHED, value__in={hash_of(text) for text in texts if text})
            return Verdict(sure, sure + hashed) if outcome else _opposite(Verdict(sure, sure + hashed), rows)
        # Without the CASE, PostgreSQL might try to read another field's text as JSON.
        test = Case(When(field=field, kind=Kind.LISTED, then=on_value))
        listed = self._postings.alias(test=test).filter(field=field, kind=Kind.LISTED, test=outcome)
        if len(found := listed.values_list("block", "bits")[: _MAX_POSTINGS + 1]) > _MAX_POSTINGS:
            return None
        sure = Ids.joining((block, unpack(bits)) for block, bits in found)
        return Verdict(sure, sure + self._read(field, Kind.UNLISTED))

    def _read(self, field: str, kind: int, **lookups: object) -> Ids:
        rows = self._postings.filter(Q(**lookups), field=field, kind=kind).values_list("block", "bits")
        return Ids.joining((block, unpack(bits)) for block, bits in rows)


def _ids(ranges: list[Range]) -> Ids:
    return Ids.joining((one.block, one.bits) for one in ranges)


def _opposite(verdict: Verdict, rows: Ids) -> Verdict:
    return Verdict(rows - verdict.possible, rows - verdict.sure)


def _constants(lookup: Lookup[Any]) -> list[Any]:
    values = lookup.rhs if isinstance(lookup.rhs, list | tuple) else [lookup.rhs]
    return [value.value if isinstance(value, Value) else value for value in values]


def _field_of(expression: object) -> str:
    """The name of the observation's column that the expression is, if it is one."""
    is_own = isinstance(expression, Col) and expression.alias == Observation._meta.db_table
    return expression.target.attname if is_own else ""  # type: ignore[attr-defined]


def _subjects(expression: Any) -> Iterator[object]:
    """What an expression reads: columns, values of metadata, and other queries."""
    if isinstance(expression, Col | ValueAt):
        yield expression
    elif isinstance(expression, Query | RawSQL) or not hasattr(expression, "get_source_expressions"):
        yield id(expression)
    else:
        for part in filter(None, expression.get_source_expressions()):
            yield from _subjects(part)


def _as_sql(expression: Any) -> str:
    """Two expressions with the same SQL have the same value, however they were built."""
    try:
        return repr(Observation.objects.all().query.get_compiler(connection=connection).compile(expression))
    except (EmptyResultSet, KeyError):
        return ""


@cache
def _number_fields() -> dict[str, str]:
    resolved = {name: Observation.objects.alias(it=one).query.annotations["it"] for name, one in NUMBERS.items()}
    return {_as_sql(expression): name for name, expression in resolved.items()}
