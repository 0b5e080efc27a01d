"""The ways in which sources divide a list into pages. Each can go on from a position that it gave earlier."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any, NamedTuple

from scoring.langsmith.reading import read_time

from .remote import HeavyError, Json, Remote, SourceError

# Each divides the one before it, so that a smaller page can begin where a larger one would have.
_SIZES = (500, 100, 20, 4, 1)
_PAGES_BEFORE_GROWING = 4
_MAX_SKIPPED_IN_A_ROW = 3


class Page(NamedTuple):
    records: list[Any]
    # Where the next page begins. None after the last.
    next: Json | None
    # Why a record before this page could not be read.
    gap: str = ""


@dataclass
class Listing:
    """One of the source's lists. Pages get smaller while the source cannot answer them."""

    remote: Remote
    path: str
    query: Json = field(default_factory=dict)
    largest: int = 100

    def read(self, position: Json, size: int) -> Page:
        raise NotImplementedError

    def pages(self, position: Json | None) -> Iterator[Page]:
        sizes = [size for size in _SIZES if size <= self.largest]
        level = calm = skipped = 0
        gap = ""
        while position is not None:
            offset = position.get("offset", 0)
            size = next(size for size in sizes[level:] if offset % size == 0)
            try:
                page = self.read(position, size)
            except HeavyError as error:
                if size > 1:
                    level = sizes.index(size) + 1
                elif isinstance(self, ByCursor) or (skipped := skipped + 1) > _MAX_SKIPPED_IN_A_ROW:
                    raise
                else:
                    position, gap = position | {"offset": offset + 1}, str(error)
                calm = 0
                continue
            except (KeyError, TypeError, AttributeError):
                raise SourceError(f"{self.path} did not answer with a list in the documented shape.") from None
            if page.next == position:
                raise SourceError(f"{self.path} gives the same page again and again.")
            yield page._replace(gap=gap)
            position, gap, skipped, calm = page.next, "", 0, calm + 1
            if calm % _PAGES_BEFORE_GROWING == 0:
                level = max(level - 1, 0)

    def __iter__(self) -> Iterator[Any]:
        """All records, for a list that is read in one go."""
        gap = ""
        for page in self.pages({}):
            gap = gap or page.gap
            yield from page.records
        if gap:
            raise SourceError(gap)


@dataclass
class ByCursor(Listing):
    """Langfuse's newer lists. A page may be short, or even empty, without being the last."""

    def ask(self, **paging: object) -> tuple[list[Any], str | None]:
        answer = self.remote.get(self.path, **self.query, **paging)
        return answer["data"], (answer.get("meta") or {}).get("cursor")

    def read(self, position: Json, size: int) -> Page:
        records, cursor = self.ask(limit=size, **position)
        return Page(list(records), {"cursor": cursor} if cursor else None)


@dataclass
class ByNumber(Listing):
    """Langfuse's older lists.

    One that is `dated` has the newest record first. It is read by lowering its upper bound after each page, since page
    numbers shift as records come and go, and high ones are slow.
    """

    # The field that has a record's time, and the parameter that bounds it from above.
    dated: tuple[str, str] | None = None

    def read(self, position: Json, size: int) -> Page:
        offset, before = position.get("offset", 0), position.get("before")
        bound = {self.dated[1]: before} if self.dated and before else {}
        answer = self.remote.get(self.path, **self.query, **bound, limit=size, page=offset // size + 1)
        records = list(answer["data"])
        if not records or offset + size >= answer["meta"]["totalItems"]:
            return Page(records, None)
        if (lower := self._bound_after(records)) and (not before or lower < before):
            return Page(records, {"before": lower})
        return Page(records, position | {"offset": offset + size})

    def _bound_after(self, records: list[Json]) -> str | None:
        """It lets the last record come again, as others may share its millisecond."""
        with suppress(KeyError, TypeError, ValueError):
            times = [read_time(record[self.dated[0]]) for record in records] if self.dated else []
            if times and times[0] > times[-1] and times == sorted(times, reverse=True):
                return (times[-1] + timedelta(milliseconds=1)).isoformat(timespec="milliseconds")[:-6] + "Z"
        return None


@dataclass
class ByOffset(Listing):
    """LangSmith's lists, but for that of runs."""

    records_of: Callable[[Any], list[Any]] = lambda answer: answer

    def read(self, position: Json, size: int) -> Page:
        offset = position.get("offset", 0)
        records = self.records_of(self.remote.get(self.path, **self.query, limit=size, offset=offset))[:]
        return Page(records, {"offset": offset + size} if len(records) >= size else None)
