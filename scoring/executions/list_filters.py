"""List filters whose choices come from the project alone, which those of the admin's own do not."""

from typing import Any

from django import forms
from django.contrib import admin
from django.contrib.admin.options import IncorrectLookupParameters
from django.db.models import QuerySet

from evalhub.lib.ids import parse_id
from evalhub.lib.text import clean
from evaluators.contract.results import Status
from evaluators.judges import JUDGE

from .finding import of_batch, of_evaluator, with_status

_MAX_CHOICES = 200


class RowFilter(admin.SimpleListFilter):
    lookup: str

    def has_output(self) -> bool:
        """Without choices the admin would drop the filter, and list everything."""
        return True

    def queryset(self, request: Any, queryset: QuerySet[Any]) -> QuerySet[Any]:
        return queryset.filter(**{self.lookup: parse_id(self.value())}) if self.value() else queryset


class EvaluatorFilter(RowFilter):
    title = parameter_name = lookup = "evaluator"

    def lookups(self, request: Any, model_admin: Any) -> list[tuple[Any, str]]:
        return list(request.project.evaluators.existing().order_by("name").values_list("pk", "name")[:_MAX_CHOICES])


class ExecutionsEvaluatorFilter(EvaluatorFilter):
    def queryset(self, request: Any, queryset: QuerySet[Any]) -> QuerySet[Any]:
        return of_evaluator(queryset, parse_id(self.value())) if self.value() else queryset


class BatchFilter(RowFilter):
    title = parameter_name = "batch"

    def lookups(self, request: Any, model_admin: Any) -> list[tuple[Any, str]]:
        return [(batch.pk, f"{batch.pk}: {batch}") for batch in request.project.batches.order_by("-pk")[:10]]

    def queryset(self, request: Any, queryset: Any) -> QuerySet[Any]:
        """It comes before the filter by status, which then goes by the statuses that the batch shows."""
        return of_batch(queryset, parse_id(self.value())) if self.value() else queryset


class CountedFilter(RowFilter):
    title = parameter_name = "counted"

    def lookups(self, request: Any, model_admin: Any) -> list[tuple[Any, str]]:
        return [("live", "In the figures of live traffic"), ("resolved", "Resolved errors")]

    def queryset(self, request: Any, queryset: Any) -> QuerySet[Any]:
        if self.value() == "live":
            return queryset.live()
        return queryset.unscored(request.project.evaluators.all()).resolved() if self.value() else queryset


class SinceFilter(RowFilter):
    title, parameter_name = "ended since", "since"

    def lookups(self, request: Any, model_admin: Any) -> list[tuple[Any, str]]:
        """Only a figure's link sets it."""
        return [(value, value[:16].replace("T", " ")) for value in filter(None, [request.GET.get("since")])]

    def queryset(self, request: Any, queryset: QuerySet[Any]) -> QuerySet[Any]:
        try:
            since = forms.DateTimeField(required=False).clean(self.value())
        except forms.ValidationError as error:
            raise IncorrectLookupParameters(error) from None
        return queryset.filter(finished_at__gte=since) if since else queryset


class StatusFilter(RowFilter):
    title, parameter_name = "status", "status__exact"

    def lookups(self, request: Any, model_admin: Any) -> list[tuple[Any, str]]:
        return [(status.value, status.title()) for status in Status]

    def queryset(self, request: Any, queryset: QuerySet[Any]) -> QuerySet[Any]:
        batch_id = parse_id(request.GET.get(BatchFilter.parameter_name))
        return with_status(queryset, clean(status), request.project, batch_id) if (status := self.value()) else queryset


class KindFilter(RowFilter):
    title = parameter_name = "kind"

    def lookups(self, request: Any, model_admin: Any) -> list[tuple[Any, str]]:
        return [("code", "Code"), ("judge", "LLM judge")]

    def queryset(self, request: Any, queryset: QuerySet[Any]) -> QuerySet[Any]:
        judges = request.project.evaluators.filter(version__language=JUDGE.value)
        narrow = queryset.filter if self.value() == "judge" else queryset.exclude
        return narrow(evaluator__in=list(judges)) if self.value() else queryset


class ScoreNameFilter(RowFilter):
    title, parameter_name = "name", "score"

    def lookups(self, request: Any, model_admin: Any) -> list[tuple[Any, str]]:
        recent = request.project.scores.order_by("-timestamp").values_list("name", flat=True)[:5000]
        return [(name, name) for name in sorted(set(recent))[:_MAX_CHOICES]]

    def queryset(self, request: Any, queryset: QuerySet[Any]) -> QuerySet[Any]:
        return queryset.filter(name=clean(name)) if (name := self.value()) else queryset
