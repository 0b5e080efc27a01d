"""Lets the execution log be filtered by rule, so that a rule's counts can link to what they count."""

from typing import Any

from django.db.models import OuterRef, QuerySet, Subquery

from evalhub.projects.middleware import ProjectRequest
from evalhub.ui.extending import extends
from evalhub.ui.pages import find
from scoring.executions.admin import ExecutionAdmin
from scoring.executions.finding import within
from scoring.executions.list_filters import RowFilter
from scoring.models import Execution

from ..figures import counted_links
from ..models import Rule, RuleExecution


class RuleFilter(RowFilter):
    title = parameter_name = "rule"

    def lookups(self, request: Any, model_admin: Any) -> list[tuple[Any, str]]:
        return list(request.project.rules.order_by("name").values_list("pk", "name"))

    def queryset(self, request: Any, queryset: QuerySet[Execution]) -> QuerySet[Execution]:
        if not self.value():
            return queryset
        rule = find(request, Rule.objects, self.value())
        own = counted_links(rule).filter(execution=OuterRef("pk")).values("counted_for")
        nearby = queryset.filter(within(RuleExecution.objects.all(), "rule_id", rule.pk))
        return nearby.alias(counted_for=Subquery(own)).filter(counted_for__isnull=False)


@extends(Execution)
class ExecutionsOfRules(ExecutionAdmin):
    def get_list_filter(self, request: ProjectRequest) -> list[object]:
        return [*super().get_list_filter(request), RuleFilter]
