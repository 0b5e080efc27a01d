"""What a mask would do to the newest observations."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from evalhub.lib.text import as_text, readable
from evalhub.projects.models import Project
from evalhub.traces.models import Observation

from .detectors.reading import MASKED
from .finding import OWN_KIND
from .masks import Mask
from .models import Kind

_OBSERVATIONS, _CHARACTERS, _EXAMPLES = 200, 2**20, 12
_LABELS = dict(Kind.choices) | {Kind.SECRET: "Secrets", OWN_KIND: "Your own patterns"}


class Example(NamedTuple):
    observation: Observation
    part: str
    before: str
    after: str


@dataclass
class Preview:
    read: int = 0
    changed: int = 0
    # How many were masked as they arrived.
    masked: int = 0
    # How often each kind was found, by its label.
    counts: Counter[str] = field(default_factory=Counter)
    examples: list[Example] = field(default_factory=list)

    @property
    def most_found(self) -> list[tuple[str, int]]:
        return self.counts.most_common()


def preview(project: Project, mask: Mask) -> Preview:
    found, ids, size = Preview(), [], 0
    for pk, own_size in project.observations.order_by("-start_time", "-pk").values_list("pk", "size")[:_OBSERVATIONS]:
        if size + own_size <= _CHARACTERS:
            ids.append(pk)
            size += own_size
    examples: dict[tuple[frozenset[str], str], Example] = {}
    for observation in project.observations.filter(pk__in=ids).select_related("content").order_by("-start_time"):
        parts = list(_parts(observation, mask))
        changes = [change for change in parts if change[1] != change[2]]
        found.masked += any(re.search(MASKED, before) for _, before, _ in parts)
        found.read, found.changed = found.read + 1, found.changed + bool(changes)
        for part, before, after in changes:
            new = Counter(re.findall(MASKED, after)) - Counter(re.findall(MASKED, before))
            found.counts.update({_LABELS[kind]: count for kind, count in new.items()})
            example = Example(observation, part, *_around_first_difference(readable(before), readable(after)))
            examples.setdefault((frozenset(new), example.before), example)
    # One of each combination of kinds comes first, so that a common kind hides no other.
    firsts = {kinds: example for (kinds, _), example in reversed(examples.items())}
    found.examples = list(dict.fromkeys([*firsts.values(), *examples.values()]))[:_EXAMPLES]
    return found


def _parts(observation: Observation, mask: Mask) -> Iterator[tuple[str, str, str]]:
    content = observation.content
    parts = {
        "input": content.input,
        "output": content.output,
        "expected output": content.expected_output,
        "metadata": content.metadata,
        "name": observation.name,
        "trace name": observation.trace_name,
        "tags": observation.tags,
        "status message": observation.status_message,
        **{name: content.details.get(name) for name in ("attributes", "events", "resource")},
    }
    for part, value in parts.items():
        yield part, as_text(value) or "", as_text(mask.data(value)) or ""
    yield "user", observation.user_id, mask.id(observation.user_id)
    yield "session", observation.session_id, mask.id(observation.session_id)


def _around_first_difference(before: str, after: str) -> list[str]:
    first = next((place for place, pair in enumerate(zip(before, after, strict=False)) if pair[0] != pair[1]), 0)
    start = max(first - 30, 0)
    return [
        f"{'…' * bool(start)}{text[start : start + 110]}{'…' * (len(text) > start + 110)}" for text in (before, after)
    ]
