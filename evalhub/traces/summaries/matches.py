"""The count and the pages of a query of observations, found without reading the rows that postings rule out."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Any, NamedTuple

from django.db.models import F, QuerySet
from django.db.models.expressions import Col
from django.db.models.sql.where import AND, WhereNode

from evalhub.db import among

from ..filters.expressions import InCodeOrder
from ..models import Observation
from .bitmaps import Ids, ids_of, listed
from .postings import NUMBERS, START, TEXTS, as_float
from .sifting import Sieve
from .stale import looked_up, marked_blocks

# An index finds the rows with given values of these.
_INDEXED = ("id", "trace_id", "span_id", "session_id")
# The most ids in one query. Given more, PostgreSQL would rather read the table.
_PER_QUERY = 8192
# A page that begins later than this is sought from a time near it.
_EARLY = 2000
# The most rows that are sorted here, or named by their ids.
_FEW = 20_000
_EPOCH, _LAST_SECOND = datetime(1970, 1, 1, tzinfo=UTC), 253_402_300_799

# A place in an order. It sorts as the rows do, and before any place that it is the beginning of.
_Rank = tuple[Any, ...]


class _Plan(NamedTuple):
    sieve: Sieve
    # The query without its project's index, so that it looks rows up by their ids.
    rows: QuerySet[Observation]
    sure: Ids
    # The other rows that may match, with all the ids of the stale blocks.
    unsure: Ids

    def matching(self, ids: Ids) -> list[int]:
        batches = _batches([_Part((), *part) for part in ids.items()], _PER_QUERY)
        return [pk for _, some in batches for pk in self.rows.filter(among("pk", some)).values_list("pk", flat=True)]


class _Part(NamedTuple):
    # No row of it comes before this.
    best: _Rank
    block: int
    bits: int


class Matches:
    """Like the QuerySet that it is given, it can be counted and sliced, so paginators take it.

    It gives the QuerySet's own answers, and asks that wherever the summaries cannot help.
    """

    def __init__(self, rows: QuerySet[Observation]) -> None:
        self._order = [str(name) for name in rows.query.order_by] or [f"-{START}", "-pk"]
        self._rows, self.model = rows.order_by(*self._order), rows.model
        # Counting may have found these, so that a slow condition is tested only once.
        self._first_keys: list[int] | None = None

    @property
    def is_slow(self) -> bool:
        """Whether the project is large, and finding each further match takes tests of rows."""
        return (plan := self._plan) is not None and (plan.sieve.has_named or not self._is_sifted)

    @property
    def _is_sifted(self) -> bool:
        """Whether postings decide most rows, so that a count is quick."""
        return (plan := self._plan) is not None and plan.unsure.size <= max(plan.sieve.everything.size // 2, _FEW)

    def count(self, at_most: int | None = None) -> int:
        if not (plan := self._plan) or not (self._is_sifted or (at_most and plan.sieve.has_named)):
            return self._count_plainly(at_most)
        count = plan.sure.size
        newest_first = [_Part((), *part) for part in sorted(plan.unsure.items(), reverse=True)]
        for _, ids in _batches(newest_first, at_most or _PER_QUERY):
            if at_most is not None and count >= at_most:
                break
            count += plan.rows.filter(among("pk", ids)).values("pk")[: at_most and at_most - count].count()
        return count if at_most is None else min(count, at_most)

    def __getitem__(self, part: slice) -> list[Observation]:
        if not (plan := self._plan):
            return list(self._sorted(self._rows)[part])
        return list(self._sorted(plan.rows.filter(among("pk", self.keys(part.start or 0, part.stop)))))

    def keys(self, start: int, stop: int) -> list[int]:
        """The primary keys of the rows from one place in the order up to another."""
        if start >= stop or (self._first_keys and stop <= len(self._first_keys)):
            return (self._first_keys or [])[start:stop]
        if (
            (plan := self._plan)
            and self._is_by_time
            and self._is_sifted
            and start > _EARLY
            and (cut := self._cut(plan, start))
        ):
            before, after = (Matches(self._rows.filter(**{f"{START}__{way}": cut[0]})) for way in cut[1:])
            if 0 < (passed := before.count()) <= start:
                return after._keys(start - passed, stop - passed)
        return self._keys(start, stop)

    def few(self) -> list[int] | None:
        """The primary keys of all rows, in no order, if postings show that there are few."""
        if not (plan := self._plan) or plan.sure.size + plan.unsure.size > _FEW:
            return None
        return plan.matching(plan.unsure) + [pk for part in plan.sure.items() for pk in listed(*part)]

    @property
    def _is_by_time(self) -> bool:
        return self._order[0].lstrip("-") == START

    def _goes_by_ids(self, plan: _Plan) -> bool:
        """Whether the first rows are best sought by their ids. Otherwise the index of times gives them sooner.

        For a subquery and no ids, PostgreSQL would read all of the subquery's rows before it tests the first.
        """
        return self._is_sifted or plan.sieve.has_named or not self._is_by_time

    def _count_plainly(self, at_most: int | None) -> int:
        if at_most is None:
            return self._rows.count()
        if self._is_by_time and at_most <= _FEW:
            self._first_keys = list(self._rows.values_list("pk", flat=True)[:at_most])
            return len(self._first_keys)
        return self._rows.order_by(f"-{START}").values("pk")[:at_most].count()

    @cached_property
    def _plan(self) -> _Plan | None:
        rows = self._rows.order_by()
        conditions = list(_conjuncts(rows.query.where))
        own = next((one for one in conditions if _asks_for(one, "project_id")), None)
        if not own or any(_asks_for(one, *_INDEXED) for one in conditions):
            return None
        if (stale := marked_blocks(own.rhs)) is None or len(stale) > len((sieve := Sieve(own.rhs, stale)).times):
            return None
        rows.query.where = WhereNode([one for one in conditions if one is not own])
        sure, possible = sieve.judge(rows.query.where)
        return _Plan(sieve, looked_up(own.rhs, rows), sure, (possible - sure) + sieve.stale)

    def _keys(self, start: int, stop: int) -> list[int]:
        plan, names = self._plan, [name.lstrip("-") for name in self._order]
        if not plan or stop > _FEW or names[0] not in (*NUMBERS, *TEXTS) or not self._goes_by_ids(plan):
            return list(self._sorted(self._rows).values_list("pk", flat=True)[start:stop])
        found: list[tuple[_Rank, int]] = []
        for best, ids in _batches(sorted(self._parts(plan)), stop):
            if len(found) == stop and found[-1][0] < best:
                break
            rows = self._sorted(plan.rows.filter(among("pk", ids))).values_list(F("pk") + 0, *names)[:stop]
            found = sorted([*found, *((self._rank(values), pk) for pk, *values in rows)])[:stop]
        return [pk for _, pk in found[start:]]

    def _parts(self, plan: _Plan) -> Iterator[_Part]:
        """The rows that may match, in parts that are each close together in the order."""
        field = self._order[0].lstrip("-")
        candidates = (plan.sure + plan.unsure) - plan.sieve.stale
        yield from (_Part((), *part) for part in plan.sieve.stale.items())
        bounds: Iterable[tuple[str | float | None, int, int]]
        if field in TEXTS:
            bounds = plan.sieve.texts(field)
        else:
            is_descending = self._order[0].startswith("-")
            ranges = plan.sieve.times.values() if field == START else plan.sieve.ranges(field)
            bounds = ((high if is_descending else low, *part) for low, high, *part in ranges)  # type: ignore[misc]
        for bound, block, bits in bounds:
            if bits := bits & candidates.get(block, 0):
                # The admin breaks ties by the highest id.
                highest = [ids_of(block).stop] if self._order[1:2] == ["-pk"] else []
                yield _Part(() if bound is None else self._rank([bound, *highest]), block, bits)

    def _cut(self, plan: _Plan, start: int) -> tuple[datetime, str, str] | None:
        """A time that nearly `start` rows come before, with the lookups for those and for the others."""
        is_descending, times = self._order[0].startswith("-"), plan.sieve.times
        matching, passed, moment = plan.sure + plan.unsure, len(plan.matching(plan.sieve.stale)), None
        for one in sorted(times.values(), key=lambda one: -one.high if is_descending else one.low):
            if passed > start:
                break
            moment = one.high if is_descending else one.low
            passed += matching.get(one.block, 0).bit_count()
        if moment is None:
            return None
        time = _EPOCH + timedelta(seconds=min(moment, _LAST_SECOND))
        return (time, "gt", "lte") if is_descending else (time, "lt", "gte")

    def _rank(self, values: Iterable[Any]) -> _Rank:
        return tuple(_comparable(value, name.startswith("-")) for name, value in zip(self._order, values, strict=False))

    def _sorted(self, rows: QuerySet[Observation]) -> QuerySet[Observation]:
        def term(name: str) -> Any:
            if (field := name.lstrip("-")) not in TEXTS:
                return name
            return InCodeOrder(field).desc() if name.startswith("-") else InCodeOrder(field)

        return rows.order_by(*map(term, self._order))


def narrowed(rows: QuerySet[Observation]) -> QuerySet[Observation]:
    """The same rows. Where they are few, the query names their ids, and so leaves out any that arrive later."""
    return rows if (ids := Matches(rows).few()) is None else rows.filter(among("pk", ids))


def _conjuncts(node: Any) -> Iterator[Any]:
    """The conditions that must all hold."""
    if isinstance(node, WhereNode) and not node.negated and (node.connector == AND or len(node.children) == 1):
        for child in node.children:
            yield from _conjuncts(child)
    else:
        yield node


def _asks_for(condition: Any, *columns: str) -> bool:
    """Whether the condition names the values that one of these columns must have."""
    if getattr(condition, "lookup_name", "") not in ("exact", "in", "among") or not isinstance(condition.lhs, Col):
        return False
    return condition.lhs.target.attname in columns and getattr(condition.rhs, "value", condition.rhs) not in ("", [""])


def _batches(parts: list[_Part], size: int) -> Iterator[tuple[_Rank, list[int]]]:
    """The parts' ids in batches that grow from this size, each with the best place that it could hold."""
    best: _Rank = ()
    ids: list[int] = []
    for part in parts:
        best = best if ids else part.best
        ids += listed(part.block, part.bits)
        if len(ids) >= min(size, _PER_QUERY):
            yield best, ids
            ids, size = [], size * 4
    if ids:
        yield best, ids


def _comparable(value: Any, is_descending: bool) -> Any:
    if isinstance(value, str):
        # The last item puts a text after those that begin with it.
        return (*(-ord(character) for character in value), 1) if is_descending else value
    return -as_float(value) if is_descending else as_float(value)
