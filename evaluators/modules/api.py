"""`/api/v1/modules`."""

from django.core.exceptions import ValidationError
from django.utils.functional import SimpleLazyObject
from rest_framework.exceptions import NotFound
from rest_framework.mixins import ListModelMixin
from rest_framework.request import Request
from rest_framework.response import Response

from evalhub.api.errors import ConflictError
from evalhub.api.pagination import CursorPages
from evalhub.api.viewsets import ProjectViewSet, describe

from ..models import Module
from ..services import SourceError
from . import services
from .names import validate_module_name
from .serializers import ModuleBodySerializer, ModuleQuery, ModuleSerializer, SavedModuleSerializer


class ModuleViewSet(ListModelMixin, ProjectViewSet):
    queryset = Module.objects.all()
    serializer_class = ModuleSerializer
    pagination_class = CursorPages
    query_class = ModuleQuery
    lookup_field = "name"

    def get_serializer_context(self) -> dict[str, object]:
        return super().get_serializer_context() | {"usage": SimpleLazyObject(lambda: services.Usage(self.project.pk))}

    def get_object(self) -> Module:
        name = self.kwargs["name"]
        found = list(self.get_queryset().filter(name=name, **self.query))
        if not found:
            raise NotFound(f"This project has no module {name!r}.")
        if len(found) > 1:
            raise ValidationError({"language": f"Both languages have a module {name!r}. Say which one."})
        return found[0]

    @describe(query=ModuleQuery)
    def retrieve(self, request: Request, name: str) -> Response:
        return self.answer(self.get_object())

    @describe(body=ModuleBodySerializer, answer=SavedModuleSerializer)
    def update(self, request: Request, name: str) -> Response:
        """Create or replace a module. Each evaluator that uses it gets a new version, once its test cases pass."""
        body, stand_ins = self.body, self.body.get("modules", [])
        validate_module_name(name)
        module = Module(project=self.project, name=name, language=body["language"], source=body["source"])
        try:
            plan = services.plan_save(module, stand_ins, allow_failing_cases=body["allow_failing_cases"])
        except SourceError as error:
            raise ValidationError({"sourceCode": ValidationError(str(error), code=error.failure.code)}) from None
        with services.saving(self.project.pk, dry_run=body.get("dry_run", False), stand_ins=stand_ins):
            services.save_module(plan, force=body["force"])
            vars(module)["left_behind"] = [
                {"kind": one._meta.model_name, "name": one.name, "reason": str(why)} for one, why in plan.problems
            ]
            return self.answer(module)

    @describe(query=ModuleQuery)
    def destroy(self, request: Request, name: str) -> Response:
        """Answers 409 while an evaluator or another module uses it."""
        module = self.get_object()
        services.delete_module(module)
        return self.answer({"message": f"Deleted the module {module}."})

    def handle_exception(self, exc: Exception) -> Response:
        if isinstance(exc, services.ModuleConflictError):
            advice = (
                " To save all the same, send force: true, which leaves those on the text that they have, "
                "or allowFailingCases: true, which moves those that still load."
            )
            exc = ConflictError(exc.message + advice * (exc.code == "breaks"))
        return super().handle_exception(exc)
