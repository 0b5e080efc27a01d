"""`/api/v1/templates`."""

from dataclasses import replace
from typing import Any

from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from evalhub.api.pagination import ListPages
from evalhub.api.routers import Router
from evalhub.api.serializers import Serializer
from evalhub.api.viewsets import ProjectViewSet

from ..drafts import Draft
from ..serializers import OF_ONE_KIND, ProgramSerializer
from . import Template, templates


def _named_apart(draft: Draft, template: Template) -> Draft:
    """Names are unique, and all of the gallery's bodies can be sent to one project."""
    return draft if draft is template.about else replace(draft, name=f"{draft.name} ({draft.program.language.label})")


class TemplateEvaluatorSerializer(ProgramSerializer):
    """A body for POST /api/public/v2/evaluators."""

    name = serializers.CharField()
    description = serializers.CharField(allow_blank=True)
    testCases = serializers.ListField(child=serializers.DictField())

    class Meta:
        optional = (*OF_ONE_KIND, "testCases")

    def to_representation(self, draft: Draft) -> dict[str, Any]:
        # Creating an evaluator runs its test cases, and those of a judge would be paid calls.
        offered = self.fields.keys() - ({"testCases"} if draft.program.is_paid else set())
        body = draft.to_json() | {"parameters": draft.program.parameters}
        return {key: value for key, value in body.items() if key in offered}


class TemplateSerializer(Serializer):
    slug = serializers.CharField()
    language = serializers.CharField()
    evaluator = TemplateEvaluatorSerializer()


class TemplateViewSet(ProjectViewSet):
    serializer_class = TemplateSerializer
    pagination_class = ListPages

    def list(self, request: Request) -> Response:
        """The whole gallery, one row per template and language. `evaluator` is a body that creates the evaluator."""
        return self.answer_page(
            {"slug": slug, "language": language, "evaluator": _named_apart(definition, template)}
            for slug, template in templates().items()
            for language, definition in template.definitions.items()
        )


router = Router()
router.register("api/v1/templates", TemplateViewSet)
urlpatterns = router.urls
