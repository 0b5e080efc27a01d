"""A list counts its rows only some way past the open page, since counting a million takes longer than showing fifty."""

from django.core.paginator import Paginator
from django.db.models import Model, QuerySet
from django.utils.functional import cached_property

COUNTED_AHEAD = 2000


class AtLeast(int):
    """The admin's templates print a list's count as it is, so this one says itself that there are more."""

    def __str__(self) -> str:
        return f"{self:,}+"


class BoundedPaginator(Paginator):
    template_name = "components/list_pages.html"

    def __init__(self, rows: QuerySet[Model], per_page: int, *, bound: int | None) -> None:
        super().__init__(rows, per_page)
        self._rows, self._bound = rows, bound
        self._first_keys: list[int] | None = None

    @cached_property
    def count(self) -> int:
        if self._bound is None:
            return self._rows.count()
        counted = self._rows.values_list("pk", flat=True)[: self._bound + 1]
        if self._bound <= COUNTED_AHEAD:
            self._first_keys = list(counted)
        # This asks the database only if the keys were not read.
        found = counted.count()
        return AtLeast(self._bound) if found > self._bound else found

    def keys_of(self, number: int, rows: QuerySet[Model]) -> list[int]:
        """The primary keys of that page's rows. Counting finds the first page's, so a rare filter is run only once."""
        if number == 1 and self._first_keys is not None:
            return self._first_keys[: self.per_page]
        return list(rows.values_list("pk", flat=True))

    @property
    def has_more(self) -> bool:
        return isinstance(self.count, AtLeast)
