"""Narrows the search of the list of scores to the rows that can have a word, which indexes and roll-ups find."""

from django.db.models import Q, QuerySet

from evalhub.db import among
from evalhub.projects.models import Project
from scoring.analytics.kinds import kinds_of
from scoring.models import Score

from .models import HAS_WORDS, IS_CORRECTION, OF_EXPERIMENT, SENT_TO_SPAN
from .selection import ScoreSelection

# More matches than this are dense enough to be found by reading on from the newest.
_FEW = 5000
# Whatever the collation, an id that begins with a text sorts between that and the text with one of these.
_LAST = ("zzzzzzzz", "\U0010ffff")


def narrow_search(project: Project, found: QuerySet[Score], word: str) -> QuerySet[Score]:
    """`found` are scores that have this word, and maybe others, in a searched field."""
    kinds = kinds_of(ScoreSelection(project_id=project.pk, with_trials=True))
    texts = ["True", "False", *(text for kind in kinds for text in (kind.name, kind.variant, kind.label))]
    if any(word.upper() in text.upper() for text in texts):
        return found
    spellings = {word, word.lower(), word.upper()}
    ranges = [(one, one + last) for one in spellings for last in _LAST]
    spans = (project.observations.filter(span_id__range=ids).values_list("trace_id", flat=True) for ids in ranges)
    traces = {trace_id for own in spans for trace_id in own[: _FEW + 1]}
    homes = [
        *(HAS_WORDS, IS_CORRECTION, OF_EXPERIMENT, SENT_TO_SPAN, Q(session_id__gt=""), Q(superseded=True)),
        Q(sent_id__in=spellings, sent_id__isnull=False),
        Q(trace_id__in=traces),
        *(Q(trace_id__range=ids) for ids in ranges),
    ]
    ids: set[int] = set()
    for home in homes:
        if len(traces) > _FEW or len(ids) > _FEW:
            return found
        ids.update(found.filter(home).order_by().values_list("pk", flat=True)[: _FEW + 1])
    return found if len(ids) > _FEW else found.filter(among("pk", ids))
