from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import F, QuerySet
from django.utils import timezone

from evalhub.projects import audit
from evalhub.traces.filters import Filter
from evalhub.work.wakeups import Work, wake
from evaluators.models import Evaluator
from scoring.batches.services import start_batch
from scoring.executions.assignments import Assignment, validate_assignments, without_evaluators
from scoring.models import Batch

from .models import Rule, RuleAssignment


class RuleConflictError(Exception):
    """The rule has changed since the revision that an edit started from."""


def validate_rule(rule: Rule, assignments: Sequence[Assignment], revision: int | None = None) -> None:
    """Raise what `save_rule` would, and store nothing."""
    _is_changed(rule, assignments, Rule.objects.filter(pk=rule.pk).first(), revision)


def _is_changed(rule: Rule, assignments: Sequence[Assignment], stored: Rule | None, revision: int | None) -> bool:
    """Raises ValidationError and RuleConflictError."""
    Filter.parse(rule.filter)
    if rule.enabled and not assignments:
        raise ValidationError("An enabled rule needs at least one evaluator. Choose one, or save it disabled.")
    wanted = _by_evaluator(validate_assignments(assignments))
    if stored:
        is_alike = all(getattr(stored, name) == getattr(rule, name) for name in Rule.SETTINGS)
        if is_alike and _by_evaluator(stored.assignments) == wanted:
            return False
        if revision not in (None, stored.revision):
            raise RuleConflictError(f"“{stored}” was changed by someone else in the meantime.")
        if stored.target != rule.target:
            raise ValidationError("A rule's target cannot change. Make a new rule instead.")
    if rule.is_check and (rule.filter or rule.sampling != 1 or rule.quiet_seconds):
        raise ValidationError(
            "A rule with the target request checks every call at once, so it takes no filter, sampling rate or quiet "
            "period. Let the application choose what it sends, or use a gate."
        )
    if rule.time_limit_seconds and not rule.is_check:
        raise ValidationError("Only a rule with the target request has a time limit.")
    return True


def _by_evaluator(assignments: Sequence[Assignment]) -> dict[int, Assignment]:
    return {assignment.evaluator.pk: assignment for assignment in assignments}


@transaction.atomic
def save_rule(rule: Rule, assignments: Sequence[Assignment], *, revision: int | None = None) -> Rule:
    """Store a new or edited rule with exactly these evaluators. `revision` is the one that the edit started from."""
    stored = Rule.objects.select_for_update().filter(pk=rule.pk).first()
    if not _is_changed(rule, assignments, stored, revision):
        return stored or rule
    now, wanted = timezone.now(), _by_evaluator(assignments)
    assigned = _by_evaluator(stored.assignments) if stored else {}
    rule.enabled_at = stored.enabled_at if stored and stored.enabled else now
    rule.revision, rule.updated_at = stored.revision + 1 if stored else 1, now
    rule.save()
    rule.stored_assignments.exclude(evaluator_id__in=wanted).delete()
    for pk, assignment in wanted.items():
        if assignment != assigned.get(pk):
            rule.stored_assignments.update_or_create(evaluator_id=pk, defaults=assignment.columns())
    scope = (
        f"checks within {rule.time_limit:g} s" if rule.is_check else f"{rule.sampling * 100:g} % of: {rule.conditions}"
    )
    about = f"{'enabled' if rule.enabled else 'disabled'}, {scope}"
    names = ", ".join(assignment.evaluator.name for assignment in wanted.values()) or "no evaluator"
    audit.record(rule.project_id, f"{'Changed' if stored else 'Created'} the rule “{rule}”: {about}; runs {names}")
    return rule


def attach(rule: Rule, evaluator: Evaluator) -> None:
    """Neither the rule's state nor the evaluator's changes."""
    if not rule.stored_assignments.filter(evaluator=evaluator).exists():
        save_rule(rule, [*rule.assignments, Assignment(evaluator)])


@transaction.atomic
def delete_rule(rule: Rule) -> None:
    """It is gone at once. A worker deletes its matches, which may be millions, and then its row."""
    audit.record(rule.project_id, f"Deleted the rule “{rule}”")
    Rule.objects.filter(pk=rule.pk).update(deleted_at=timezone.now(), enabled=False)
    rule.stored_assignments.all().delete()
    rule.batches.clear()
    wake(Work.ROUTE)


@transaction.atomic
def set_enabled(rules: QuerySet[Rule], enabled: bool) -> list[Rule]:
    """Return the rules that changed. One without evaluators stays disabled."""
    changing = rules.filter(enabled=not enabled, pk__in=RuleAssignment.objects.values("rule"))
    changed = list(changing)
    for rule in changed:
        audit.record(rule.project_id, f"{'Enabled' if enabled else 'Disabled'} the rule “{rule}”")
    changing.update(enabled=enabled, enabled_at=timezone.now(), revision=F("revision") + 1)
    return changed


def clone_rule(rule: Rule) -> Rule:
    values = {name: getattr(rule, name) for name in Rule.SETTINGS} | {"name": f"Copy of {rule}"[:200], "enabled": False}
    return save_rule(Rule(project_id=rule.project_id, **values), rule.assignments)


@transaction.atomic
def detach_from_rules(evaluator: Evaluator) -> None:
    """A rule that is left without evaluators is disabled."""
    for rule in evaluator.rules.all():
        others = without_evaluators(rule.assignments, [evaluator.pk])
        rule.enabled = rule.enabled and bool(others)
        save_rule(rule, others)


def draft_batch(rule: Rule, further_conditions: Sequence[Any] = ()) -> Batch:
    """An unsaved batch over what the rule would have scored, whether it is enabled or not."""
    return Batch(
        project_id=rule.project_id,
        name=f"Backfill of {rule}",
        target=rule.stored_target,
        filter=[*rule.filter, *further_conditions],
        sampling=rule.sampling,
    )


def draft_catch_up(rule: Rule, evaluator: Evaluator) -> Batch:
    """An unsaved batch over what the evaluator would have scored for the rule, had it not been blocked."""
    batch = draft_batch(rule)
    if evaluator.missed_since:
        # A trace or session that had arrived by then may still have been waiting to go quiet.
        since = evaluator.missed_since - timedelta(seconds=rule.quiet_period)
        stored = rule.stored_assignments.get(evaluator=evaluator)
        batch.missed_by, batch.missed_since = evaluator, max(since, rule.enabled_at, stored.created_at)
        batch.missed_overrides_key = stored.assignment.overrides.key
    return batch


def start_backfill(rule: Rule, batch: Batch) -> Batch:
    start_batch(batch, rule.assignments)
    rule.batches.add(batch)
    return batch
