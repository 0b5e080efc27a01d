"""Modules, evaluators and rules, from records in the shapes of Langfuse's API. Rules arrive switched off."""

from collections.abc import Collection
from typing import Any

from rest_framework.serializers import BaseSerializer

from evalhub.db import write_transaction
from evalhub.lib.ids import parse_id
from evaluators import services
from evaluators.drafts import Draft
from evaluators.models import Evaluator, Module
from evaluators.modules.library import pinned
from evaluators.modules.names import validate_module_name
from evaluators.modules.services import plan_save, save_module
from evaluators.serializers import EvaluatorBodySerializer
from rules.models import Rule
from rules.serializers import RuleBody
from rules.services import save_rule

from .copying import IMPORTS, Change, Kind, date_of, first_number, states_by_number
from .datasets import Datasets
from .remote import Json


def validated(kind: Kind, serializer: type[BaseSerializer[Any]], record: Json) -> Json:
    """The record as the API would read it, had it been sent."""
    given = {name: value for name, value in record.items() if value is not None and name != "revision"}
    body = serializer(data=given, context={"project": kind.project})
    body.is_valid(raise_exception=True)
    return body.validated_data


class Modules(Kind):
    """Only another evalhub has these."""

    name = "modules"
    volatile = ("dependents",)

    def key(self, given: Json) -> str:
        return f"{given['name']} ({given['language']})"

    def find(self, record: Json) -> str:
        own = Module.objects.filter(project=self.project)
        return first_number(own.filter(name=record["name"], language=record["language"]))

    def states(self, local_ids: Collection[str]) -> dict[str, object]:
        return states_by_number(Module.objects.filter(project=self.project), local_ids, "source")

    def write_one(self, change: Change) -> str:
        record = change.record
        validate_module_name(record["name"])
        module = Module(project=self.project, name=record["name"], language=record["language"])
        module.source = record["sourceCode"]
        save_module(plan_save(module, allow_failing_cases=True))
        return self.find(record)


class Evaluators(Kind):
    name = "evaluators"
    volatile = ("evaluationRuleAssignments", "evaluationRuleCount", "updatedAt")

    def find(self, record: Json) -> str:
        return first_number(self.project.evaluators.existing().filter(name=record["name"]))

    def states(self, local_ids: Collection[str]) -> dict[str, object]:
        return states_by_number(self.project.evaluators.existing(), local_ids, "revision")

    def body(self, record: Json) -> Json:
        return validated(self, EvaluatorBodySerializer, record)

    def write_one(self, change: Change) -> str:
        """Its source must load. Its test cases are not run, since those of a judge would cost money."""
        draft = Draft.from_json(self.body(change.record), self.project.pk)
        draft.program = pinned(draft.program)
        services.check_draft(draft, allow_failing_cases=True)
        if stored := self.project.evaluators.existing().filter(pk=parse_id(change.local_id)).first():
            return str(services.update_evaluator(stored, draft, note="Imported").pk)
        with write_transaction(self.project.pk, IMPORTS):
            made = services.create_evaluator(self.project.pk, draft, note="Imported")
            Evaluator.objects.filter(pk=made.pk).update(created_at=date_of(change.record, "createdAt"))
        return str(made.pk)


class Rules(Kind):
    """Switching one on here is a local edit, so no later import changes what it runs."""

    name = "rules"
    volatile = ("enabled", "status", "updatedAt", "revision")

    def find(self, record: Json) -> str:
        same = Rule.objects.filter(project=self.project, name=record["name"])
        return first_number(same.filter(created_at=date_of(record, "createdAt")))

    def states(self, local_ids: Collection[str]) -> dict[str, object]:
        return states_by_number(Rule.objects.filter(project=self.project), local_ids, "revision", "enabled")

    def write_one(self, change: Change) -> str:
        record = change.record
        translated = {
            "enabled": False,
            "filter": [self._condition(one) for one in record.get("filter") or []],
            "evaluatorAssignments": [self._assignment(one) for one in record["evaluatorAssignments"]],
        }
        body = validated(self, RuleBody, record | translated)
        stored = Rule.objects.filter(project=self.project, pk=parse_id(change.local_id)).first()
        rule, assignments = stored or Rule(project=self.project), body.pop("assignments")
        vars(rule).update(body, created_at=date_of(record, "createdAt"))
        rule.clean()
        return str(save_rule(rule, assignments).pk)

    def _condition(self, given: Json) -> Json:
        if given.get("column") != "datasetId" or not isinstance(given.get("value"), list):
            return given
        datasets = self.copier.local_ids(Datasets, given["value"])
        if len(datasets) < len(set(given["value"])):
            raise ValueError("Its filter names a dataset that is not here.")
        return given | {"value": [datasets[id] for id in given["value"]]}

    def _assignment(self, given: Json) -> Json:
        if not (number := self.copier.local_number(Evaluators, given["evaluatorId"])):
            raise ValueError("One of its evaluators is not here.")
        gate = given.get("gate") and self._assignment(given["gate"])
        return given | {"evaluatorId": str(number)} | ({"gate": gate} if gate else {})
