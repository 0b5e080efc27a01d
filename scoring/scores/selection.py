"""Which scores a figure counts. The figure and the list behind its link both come from one `ScoreSelection`."""

from collections.abc import Iterable
from datetime import MAXYEAR, MINYEAR, datetime
from typing import Annotated, Any, Self
from urllib.parse import quote

import msgspec
from django.core.exceptions import ValidationError
from django.db.models import Q, QuerySet
from django.urls import reverse
from django.utils import timezone

from evalhub.lib.text import dump_json, parse_json
from evalhub.traces.filters import Columns, Entry, Filter, entry
from evalhub.traces.filters.columns import LIST_COLUMNS
from evalhub.traces.filters.expressions import Holds
from evalhub.traces.models import Observation
from scoring.models import Score

from .dimensions import DIMENSIONS, TAG, brief, of_observation
from .models import ScoreQuerySet
from .parts import Part

# The list's parameter, and the filter's column, that carry a selection.
PARAMETER, COLUMN = "selection", "scoreSelection"

_Id = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]
_Time = Annotated[datetime, msgspec.Meta(tz=True)]
_Texts = Annotated[tuple[str, ...], msgspec.Meta(max_length=200)]
_LOOKUPS = {
    "name": "name",
    "source": "source",
    "variant": "variant",
    "data_type": "data_type",
    "evaluator_id": "evaluator_id",
    "start": "timestamp__gte",
    "end": "timestamp__lt",
    "at_least": "number__gte",
    "above": "number__gt",
    "at_most": "number__lte",
    "below": "number__lt",
    "labels": "label__in",
    "ids": "pk__in",
}


def _columns() -> Columns:
    """A selection's filter holds no further selection."""
    return {name: column for name, column in LIST_COLUMNS.items() if name != COLUMN}


class ScoreSelection(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """Current scores that meet all of these conditions. None is no condition."""

    project_id: _Id
    # A figure is about one name, source and variant. The variant "" is that of the evaluator's defaults.
    name: str | None = None
    source: str | None = None
    variant: str | None = None
    data_type: str | None = None
    evaluator_id: _Id | None = None
    # The period includes its start and not its end.
    start: _Time | None = None
    end: _Time | None = None
    # Whether the scores of experiments and of evaluators that were never active count.
    with_trials: bool = False
    # A value for any of the `DIMENSIONS`. The empty one means that the score has none.
    dimensions: dict[str, str] = {}
    # Booleans are 1 and 0.
    at_least: float | None = None
    above: float | None = None
    at_most: float | None = None
    below: float | None = None
    labels: _Texts | None = None
    other_than: _Texts = ()
    # Conditions on the score's observation, in the language of the observation list.
    filter: list[Entry] = []
    ids: Annotated[tuple[_Id, ...], msgspec.Meta(max_length=1000)] | None = None
    # A batch, an experiment, a sample, or a group of the causes of failures.
    part: Part = Part()

    def where(self, **changes: object) -> Self:
        """A copy with other values for these fields."""
        return msgspec.structs.replace(self, **changes)

    def having(self, dimension: str, value: str) -> Self:
        return self.where(dimensions=self.dimensions | {dimension: value})

    def scores(self) -> ScoreQuerySet:
        given = {lookup: value for field, lookup in _LOOKUPS.items() if (value := getattr(self, field)) is not None}
        # A batch's figures include the scores that have since been superseded.
        scores = self.part.narrow(Score.objects.all() if self.part.batch_id else Score.objects.current())
        scores = scores.filter(project_id=self.project_id, **given).exclude(label__in=self.other_than)
        scores = scores if self.with_trials else scores.of_production(self.project_id)
        for dimension, value in self.dimensions.items():
            alias = f"its_{dimension}"
            has_value = Q(Holds(alias, value)) if dimension == TAG else Q(**{alias: value})
            if dimension == TAG and not value:
                has_value |= Q(**{alias: "[]"})
            scores = scores.alias(**{alias: DIMENSIONS[dimension].expression()}).filter(has_value)
        if self.filter:
            matching = Observation.objects.filter(self._filter.q(), project_id=self.project_id)
            scores = scores.alias(target=of_observation("id")).filter(target__in=matching.values("pk"))
        return scores

    def observation_ids(self) -> QuerySet[Score, Any]:
        """A subquery for the ids of the observations that the scores are on, or that stand for what they are on."""
        return self.scores().values(its_id=of_observation("id"))

    def observations(self) -> QuerySet[Observation]:
        return Observation.objects.filter(project_id=self.project_id, pk__in=self.observation_ids())

    @property
    def url(self) -> str:
        """The address of the list of exactly these scores."""
        return reverse("admin:scoring_score_changelist") + self._query

    def urls(self, periods: Iterable[tuple[datetime, datetime]]) -> list[str]:
        """The address for each of these starts and ends. A page of charts has hundreds, so the list's is found once."""
        page = reverse("admin:scoring_score_changelist")
        return [page + self.where(start=start, end=end)._query for start, end in periods]

    @property
    def _query(self) -> str:
        return f"?{PARAMETER}={quote(self.as_text(), safe=':,')}"

    def observations_url(self, page: str = "admin:traces_observation_changelist") -> str:
        """The address of the list of their observations, or of another page that takes that list's filter."""
        return reverse(page, query={"filter": dump_json([self.as_entry()])})

    def as_entry(self) -> Entry:
        """The condition in a filter that an observation has one of these scores."""
        return entry(COLUMN, "selection", "is", msgspec.to_builtins(self)) | {"text": f"Scored by {self}"}

    def as_text(self) -> str:
        return msgspec.json.encode(self).decode()

    @classmethod
    def from_text(cls, text: str, project_id: int) -> Self:
        """Read a selection that a request of this project brought. Raises ValueError, which names what is wrong."""
        if (selection := cls.from_json(parse_json(text))).project_id != project_id:
            raise ValueError("it is of another project")
        return selection

    @classmethod
    def from_json(cls, value: object) -> Self:
        try:
            selection = msgspec.convert(value, cls)
            Filter.parse(selection.filter, _columns())
        except ValidationError as error:
            raise ValueError(" ".join(error.messages).removesuffix(".")) from None
        except msgspec.ValidationError as error:
            raise ValueError(str(error)) from None
        if unknown := set(selection.dimensions) - set(DIMENSIONS):
            raise ValueError(f"there is no dimension “{min(unknown)}”. The dimensions are {', '.join(DIMENSIONS)}")
        if any(moment and not MINYEAR < moment.year < MAXYEAR for moment in (selection.start, selection.end)):
            raise ValueError("its period is out of range")
        return selection

    @property
    def _filter(self) -> Filter:
        return Filter.parse(self.filter, _columns())

    @property
    def origin(self) -> str:
        """The source and the variant, in words."""
        return ", ".join(filter(None, [_SOURCES.get(self.source or ""), self.variant]))

    def __str__(self) -> str:
        times = (("from", self.start), ("up to", self.end))
        bounds = (("≥", self.at_least), (">", self.above), ("≤", self.at_most), ("<", self.below))
        values = [f"value {sign} {bound:.15g}" for sign, bound in bounds if bound is not None]
        if self.at_least is not None and self.at_least == self.at_most:
            values = [f"value {bool(self.at_least) if self.data_type == 'BOOLEAN' else f'{self.at_least:.15g}'}"]
        parts = [
            self.name or "any score",
            self.origin,
            *values,
            " or ".join(f"“{label}”" for label in self.labels or ()),
            f"other than {', '.join(f'“{label[:40]}”' for label in self.other_than)}" if self.other_than else "",
            *(
                f"{DIMENSIONS[key].label.lower()} {brief(key, value) or '(none)'}"
                for key, value in self.dimensions.items()
            ),
            str(self._filter) if self.filter else "",
            str(self.part),
            "" if self.ids is None else f"a group of {len(self.ids):,}",
            " ".join(f"{word} {timezone.localtime(moment):%Y-%m-%d %H:%M}" for word, moment in times if moment),
            "with inactive evaluators and experiments" if self.with_trials else "",
        ]
        return ", ".join(filter(None, parts))


_SOURCES = {
    Score.Source.EVAL.value: "from an evaluator",
    Score.Source.API.value: "from the API",
    Score.Source.ANNOTATION.value: "from people",
}
