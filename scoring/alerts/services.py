from django.utils import timezone

from evalhub.projects.models import Project
from evaluators.contract.values import DataType
from evaluators.models import Evaluator
from scoring.scores.summaries import summarize_recent

from ..analytics.models import Pin
from ..analytics.periods import Period
from ..analytics.trends import Trend, latest_name
from ..models import Score, ScoreConfig
from .models import Alert

Measure = Alert.Measure


def save_alert(alert: Alert) -> None:
    """Save an alert that was read under its row's lock. It is checked at once, unless it is disabled."""
    alert.check_at = timezone.now()
    alert.save()


def suggest_alert(project: Project, score: str, evaluator: Evaluator | None, shown: Pin) -> Alert:
    """An unsaved alert that fires when the score, or the evaluator's main one, is a tenth worse than last week.

    If it is asked for on a trend's page, it watches the source and the variant that are shown there.
    """
    alert = Alert(project=project, measure=Measure.SCORE, threshold=0.9)
    alert.score = score or latest_name(project)
    if evaluator:
        summary = summarize_recent([evaluator]).get(evaluator.pk)
        names = [score.name for score in summary.scores if score.data_type != DataType.TEXT] if summary else []
        alert.evaluator, alert.score = evaluator, names[0] if names else ""
        if not names:
            alert.name, alert.measure = f"{evaluator} fails"[:200], Measure.ERROR_RATE
            alert.is_above, alert.threshold = True, 0.05
    if alert.score:
        source = Score.Source.EVAL.value if evaluator else shown.get("source")
        alert.source, alert.variant = source or "", shown.get("variant", "")
        trend = Trend(project, alert.score, Period.named("7d"), "", "", True, source, shown.get("variant"))
        alert.label = trend.main_label
        alert.is_above = alert.score in ScoreConfig.objects.lower_is_better(project.pk)
        alert.name = f"{alert.score} {'rises' if alert.is_above else 'drops'}"[:200]
        if (mean := trend.whole.mean) is not None:
            worse = mean + (0.1 if trend.is_rate else abs(mean) / 10) * (1 if alert.is_above else -1)
            alert.threshold = float(f"{min(max(worse, 0), 1) if trend.is_rate else worse:.2g}")
        # The window is the shortest that usually holds enough scores.
        alert.window_seconds = next(
            (s for s in (3600, 21_600, 86_400) if trend.whole.n * s / 604_800 >= alert.min_count), 86_400
        )
    return alert
