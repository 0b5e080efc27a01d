"""What goes with a trace that is deleted, and what becomes of its session. Executions follow by their foreign key."""

from collections import defaultdict

from django.dispatch import receiver
from django.utils import timezone

from evalhub.db import among
from evalhub.projects.models import Project
from evalhub.traces.signals import deleting_traces
from scoring.executions import gates, transitions
from scoring.executions.late_spans import JUDGE_DELAY
from scoring.executions.targets import group_name, group_targets
from scoring.models import Execution, JudgeCall, Score, SkipCause, TargetKind


@receiver(deleting_traces)
def delete_scores_and_comments(project: Project, trace_ids: set[str], **_: object) -> None:
    """Judges' calls stay for their cost, but lose their texts."""
    _score_sessions_again(project, trace_ids)
    doomed = Execution.objects.filter(observation__in=project.observations.filter(trace_id__in=trace_ids))
    transitions.note_change(doomed)
    JudgeCall.objects.filter(execution__in=doomed).detach()
    for rows in (project.scores, project.comments):
        rows.filter(trace_id__in=trace_ids).only("pk", "project").delete()


def _score_sessions_again(project: Project, trace_ids: set[str]) -> None:
    """Each evaluator's latest execution on a session moves to what is left of it. All that saw the traces goes."""
    sessions = set(
        project.observations.in_sessions().filter(trace_id__in=trace_ids).values_list("session_id", flat=True)
    )
    scored = project.executions.of_groups([group_name(TargetKind.SESSION, session) for session in sessions])
    latest: dict[str, dict[tuple[int, str], Execution]] = defaultdict(dict)
    for execution in scored.exclude(skip_cause=SkipCause.CANCELLED, due_at=None).order_by("revision", "version_id"):
        latest[execution.group][execution.evaluator_id, execution.overrides_key] = execution
    if not latest:
        return
    targets = group_targets(project.pk, TargetKind.SESSION, sessions, without=trace_ids)
    kept = {target: [one.pk for one in latest[target.group].values()] for target in targets}
    transitions.note_change(scored)
    JudgeCall.objects.filter(execution__in=scored).detach()
    Score.objects.filter(execution__in=scored).delete()
    scored.exclude(among("pk", (pk for ids in kept.values() for pk in ids))).delete()
    for target, ids in kept.items():
        # Retention deletes a session's traces in several steps, and each run of a judge is paid for.
        transitions.start_over(ids, target, timezone.now() + JUDGE_DELAY)
    gates.decide([target.observation_id for target in kept])
