"""The match of a trace or a session names it, so it goes when its last span does."""

from django.dispatch import receiver

from evalhub.projects.models import Project
from evalhub.traces.signals import deleting_traces
from scoring.executions.targets import group_name
from scoring.models import TargetKind

from .models import Match


@receiver(deleting_traces)
def delete_matches(project: Project, trace_ids: set[str], **_: object) -> None:
    in_sessions = project.observations.in_sessions().values_list("session_id", flat=True)
    sessions = set(in_sessions.filter(trace_id__in=trace_ids))
    sessions -= set(in_sessions.filter(session_id__in=sessions).exclude(trace_id__in=trace_ids).distinct())
    ended = ((TargetKind.TRACE, trace_ids), (TargetKind.SESSION, sessions))
    groups = [group_name(kind, one) for kind, ids in ended for one in ids]
    Match.objects.of_groups(groups).filter(rule__project=project).delete()
