"""The bodies and answers of the modules' API, and the fields of a dry run."""

from typing import Any

from rest_framework import serializers

from evalhub.api.fields import Choice, Id
from evalhub.api.serializers import ModelSerializer, Serializer

from ..models import Module
from ..sandbox import Language
from .names import validate_module_name


class _SourceSerializer(Serializer):
    language = Choice(list(Language))
    sourceCode = serializers.CharField(source="source", trim_whitespace=False, allow_blank=True)


class StandInSerializer(_SourceSerializer):
    name = serializers.CharField(validators=[validate_module_name])

    def validate(self, given: dict[str, Any]) -> Module:
        # In the body of a PATCH, no field would be required.
        if len(given) < len(self.fields):
            raise serializers.ValidationError("A module has a name, a language and sourceCode.")
        return Module(project=self.project, **given)


class DryRunSerializer(Serializer):
    dryRun = serializers.BooleanField(required=False, help_text="Check and answer as usual, but store nothing.")
    modules = StandInSerializer(many=True, required=False, help_text="In a dry run, these replace the stored ones.")

    def validate_modules(self, modules: list[Module]) -> list[Module]:
        if modules and self.root.initial_data.get("dryRun") is not True:
            raise serializers.ValidationError("Only a dry run takes modules. Save one with PUT /api/v1/modules/NAME.")
        return modules


class ModuleBodySerializer(_SourceSerializer, DryRunSerializer):
    allowFailingCases = serializers.BooleanField(default=False, help_text="Move dependents whose cases fail, too.")
    force = serializers.BooleanField(default=False, help_text="Save, and leave the dependents that it breaks behind.")


class ModuleQuery(Serializer):
    language = Choice(list(Language), required=False)


class DependentEvaluatorSerializer(Serializer):
    id = Id()
    name = serializers.CharField()
    version = serializers.IntegerField()
    revision = serializers.IntegerField()
    upToDate = serializers.BooleanField(help_text="Whether its current version has the module's present text.")


class DependentsSerializer(Serializer):
    evaluators = DependentEvaluatorSerializer(many=True)
    modules = serializers.ListField(child=serializers.CharField())


class LeftBehindSerializer(Serializer):
    kind = Choice(["evaluator", "module"])
    name = serializers.CharField()
    reason = serializers.CharField()


class ModuleSerializer(_SourceSerializer, ModelSerializer):
    dependents = DependentsSerializer()

    class Meta:
        model = Module
        fields: tuple[str, ...] = ("name", "language", "sourceCode", "updatedAt", "dependents")

    def to_representation(self, module: Module) -> dict[str, Any]:
        evaluators, modules = self.context["usage"].of(module)
        described = [
            {
                "id": one.pk,
                "name": one.name,
                "version": one.current.number,
                "revision": one.revision,
                "up_to_date": one.current.modules[module.name] == module.source,
            }
            for one in evaluators
        ]
        dependents = {"evaluators": described, "modules": [one.name for one in modules]}
        return super().to_representation(vars(module) | {"dependents": dependents})


class SavedModuleSerializer(ModuleSerializer):
    leftBehind = LeftBehindSerializer(many=True, help_text="The dependents that do not work with the new text.")

    class Meta(ModuleSerializer.Meta):
        fields = (*ModuleSerializer.Meta.fields, "leftBehind")
