"""`/health`, `/ready` and `/api/v1/metrics`."""

from collections.abc import Iterator
from importlib.metadata import version

from django.db.models import Count, Min, Q, Sum
from django.http import HttpResponse
from django.urls import path
from django.utils import timezone
from drf_spectacular.utils import extend_schema
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from evalhub.api.serializers import Serializer
from evalhub.api.viewsets import OpenViewSet, ProjectViewSet, describe
from evalhub.projects.models import Project
from evalhub.traces.models import Arrival
from evalhub.traces.summaries.matches import Matches
from evaluators.contract.results import Status
from evaluators.judges import JUDGE
from evaluators.models import Version
from scoring.models import Execution, Lane

from . import health

_VERSION = version("django-evalhub")


class ReadinessSerializer(Serializer):
    version = serializers.CharField()
    status = serializers.ChoiceField(["OK", "NO_WORKER", "LATE", "DISK_FULL"])


class HealthSerializer(ReadinessSerializer):
    workers = serializers.IntegerField()
    oldestJobSeconds = serializers.FloatField(allow_null=True)


class HealthViewSet(OpenViewSet):
    @describe(answer=HealthSerializer, status=(200, 503))
    def health(self, request: Request) -> Response:
        """200 while the web server can store spans, stalled or not, so that a load balancer keeps sending them."""
        now = health.measure()
        of_workers = "NO_WORKER" if not now.workers else "LATE" if now.is_late else "OK"
        return self.answer(
            {
                "version": _VERSION,
                "status": "DISK_FULL" if now.is_disk_full else of_workers,
                "workers": now.workers,
                "oldest_job_seconds": round(now.oldest_job.total_seconds(), 1) if now.oldest_job else None,
            },
            503 if now.is_disk_full else 200,
        )

    @describe(answer=ReadinessSerializer, status=(200, 503))
    def ready(self, request: Request) -> Response:
        """200 if the database answers and has room, and else 503."""
        Project.objects.exists()
        if health.is_disk_full():
            return self.answer({"version": _VERSION, "status": "DISK_FULL"}, 503)
        return self.answer({"version": _VERSION, "status": "OK"})


class MetricsViewSet(ProjectViewSet):
    """The project's figures in Prometheus's text format. They are gauges, since retention lowers them."""

    @extend_schema(responses={(200, "text/plain"): str})
    def metrics(self, request: Request) -> HttpResponse:
        return HttpResponse(generate_latest(self), content_type=CONTENT_TYPE_LATEST)

    def collect(self) -> Iterator[Metric]:
        project, now = self.project, timezone.now()
        unscored = Execution.objects.unscored(project.evaluators.all()).filter(due_at=None)
        statuses = dict.fromkeys([Status.ERROR.value, Status.SKIPPED.value], 0) | dict(
            unscored.values_list("status").annotate(n=Count("*"))
        )
        versions = Version.objects.filter(evaluator__project=project)
        waiting = Execution.objects.filter(due_at__isnull=False)
        code = waiting.filter(version__in=versions.exclude(language=JUDGE.value))
        queues = {
            "live": code.filter(lane=Lane.LIVE),
            "batch": code.filter(lane=Lane.BATCH),
            "judge": waiting.filter(version__in=versions.filter(language=JUDGE.value)),
        }
        sums = {"depth": Count("*"), "since": Min("due_at", filter=Q(due_at__lte=now))}
        found = {name: rows.aggregate(**sums) for name, rows in queues.items()}
        statuses[Status.PENDING] = sum(queue["depth"] for queue in found.values())
        statuses[Status.COMPLETED] = max(project.executions.count() - sum(statuses.values()), 0)
        found["routing"] = Arrival.objects.filter(project=project).aggregate(**sums)
        calls = project.judge_calls.aggregate(n=Count("*"), cost=Sum("cost"))
        ages = {name: (now - (queue["since"] or now)).total_seconds() for name, queue in found.items()}

        yield self._gauge("spans", "Stored spans.", "", {"": Matches(project.observations.all()).count()})
        yield self._gauge(
            "executions", "Stored executions.", "status", {status.lower(): n for status, n in statuses.items()}
        )
        yield self._gauge(
            "queue_depth", "Work that has not ended.", "queue", {name: queue["depth"] for name, queue in found.items()}
        )
        yield self._gauge("queue_age_seconds", "How long the oldest due job has waited.", "queue", ages)
        yield self._gauge("judge_calls", "Stored calls of judges.", "", {"": calls["n"]})
        yield self._gauge("judge_cost_dollars", "What those with a known price cost.", "", {"": calls["cost"] or 0})
        yield self._gauge("workers", "Workers that are alive.", "", {"": health.measure(project).workers})

    def _gauge(self, name: str, about: str, label: str, values: dict[str, float]) -> Metric:
        gauge = GaugeMetricFamily(f"evalhub_{name}", about, labels=["project", label][: 1 + bool(label)])
        for key, value in values.items():
            gauge.add_metric([self.project.slug, key], value)
        return gauge


urlpatterns = [
    path("api/public/health", HealthViewSet.as_view({"get": "health"})),
    path("api/public/ready", HealthViewSet.as_view({"get": "ready"})),
    path("api/v1/metrics", MetricsViewSet.as_view({"get": "metrics"})),
]
