"""Collects the routes that each app declares in its `api` module."""

from functools import cache

from django.http import JsonResponse
from django.urls import include, path, re_path
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_safe
from django.views.generic import TemplateView
from drf_spectacular.generators import SchemaGenerator

from evalhub.api.missing import refuse_address

MODULES = [
    "evalhub.datasets.api",
    "scoring.experiments.api.langfuse",
    "scoring.experiments.api.results",
    "scoring.traces.api",
    "evalhub.traces.api",
    "evalhub.traces.ingest.api",
    "evalhub.llm.api",
    "evalhub.llm.pricing.api",
    "evalhub.projects.api",
    "evalhub.prompts.api",
    "evaluators.api",
    "evaluators.gallery.api",
    "scoring.review.api",
    "scoring.analytics.api",
    "scoring.analytics.causes.api",
    "scoring.previews.api",
    "rules.api",
    "rules.checks.api",
    "scoring.executions.api",
    "scoring.executions.monitoring",
    "scoring.scores.api.configs",
    "scoring.scores.api.scores",
    "scoring.scores.api.sending",
    "scoring.traces.readings_api",
    "scoring.erasing.api",
    "evalhub.media.api",
    "scoring.metrics.api",
    "rules.older_api",
    "scoring.langsmith.api.urls",
]


@cache
def _schema() -> dict[str, object]:
    return SchemaGenerator().get_schema(public=True)


urlpatterns = [
    *(path("", include(module)) for module in MODULES),
    # These two need no key, since they hold nothing of any project.
    path("api/schema", require_safe(lambda request: JsonResponse(_schema()))),
    path("api/docs", TemplateView.as_view(template_name="api.html")),
    re_path("^(?:api|v1)/", csrf_exempt(refuse_address)),
]
