"""The further conditions of a `ScoreSelection` with which the causes of failures name their groups."""

import re
from collections.abc import Iterator
from itertools import count
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from django.db.models import BigIntegerField, BooleanField, Exists, F, Func, OuterRef, Q, QuerySet, TextField, Value
from django.db.models.expressions import Combinable
from django.db.models.functions import Cast, Concat, Left
from django.db.models.lookups import LessThan

from evalhub.db import among
from evalhub.lib.text import flatten
from evalhub.traces.filters.expressions import Holds, ValueAt
from evalhub.traces.models import Content, Observation
from evaluators.contract.results import Status
from scoring.experiments.models import RunItem

from .dimensions import of_observation
from .models import ScoreQuerySet

_Id = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]
_Number = TypeVar("_Number", int, Combinable)
# Comments are grouped by this many of their first characters.
COMMENT_LENGTH = 240
# The fixed pieces of a comment, with any text between each two. A single piece is the whole comment.
Wording = Annotated[tuple[Annotated[str, msgspec.Meta(max_length=COMMENT_LENGTH)], ...], msgspec.Meta(max_length=200)]
Used = Literal["model", "promptVersion", "prompt", "tool"]

# Fibonacci hashing spreads ids evenly, whatever rhythm the traffic has.
_GOLDEN, _RANGE = 2_654_435_761, 2**32
LAST_LISTED_KEY = _RANGE // 4


def _point(pk: _Number) -> _Number:
    return pk % (_RANGE // 2) * _GOLDEN % _RANGE


def is_in_sample(pk: int, share: float) -> bool:
    return _point(pk) < int(share * _RANGE)


def keys_in_sample(keys: range, share: float) -> Iterator[int]:
    """Those of the keys that are in the sample, without trying each. The keys are below `LAST_LISTED_KEY`.

    From one to the next there are at most three different steps: the least one that moves a point up by less than
    the share, the least one that moves it down by less, and their sum.
    """
    bound = int(share * _RANGE)
    up, down = (next(step for step in count(1) if sign * step * _GOLDEN % _RANGE < bound) for sign in (1, -1))
    steps, key = (*sorted([up, down]), up + down), next(key for key in count(keys.start) if _point(key) < bound)
    while key < keys.stop:
        yield key
        for step in steps:
            if (key + step) * _GOLDEN % _RANGE < bound:
                key += step
                break


class _Fits(Func):
    """Whether the comment has a wording. GLOB is SQLite's LIKE that minds the case."""

    output_field = BooleanField()

    def __init__(self, wording: Wording) -> None:
        super().__init__(Left("comment", COMMENT_LENGTH))
        self.wording = wording

    def as_sql(self, compiler: Any, connection: Any, *args: Any, **kwargs: Any) -> tuple[str, Any]:
        text, parameters = compiler.compile(self.source_expressions[0])
        if connection.vendor == "sqlite":
            pattern = "*".join(re.sub(r"[*?\[]", r"[\g<0>]", piece) for piece in self.wording)
            return f"({text} GLOB %s)", [*parameters, pattern]
        return f"({text} LIKE %s)", [*parameters, "%".join(map(connection.ops.prep_for_like_query, self.wording))]


def prompt_version() -> Combinable:
    """An observation's prompt with its version, as in `greeting v3`. Without a version it ends in the v."""
    version = Cast(ValueAt("content__details", "prompt_version"), TextField())
    return Concat("prompt_name", Value(" v"), version, output_field=TextField())


def item_metadata(experiment_id: int) -> dict[int, dict[str, str]]:
    """The flattened metadata of a run's dataset items, by the id of the result's observation."""
    contents = Content.objects.filter(observation__run_items__experiment=experiment_id)
    return {pk: flatten(data) for pk, data in contents.values_list("pk", "item_metadata") if isinstance(data, dict)}


class Part(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    # A batch's results stay its own after they are superseded.
    batch_id: _Id | None = None
    # The scores of a run's results, and the evaluator's version that the run's page goes by.
    experiment_id: _Id | None = None
    version_id: _Id | None = None
    # A key and a value in the metadata of the run's items.
    item: tuple[str, str] | None = None
    # What the target used. A root observation has used whatever its trace has.
    used: tuple[Used, str] | None = None
    comment: Wording | None = None
    other_comments: Annotated[tuple[Wording, ...], msgspec.Meta(max_length=50)] = ()
    # The share of the scores that is in the sample. A smaller sample lies within a larger one.
    share: Annotated[float, msgspec.Meta(gt=0, le=1)] = 1.0

    def narrow(self, scores: ScoreQuerySet) -> ScoreQuerySet:
        if self.share < 1:
            scores = scores.filter(LessThan(Cast(_point(F("pk")), BigIntegerField()), int(self.share * _RANGE)))
        if self.batch_id is not None:
            scores = scores.filter(
                execution__batch_items__batch=self.batch_id,
                execution__batch_items__unrun_cause="",
                execution__status=Status.COMPLETED,
            )
        if self.experiment_id is not None:
            scores = self._of_run(scores, self.experiment_id)
        if self.version_id is not None:
            scores = scores.filter(execution__version=self.version_id)
        if self.used:
            scores = scores.filter(_has_used(*self.used))
        if self.comment is not None:
            scores = scores.filter(_Fits(self.comment), *(~Q(_Fits(other)) for other in self.other_comments))
        return scores

    def _of_run(self, scores: ScoreQuerySet, experiment_id: int) -> ScoreQuerySet:
        results = RunItem.objects.filter(experiment=experiment_id, is_failed=False)
        on_result = Exists(results.filter(project=OuterRef("project"), **_same("trace_id", "span_id")))
        scores = scores.filter(Q(span_id="") | on_result, trace_id__in=results.values("trace_id"))
        if self.item:
            key, value = self.item
            ids = [pk for pk, data in item_metadata(experiment_id).items() if data.get(key) == value]
            matching = Observation.objects.filter(among("pk", ids))
            scores = scores.alias(result=of_observation("id")).filter(result__in=matching.values("pk"))
        return scores

    def __str__(self) -> str:
        parts = [
            self.batch_id and f"in batch {self.batch_id}",
            self.experiment_id and "in one experiment",
            self.item and f"item metadata {' '.join(self.item)}",
            self.used and f"{self.used[0].removesuffix('Version')} {self.used[1]}",
            self.comment and f"comment “{'…'.join(self.comment)}”",
            self.share < 1 and f"in a sample of {self.share * 100:.2g} %",
        ]
        return ", ".join(part for part in parts if isinstance(part, str))


def _same(*fields: str) -> dict[str, OuterRef]:
    return {field: OuterRef(field) for field in fields}


def _has_used(kind: Used, value: str) -> Q:
    spans: QuerySet[Observation] = Observation.objects.filter(project=OuterRef("project"))
    if kind == "promptVersion":
        spans = spans.alias(prompt=prompt_version()).filter(prompt_name__gt="", prompt=value)
    elif kind == "tool":
        spans = spans.filter(Q(Holds("tool_names", value)) | Q(type=Observation.Type.TOOL.value, name=value))
    else:
        spans = spans.filter(**{"model" if kind == "model" else "prompt_name": value})
    own = Observation.objects.filter(**_same("project", "trace_id", "span_id"))
    is_whole_trace = Q(span_id="") | Exists(own.roots())
    return (
        Q(Exists(spans.filter(**_same("trace_id", "span_id"))))
        | Q(is_whole_trace, Exists(spans.filter(**_same("trace_id"))), trace_id__gt="")
        | Q(Exists(spans.filter(**_same("session_id"))), trace_id="", session_id__gt="")
    )
