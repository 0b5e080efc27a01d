"""A list counts its rows only some way past the open page, since counting a million takes longer than showing fifty."""

from django.core.paginator import Paginator
from django.db.models import Model, QuerySet
from django.utils.functional import cached_property

COUNTED_AHEAD = 2000


class _Count(int):
    """The admin's templates print a list's count as it is, so it formats itself."""

    def __str__(self) -> str:
        return f"{self:,}"


class AtLeast(_Count):
    def __str__(self) -> str:
        return f"{self:,}+"


class BoundedPaginator(Paginator):
    template_name = "components/list_pages.html"

    def __init__(self, rows: QuerySet[Model], per_page: int, *, bound: int | None) -> None:
        super().__init__(rows, per_page)
        self._rows, self.bound = rows, bound

    @cached_property
    def count(self) -> int:
        found = self.count_up_to(None if self.bound is None else self.bound + 1)
        return _Count(found) if self.bound is None or found <= self.bound else AtLeast(self.bound)

    def count_up_to(self, limit: int | None) -> int:
        return self._rows.count() if limit is None else self._rows.order_by().values("pk")[:limit].count()

    @property
    def has_more(self) -> bool:
        return isinstance(self.count, AtLeast)
