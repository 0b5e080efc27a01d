"""`/v2/evaluators`, and the route of the modules."""

from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.exceptions import ValidationError
from rest_framework.mixins import ListModelMixin, RetrieveModelMixin
from rest_framework.request import Request
from rest_framework.response import Response

from evalhub.api.errors import ConflictError
from evalhub.api.fields import Id
from evalhub.api.pagination import CursorPages
from evalhub.api.routers import Router
from evalhub.api.serializers import Serializer
from evalhub.api.viewsets import ProjectViewSet, describe
from evalhub.lib.ids import parse_id
from evalhub.work.calls import CallError

from . import services
from .budgets import UnpricedError
from .drafts import Draft
from .judges.definition import FIELDS
from .models import Evaluator
from .modules.api import ModuleViewSet
from .modules.library import pinned
from .modules.services import saving
from .overriding import LostOverridesError
from .serializers import OF_ONE_KIND, EvaluatorSerializer, EvaluatorVersionSerializer, SaveBodySerializer

# A change of anything else, such as pausing it, leaves an evaluator with the text of the modules that it has.
_PINNING_KEYS = {"type", "parameters", "testCases", *OF_ONE_KIND}


class DeletedEvaluatorSerializer(Serializer):
    id = Id()


class EvaluatorUpdateQuery(Serializer):
    onlyIfInactive = serializers.BooleanField(default=False, help_text="Answer 409 rather than change an active one.")


def _edited(before: Draft, body: dict[str, Any]) -> Draft:
    """With `type`, a judge's definition is replaced whole, as in Langfuse. Without, only the given parts are."""
    if not body:
        raise ValidationError("Send at least one field to change.")
    if body.get("type", before.program.api_type) != before.program.api_type:
        raise ValidationError({"type": "An evaluator's type cannot change. Make a new one instead."})
    replaced = FIELDS if "type" in body and "prompt" in body else ()
    kept = {key: value for key, value in before.to_json().items() if key not in (*replaced, "testCases")}
    draft = Draft.from_json(kept | body, before.program.owner)
    return replace(
        draft,
        program=pinned(draft.program, body.get("modules", ())) if body.keys() & _PINNING_KEYS else before.program,
        cases=draft.cases if "testCases" in body else before.cases,
        sample_filter=before.sample_filter,
    ).renamed_from(before.name)


class EvaluatorViewSet(ListModelMixin, RetrieveModelMixin, ProjectViewSet):
    queryset = (
        Evaluator.objects.existing().select_related("created_by", "version__author").prefetch_related("ruleassignments")
    )
    serializer_class = EvaluatorSerializer
    pagination_class = CursorPages

    @describe(body=SaveBodySerializer, status=(201, 200))
    def create(self, request: Request) -> Response:
        """Make an evaluator at version 1. A name that the project already has is a conflict. A dry run answers 200."""
        draft = Draft.from_json(self.body, self.project.pk)
        draft.program = pinned(draft.program, self.body.get("modules", ()))
        services.check_name(self.project.pk, draft.name)
        self._check(draft)
        with self._saving():
            evaluator = services.create_evaluator(self.project.pk, draft, note=self.body["note"])
            return self.answer(evaluator, 200 if self.body.get("dryRun") else 201)

    @describe(query=EvaluatorUpdateQuery, body=SaveBodySerializer)
    def partial_update(self, request: Request, pk: str) -> Response:
        """Change the given fields. Only a change of what it runs, parameters and modules included, makes a version."""
        evaluator, body = self.get_object(), self.body
        self._guard_active(evaluator)
        before = Draft.of(evaluator)
        draft = _edited(before, body)
        services.check_name(self.project.pk, draft.name, evaluator.pk)
        self._check(draft, before)
        with self._saving():
            # It may have been activated while its cases ran.
            self._guard_active(Evaluator.objects.select_for_update().get(pk=evaluator.pk))
            services.update_evaluator(
                evaluator,
                draft,
                note=body.get("note", ""),
                revision=body.get("revision", evaluator.revision),
                allow_lost_overrides=body.get("allowLostOverrides", False),
                replaced_rules=[parse_id(given) for given in body.get("replacedRuleIds", ())],
            )
            if "active" in body:
                services.set_active(Evaluator.objects.filter(pk=evaluator.pk), body["active"])
            if body.get("dryRun"):
                return self.answer(self.get_object())
        if evaluator.is_blocked and body.get("active"):
            try:
                services.unblock(self.get_object(), active=True)
            except CallError as error:
                raise ConflictError(f"The evaluator stays blocked. {error}") from None
        return self.answer(self.get_object())

    @describe(answer=DeletedEvaluatorSerializer)
    def destroy(self, request: Request, pk: str) -> Response:
        """Take it off its rules and datasets, and disable the alerts that watch it. Its scores are kept."""
        services.delete_evaluator(self.get_object())
        return self.answer({"id": pk, "message": "Deleted the evaluator."})

    @action(["get"], detail=True)
    @describe(answer=EvaluatorVersionSerializer, many=True)
    def versions(self, request: Request, pk: str) -> Response:
        return self.answer_page(self.get_object().versions.select_related("author"))

    def _guard_active(self, evaluator: Evaluator) -> None:
        if self.query.get("only_if_inactive") and evaluator.active_unless_blocked:
            raise ConflictError(
                f"“{evaluator}” is active, so a change would reach live traffic. Nothing was saved. "
                "Save the change as a new evaluator with another name."
            )

    def _check(self, draft: Draft, before: Draft | None = None) -> None:
        services.check_draft(draft, before, allow_failing_cases=self.body.get("allowFailingCases", False))

    def _saving(self) -> AbstractContextManager[None]:
        return saving(self.project.pk, dry_run=self.body.get("dryRun", False), stand_ins=self.body.get("modules", ()))

    def handle_exception(self, exc: Exception) -> Response:
        """Put the services' refusals in the API's terms."""
        match exc:
            case UnpricedError():
                exc = ValidationError({"dailyBudget": exc.messages})
            case services.SourceError():
                field = "parameters" if isinstance(exc, services.UnworkableValuesError) else "sourceCode"
                exc = ValidationError({field: str(exc)}, code=exc.failure.code)
            case services.FailingCasesError():
                exc = ConflictError(f"{exc} To save all the same, send allowFailingCases: true.")
            case LostOverridesError():
                exc = ConflictError(f"{exc} To save all the same and lose those values, send allowLostOverrides: true.")
            case services.ModuleChangedError():
                exc = ConflictError(exc.message)
            case services.EditConflictError():
                exc = ConflictError(str(exc))
            case services.NameTakenError():
                name = self.body.get("name")
                exc = ConflictError(f"Another evaluator is named “{name}”. Choose another name, or update that one.")
        return super().handle_exception(exc)


router = Router()
router.register("api/public/v2/evaluators", EvaluatorViewSet)
router.register("api/v1/modules", ModuleViewSet)
urlpatterns = router.urls
