"""After a config is renamed, its scores take the new name, and so does whatever refers to them by name."""

from dataclasses import dataclass

from django.apps import apps
from django.db.models import F
from django.utils import timezone

from evalhub.db import SCORES, write_transaction
from evalhub.db.keyset import Keyset
from evalhub.traces.filters import Entry
from evaluators.contract.cases import Case
from scoring.executions.assignments import StoredAssignment
from scoring.executions.models import GateCondition
from scoring.models import Batch, Score, ScoreConfig

from .models import full_name

_PER_TRANSACTION = 500


def follow_rename(config: ScoreConfig, former_name: str) -> None:
    """Call this outside a transaction. If it is interrupted, saving the config again finishes it."""
    behind = config.project.scores.filter(config=config).exclude(name=config.name)
    for name in {former_name, *behind.values_list("name", flat=True).distinct()} - {config.name}:
        _Rename(config, name).move_references()
        scores = behind.filter(name=name).values_list("timestamp", "pk", named=True)
        for page in Keyset("-timestamp").pages(scores, _PER_TRANSACTION):
            with write_transaction(config.project_id, SCORES):
                moved = Score.objects.filter(pk__in=[row.pk for row in page], config=config)
                moved.update(name=config.name, updated_at=timezone.now())


@dataclass
class _Rename:
    """Scores that do not name the config keep the old name. A reference that also counts some of those keeps it too."""

    config: ScoreConfig
    old: str

    def move_references(self) -> None:
        project = self.config.project
        named = project.scores.filter(name=self.old)
        kept = set(named.exclude(config=self.config).values_list("source", "evaluator_id").distinct())
        own = set(named.filter(config=self.config).values_list("evaluator_id", "variant").distinct())
        sources = {source for source, _ in kept}
        if project.score_configs.filter(name=self.old, is_archived=False).exists():
            # People go on answering the config that has the old name.
            sources.add(Score.Source.ANNOTATION)
        with write_transaction(project.pk, SCORES):
            self._move_evaluators({pk for pk, _ in own if pk} - {pk for _, pk in kept})
            self._move_figures(sources)
            if not sources:
                self._move_filters({"", *(variant for _, variant in own)})

    def _move_evaluators(self, ids: set[int]) -> None:
        """Gates and test cases name a score of one evaluator."""
        new = self.config.name
        for model in apps.get_models():
            if issubclass(model, StoredAssignment):
                model._default_manager.filter(gate__in=ids, gate_score=self.old).update(gate_score=new)
        GateCondition.objects.filter(gate__in=ids, score_name=self.old).update(score_name=new)
        evaluators = self.config.project.evaluators
        for pk, stored in evaluators.filter(pk__in=ids).select_for_update().values_list("pk", "cases"):
            if any(isinstance(case["expect"], dict) and self.old in case["expect"] for case in stored):
                cases = [Case.from_json(case).with_score_renamed(self.old, new).to_json() for case in stored]
                evaluators.filter(pk=pk).update(cases=cases, revision=F("revision") + 1)

    def _move_figures(self, kept_sources: set[str]) -> None:
        def moves(source: str | None) -> bool:
            return source not in kept_sources if source else not kept_sources

        project, new = self.config.project, self.config.name
        alerts = project.alerts.filter(score=self.old)
        alerts.filter(pk__in=[alert.pk for alert in alerts if moves(alert.source)]).update(score=new)
        for board in project.dashboards.select_for_update():
            pins = [
                pin | {"name": new} if pin["name"] == self.old and moves(pin.get("source")) else pin
                for pin in board.pins
            ]
            if pins != board.pins:
                board.pins = pins
                board.save(update_fields=["pins"])

    def _move_filters(self, variants: set[str]) -> None:
        """A finished batch keeps its filter, which is a record of what it ran on."""
        project = self.config.project
        keys = {full_name(self.old, variant): full_name(self.config.name, variant) for variant in variants}
        for rows, field in (
            (project.queues.all(), "filter"),
            (project.batches.filter(status=Batch.Status.RUNNING), "filter"),
            (project.evaluators.all(), "sample_filter"),
        ):
            for pk, entries in rows.select_for_update().values_list("pk", field):
                if (moved := [_renamed(entry, keys) for entry in entries]) != entries:
                    rows.filter(pk=pk).update(**{field: moved})


def _renamed(entry: Entry, keys: dict[str, str]) -> Entry:
    return entry | {"key": keys[entry["key"]]} if entry["column"] == "scores" and entry["key"] in keys else entry
