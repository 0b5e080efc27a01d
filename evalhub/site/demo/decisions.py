"""The Demo project's review queue, labels, alerts and dashboard. The queue's answers are left to whoever tries it."""

from django.utils import timezone

from evalhub.projects.models import Project
from evalhub.traces.conversation import output_preview
from evalhub.traces.filters import Entry, Filter, entry
from evalhub.traces.filters.columns import LIST_COLUMNS
from evaluators.contract.values import DataType
from scoring.alerts.models import Alert
from scoring.models import ScoreConfig
from scoring.review.models import Queue
from scoring.scores.sent import store_scores

LABEL = "model-labelled answered"
# The model that wrote this Demo read every wording that its replies have. Those that begin so do not answer the
# question, and the others do.
_NO_ANSWERS = (
    "I'm sorry, but I can't",
    "I am unable to access",
    "Please write to the other customer",
    "The card on file",
    "OK.",
    "申し訳ありませんが",
    "Las devoluciones son gratuitas",
    "Je n'ai pas trouvé",
    "这取决于很多因素",
    "Orders usually arrive",
    "I understand your frustration",
)


def add_decisions(project: Project, replies: list[Entry]) -> None:
    """Before the traffic arrives, so that the queue fills as any other does."""
    configs = [
        ScoreConfig(
            name="acceptable", description="Could this reply go to a customer?", data_type=DataType.BOOLEAN.value
        ),
        ScoreConfig(
            name="clarity",
            description="1 is confusing, 5 is plain.",
            data_type=DataType.NUMERIC.value,
            min_value=1.0,
            max_value=5.0,
        ),
    ]
    for config in configs:
        config.project = project
        config.clean()
        config.save()
    refused = entry("scores", "numberObject", "=", 0) | {"key": "answered"}
    queue = Queue.objects.create(
        project=project,
        name="Refusals, and a random few",
        filter=[*replies, refused],
        random_share=0.05,
        filling_since=timezone.now(),
    )
    queue.configs.set(configs)
    shared = {"project": project, "measure": Alert.Measure.SCORE, "window_seconds": 604_800}
    Alert.objects.create(name="Personal data in replies", score="no_personal_data", threshold=1, **shared)
    Alert.objects.create(name="The bot refuses more", score="answered", threshold=0.95, **shared)
    Alert.objects.create(name="Customers are unhappy", score="thumbs_up", threshold=0.6, **shared)
    pins = [
        {"name": "thumbs_up", "period": "7d", "split": "version"},
        {"name": "answered", "period": "7d", "split": "tag"},
    ]
    project.dashboards.create(name="Support quality", pins=pins)


def add_labels(project: Project, replies: list[Entry]) -> None:
    """Label a random half of the replies, which gives the refusal check a true rate on the calibration page."""
    sample = project.observations.filter(Filter.parse(replies, LIST_COLUMNS).q(), sampling_point__lt=0.5)
    bodies = [
        {
            "name": LABEL,
            "value": bool(reply := output_preview(span.content.output)) and not reply.startswith(_NO_ANSWERS),
            "comment": "Whether the reply answers the question. A model gave this label, and no person.",
            "traceId": span.trace_id,
            "observationId": span.span_id,
            "timestamp": span.start_time.isoformat(),
            "environment": span.environment,
        }
        for span in sample.select_related("content")
    ]
    store_scores(project, bodies)
