"""What imports remember, so that they can go on after a kill and can tell a source's changes from local ones."""

from collections.abc import Collection

from django.db import models
from django.dispatch import receiver

from evalhub.datasets.models import fingerprint
from evalhub.db import JSONTextField
from evalhub.lib.text import dump_json
from evalhub.projects.models import Project
from evalhub.traces.ids import stored_id
from evalhub.traces.signals import deleting_traces

# The kinds of row that are of no one source: the sources that a project has had, and what was deleted of them.
SOURCES, DELETIONS = "sources", "deletions"
_MAX_KEY_LENGTH = 300
_KEYS_PER_QUERY = 5000


class Copy(models.Model):
    """One record of a source, and what became of it. It holds ids and digests, and none of the record's content."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="+", db_index=False)
    source = models.CharField(max_length=16)
    kind = models.CharField(max_length=20)
    key = models.TextField()
    local_id = models.TextField(default="")
    # Of the record as the source had it. Empty unless all of it was stored, so that the next import tries again.
    digest = models.CharField(max_length=16, default="")
    # Of the local row as the import left it. Empty if no import has written that row.
    state = models.CharField(max_length=16, default="")
    problem = models.TextField(default="")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "source", "kind", "key"], name="one_copy_per_record")]

    def __str__(self) -> str:
        return f"Copy of {self.key} among the {self.kind}"


class Bookmark(models.Model):
    """How far an unfinished import has read one of the source's lists."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="+", db_index=False)
    source = models.CharField(max_length=16)
    key = models.CharField(max_length=16)
    position = JSONTextField(default=dict)
    is_done = models.BooleanField(default=False)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "source", "key"], name="one_bookmark_per_list")]

    def __str__(self) -> str:
        return f"Bookmark {self.key}"


def short_key(key: str) -> str:
    """Short enough for an index."""
    return key if len(key) <= _MAX_KEY_LENGTH else key[:_MAX_KEY_LENGTH] + fingerprint(key)


def span_key(trace_id: str, span_id: str) -> str:
    return dump_json([stored_id(trace_id), stored_id(span_id)])


def of_all_sources(project: Project, kind: str) -> models.QuerySet[Copy]:
    return Copy.objects.filter(project=project, source="", kind=kind)


def mark(noun: str, id: object) -> str:
    """The key that a deleted trace, span or session is remembered by. The id cannot be read from it."""
    return fingerprint(noun, stored_id(str(id)))


@receiver(deleting_traces)
def remember_deletions(project: Project, trace_ids: Collection[str], **_: object) -> None:
    """No later import brings any part of a trace that an import has seen and that was then deleted."""
    if not (sources := list(of_all_sources(project, SOURCES).values_list("local_id", flat=True))):
        return
    spans = list(project.observations.filter(trace_id__in=trace_ids).values_list("trace_id", "span_id", "session_id"))
    traces = {short_key(id): id for id in trace_ids}
    traces |= {short_key(span_key(trace, span)): trace for trace, span, _ in spans}
    copies = Copy.objects.filter(project=project, source__in=sources, kind__in=["traces", "observations"])
    keys, seen = list(traces), set[str]()
    for start in range(0, len(keys), _KEYS_PER_QUERY):
        found = copies.filter(key__in=keys[start : start + _KEYS_PER_QUERY]).values_list("key", flat=True)
        seen.update(traces[key] for key in found)
    marks = {mark("trace", id) for id in seen}
    for trace, span, session in spans:
        marks.update([mark("span", span), mark("session", session)] if trace in seen else [])
    rows = [Copy(project=project, source="", kind=DELETIONS, key=key) for key in sorted(marks)]
    Copy.objects.bulk_create(rows, ignore_conflicts=True)
