"""Reads a selection's scores, or a sample of them, with the segments that each is in."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple, cast, get_args

import msgspec
from django.db.models import Case, F, Q, QuerySet, TextField, Value, When

from evalhub.db import among
from evalhub.traces.filters import entry
from evalhub.traces.models import Observation
from scoring.models import Score
from scoring.scores.dimensions import DIMENSIONS, EVALUATOR_VERSION, TAG, of_observation
from scoring.scores.parts import LAST_LISTED_KEY, Used, is_in_sample, item_metadata, keys_in_sample, prompt_version
from scoring.scores.selection import ScoreSelection

from .evidence import MIN_CLUSTERS, Counts, Key, Table
from .failing import Failing

# Up to `WHOLE` scores are all read. Of more, about `SAMPLE` failing ones and as many others are.
WHOLE, SAMPLE = 6000, 2000
METADATA, ITEM = "metadata.", "item."
# Where several fields mark the same scores, the first of these names them, and metadata comes last.
FIELDS = {
    "model": "Model",
    "promptVersion": "Prompt version",
    "prompt": "Prompt",
    "tool": "Tool",
    **{key: DIMENSIONS[key].label for key in ("release", "version", "name", TAG, "environment", EVALUATOR_VERSION)},
}
_GLANCE, _PROBES, _ENOUGH_PROBES = 1 / 128, 1500, 20
# Looking a score up by its key takes as long as sifting through this many.
_COST_OF_LOOKUP = 15
_VALUE = ("pk", "number", "label")
_MAX_KEYS = _MAX_LENGTH = 200
_TOOL = Observation.Type.TOOL.value


def with_part(selection: ScoreSelection, **changes: object) -> ScoreSelection:
    return selection.where(part=msgspec.structs.replace(selection.part, **changes))


def in_segment(selection: ScoreSelection, key: Key) -> ScoreSelection:
    if key.field.startswith(METADATA):
        condition = entry("metadata", "stringObject", "=", key.value) | {"key": key.field.removeprefix(METADATA)}
        return selection.where(filter=[*selection.filter, condition])
    if key.field.startswith(ITEM):
        return with_part(selection, item=(key.field.removeprefix(ITEM), key.value))
    return with_part(selection, used=tuple(key)) if key.field in get_args(Used) else selection.having(*key)


class Glance:
    """The values of all the scores if they are few, and otherwise of a small share, which tells how many there are."""

    def __init__(self, selection: ScoreSelection) -> None:
        self.selection, self.share = selection, 1.0
        self.values: Sequence[tuple[Any, ...]] = []
        if not (is_large := self._size > 4 * WHOLE):
            self.values = list(selection.scores().values_list(*_VALUE)[: WHOLE + 1])
        first = float(f"{2.5 * SAMPLE / self._size:.2g}") if is_large else _GLANCE
        for share in (first, max(first, _GLANCE * 16)) if is_large or len(self.values) > WHOLE else ():
            self.share, self.values = share, self._in_sample(with_part(selection, share=share), *_VALUE)
            if len(self.values) >= SAMPLE / 2:
                break
        self.numbers = [number for _, number, _ in self.values if number is not None]
        self.labels = Counter(label for *_, label in self.values)

    def read(self, failing: Failing, *, fails: bool) -> tuple[ScoreSelection, list["Row"]]:
        """The sample of the failing scores, or of the others. Only for a rare kind are all scores searched again."""
        ids = [pk for pk, number, label in self.values if failing.holds(number, label) == fails]
        size = len(ids) / self.share
        share = 1.0 if self.share == 1 or size <= SAMPLE else float(f"{SAMPLE / size:.2g}")
        sample = with_part(failing.among(self.selection, fails=fails), share=share)
        if share > self.share:
            # The ids are fetched first, since PostgreSQL takes any sample for a third and would join whole tables.
            ids = [pk for (pk,) in self._in_sample(sample, "pk")]
        scores = Score.objects.filter(among("pk", (pk for pk in ids if is_in_sample(pk, share))))
        columns = (*Row._fields[:-2], DIMENSIONS[EVALUATOR_VERSION].expression(), of_observation("id"))
        return sample, sorted(map(Row._make, scores.values_list(*columns)))

    @cached_property
    def _keys(self) -> range:
        """Those of the whole table."""
        keys = Score.objects.order_by("pk").values_list("pk", flat=True)
        return range(keys.first() or 0, (keys.last() or 0) + 1)

    @cached_property
    def _size(self) -> float:
        """In a large table, looking up a few keys tells roughly how many scores there are. In any other it is 0."""
        if len(self._keys) < _PROBES / _GLANCE or self._keys.stop > LAST_LISTED_KEY:
            return 0
        share = _PROBES / len(self._keys)
        found = len(self._looked_up(with_part(self.selection, share=share), "pk"))
        return found / share if found >= _ENOUGH_PROBES else 0

    def _in_sample(self, sample: ScoreSelection, *columns: str) -> Sequence[tuple[Any, ...]]:
        """A small share of very many scores is quicker to look up than to sift out of them all."""
        if len(self._keys) * sample.part.share * _COST_OF_LOOKUP < self._size:
            return self._looked_up(sample, *columns)
        return list(sample.scores().values_list(*columns))

    def _looked_up(self, sample: ScoreSelection, *columns: str) -> Sequence[tuple[Any, ...]]:
        keys = keys_in_sample(self._keys, sample.part.share)
        return list(sample.scores().filter(among("pk", keys)).values_list(*columns))


class Row(NamedTuple):
    pk: int
    number: float
    timestamp: datetime
    trace_id: str
    span_id: str
    session_id: str
    environment: str
    version: str
    observation_id: int | None


class _Target(NamedTuple):
    """The observation that a score is on, or that stands for its trace or session."""

    pk: int
    is_root: bool
    session_id: str
    item_id: str
    release: str
    version: str
    name: str
    tags: list[str]
    metadata_index: dict[str, str]


class Sample:
    """Its failing rows come first."""

    def __init__(self, glance: Glance, failing: Failing) -> None:
        self.selection = glance.selection
        self.failing, self.failed = glance.read(failing, fails=True)
        passing, others = glance.read(failing, fails=False)
        self.rows = self.failed + others
        self.counts = Counts(len(self.failed), len(others), (1 / self.failing.part.share, 1 / passing.part.share))

    @cached_property
    def table(self) -> Table:
        ids = {row.observation_id for row in self.rows if row.observation_id}
        found = Observation.objects.filter(among("pk", ids)).values_list(*_Target._fields)
        by_id = {row[0]: _Target._make(row) for row in found}
        targets = [by_id.get(row.observation_id) for row in self.rows]
        experiment_id = self.selection.part.experiment_id
        items, used = item_metadata(experiment_id) if experiment_id else {}, self._used(targets)
        members: dict[tuple[str, str], list[int]] = defaultdict(list)
        for place, (row, target) in enumerate(zip(self.rows, targets, strict=True)):
            keys = [*used[place], ("environment", row.environment), (EVALUATOR_VERSION, row.version)]
            for key in [*keys, *_keys(target, items.get(target.pk, {}))] if target else keys:
                members[key].append(place)
        order = {name: place for place, name in enumerate(FIELDS)}
        usable = [key for key, own in members.items() if len(own) > 1 and key[1] and len(key[1]) <= _MAX_LENGTH]
        usable.sort(key=lambda key: (order.get(key[0], len(order)), key))
        return Table(
            [place < len(self.failed) for place in range(len(self.rows))],
            {Key(*key): members[key] for key in usable},
            self._clusters(targets),
            self.counts.weights,
        )

    def _clusters(self, targets: list[_Target | None]) -> list[str]:
        traces = [row.trace_id or row.session_id or str(row.pk) for row in self.rows]
        wider = [(one and (one.item_id or one.session_id)) or own for one, own in zip(targets, traces, strict=True)]
        return wider if len(set(wider)) >= MIN_CLUSTERS else traces

    def _used(self, targets: list[_Target | None]) -> list[set[tuple[str, str]]]:
        """Each row's models, prompts and tools, as `Part.used` has them."""
        spans = Observation.objects.filter(project_id=self.selection.project_id)
        homes: list[tuple[str, object]] = []
        scores: dict[str, list[int]] = defaultdict(list)
        for row, target in zip(self.rows, targets, strict=True):
            if row.span_id and not (target and target.is_root):
                homes.append(("pk", row.observation_id))
            else:
                field = "trace_id" if row.trace_id else "session_id"
                homes.append((field, getattr(row, field)))
                scores[field] += [row.pk] if target else []
        alone = (cast(int, pk) for field, pk in homes if field == "pk" and pk)
        ways = {"pk": Observation.objects.filter(among("pk", alone))}
        for field, ids in scores.items():
            ways[field] = spans.filter(**{f"{field}__in": Score.objects.filter(among("pk", ids)).values(field)})
        used = defaultdict(set)
        for field, own in ways.items():
            for home, key in _uses(own, field):
                used[field, home].add(key)
        return [used[home] for home in homes]


def _keys(target: _Target, item: dict[str, str]) -> Iterator[tuple[str, str]]:
    yield from (("release", target.release), ("version", target.version), ("name", target.name))
    yield from ((TAG, tag) for tag in set(target.tags[:_MAX_KEYS]))
    for prefix, data in ((METADATA, target.metadata_index), (ITEM, item)):
        yield from ((prefix + key, value) for key, value in islice(data.items(), _MAX_KEYS) if key)


def _uses(spans: QuerySet[Observation], by: str) -> Iterator[tuple[object, tuple[str, str]]]:
    tool = Case(When(type=_TOOL, then=F("name")), default=Value(""), output_field=TextField())
    using = spans.filter(Q(model__gt="") | Q(type=_TOOL) | Q(tool_call_count__gt=0))
    for home, model, own, called in using.values_list(by, "model", tool, "tool_names").distinct():
        yield from ((home, key) for key in (("model", model), *(("tool", name) for name in (own, *called))))
    for home, name, version in spans.filter(prompt_name__gt="").values_list(by, "prompt_name", prompt_version()):
        yield home, ("prompt", name)
        if version != f"{name} v":
            yield home, ("promptVersion", version)
