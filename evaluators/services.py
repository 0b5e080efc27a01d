import itertools
from collections.abc import Collection
from dataclasses import replace
from datetime import datetime

from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.db import IntegrityError, transaction
from django.db.models import F, QuerySet
from django.dispatch import Signal
from django.utils import timezone

from evalhub.lib.text import dump_json
from evalhub.llm.services import find_model
from evalhub.projects import audit

from .budgets import check_budget, require_price
from .contract.cases import SKIPPED, Case
from .contract.values import MAX_NAME_LENGTH
from .drafts import Draft
from .judges.interactive import probe
from .kinds import Scorer
from .models import Evaluator
from .modules.library import library_lock, load_failure, outdated_modules, pinned
from .overriding import check_overrides, remove_lost_overrides
from .parameters import Parameters, canonical
from .sandbox import ErrorCode, Failure

# It is sent with `evaluator`, inside the deletion's transaction, so that rules, datasets and alerts let go of it.
evaluator_deleting = Signal()

# A server that cannot run code says nothing about the source.
_NOT_THE_SOURCE = (ErrorCode.SANDBOX_UNAVAILABLE, ErrorCode.INTERNAL_ERROR)


class SourceError(Exception):
    def __init__(self, failure: Failure) -> None:
        super().__init__(f"{failure.code}: {failure.message}" + (f" (line {failure.line})" if failure.line else ""))
        self.failure = failure


class UnworkableValuesError(SourceError):
    """The source loads, and the defaults of its parameters make every run fail."""


class FailingCasesError(Exception):
    def __init__(self, failing: list[tuple[Case, str]]) -> None:
        super().__init__(" ".join(f"Test case “{case.title}” fails: {complaint}." for case, complaint in failing))
        self.failing = failing


class EditConflictError(Exception):
    def __init__(self, stored: Evaluator) -> None:
        super().__init__(f"“{stored}” was changed by someone else in the meantime.")


class ModuleChangedError(ValidationError):
    def __init__(self, name: str) -> None:
        super().__init__(f"The module “{name}” was changed at the same moment, so nothing was saved. Save again.")


class NameTakenError(ValidationError):
    def __init__(self) -> None:
        super().__init__({"name": "Another evaluator has this name."})


def check_name(project_id: int, name: str, own_id: int | None = None) -> None:
    """Refuse a name that is in use before a check of the draft costs time or money. A constraint has the last word."""
    if Evaluator.objects.existing().filter(project_id=project_id, name=name).exclude(pk=own_id or 0).exists():
        raise NameTakenError


def refuse_failure(failure: Failure | None) -> None:
    if failure and failure.code not in _NOT_THE_SOURCE:
        raise SourceError(failure)


def values_failure(draft: Draft, overrides: Parameters | None = None) -> Failure | None:
    """Return the error in which all the cases' samples end with values that the cases do not have, if they do.

    Such a value, like a pattern that is not valid, would fail every run. A judge is not asked. This runs code.
    """
    program = draft.program.with_parameters(overrides)
    tried = {canonical(draft.program.with_parameters(case.parameters).parameters) for case in draft.cases}
    if program.is_paid or not tried - {canonical(program.parameters)}:
        return None
    # A sample that is skipped may never get as far as the value.
    cases = [case for case in draft.cases if case.expect != SKIPPED]
    failure = None
    for case in cases:
        [result] = program.evaluate(draft.name, [case.sample], interactive=True)
        if not (failure := result.failure) or failure.code in _NOT_THE_SOURCE:
            return None
        if failure.code is ErrorCode.TIMEOUT:
            break
    # Cases that fail with their own values too say nothing about these.
    if failure is None or all(complaint for _, complaint in replace(draft, cases=cases).run_cases()):
        return None
    return replace(failure, message=f"With these values, every test case ends in an error. {failure.message}")


def check_draft(
    draft: Draft, before: Draft | None = None, *, allow_failing_cases: bool = False, passed: Collection[str] = ()
) -> None:
    """Refuse a budget that would not hold, and source that does not load or that fails its cases.

    Only what differs from `before` is checked, so that a faulty evaluator, or a judge whose provider is down, can
    still be renamed. `passed` has the `Draft.trial` of cases that were just seen to pass. This runs code, so keep it
    out of transactions.
    """
    is_same_program = before is not None and draft.program == before.program
    if not (before and is_same_program and draft.daily_budget == before.daily_budget):
        check_budget(draft.program, draft.daily_budget)
    if not is_same_program:
        refuse_failure(load_failure(draft.program))
    has_new_values = before is None or canonical(draft.program.parameters) != canonical(before.program.parameters)
    if has_new_values and (failure := values_failure(draft)):
        raise UnworkableValuesError(failure)
    if allow_failing_cases:
        return
    outcomes = draft.run_cases(skipping={*passed, *(map(before.trial, before.cases) if before else ())})
    if failing := [(case, complaint) for case, complaint in outcomes if complaint]:
        raise FailingCasesError(failing)


def _store(evaluator: Evaluator) -> None:
    try:
        evaluator.save()
    except IntegrityError:
        raise NameTakenError from None


def create_evaluator(project_id: int, draft: Draft, *, author: User | None = None, note: str = "") -> Evaluator:
    state = Evaluator.State.ACTIVE if draft.active else Evaluator.State.INACTIVE
    evaluator = Evaluator(project_id=project_id, name=draft.name, state=state, created_by=author)
    with library_lock(project_id):
        _store(evaluator)
        return _apply(evaluator, draft, author, note)


def update_evaluator(
    evaluator: Evaluator,
    draft: Draft,
    *,
    author: User | None = None,
    note: str = "",
    revision: int | None = None,
    allow_lost_overrides: bool = False,
    replaced_rules: Collection[int] = (),
) -> Evaluator:
    """Save the draft, as a new version if its program differs. The state stays as it is.

    `revision` is the one that the draft started from. A new program must be `pinned`. `replaced_rules` are about to
    be saved too, so their values for a parameter that is gone do not count as lost.
    """
    with library_lock(evaluator.project_id):
        stored = Evaluator.objects.select_for_update().get(pk=evaluator.pk)
        if dump_json(draft.program.parameters) != dump_json(stored.current.parameters):
            if not allow_lost_overrides:
                check_overrides(stored, draft.program.parameters, replaced_rules)
            remove_lost_overrides(stored, draft.program.parameters)
        return _apply(stored, draft, author, note, revision)


def _apply(stored: Evaluator, draft: Draft, author: User | None, note: str, revision: int | None = None) -> Evaluator:
    before = stored.version
    if before and before.program.api_type != draft.program.api_type:
        raise ValidationError("An evaluator cannot change between code and judge. Make a new one instead.")
    is_new_program = before is None or dump_json(_columns(before.program)) != dump_json(_columns(draft.program))
    settings = {name: getattr(draft, name) for name in ("name", "description", "daily_budget", "sample_filter")}
    settings["cases"] = [case.to_json() for case in draft.cases]
    if not is_new_program and all(getattr(stored, name) == value for name, value in settings.items()):
        return stored
    if revision not in (None, stored.revision):
        raise EditConflictError(stored)
    if is_new_program:
        for name in outdated_modules(draft.program):
            raise ModuleChangedError(name)
        number = before.number + 1 if before else 1
        stored.version = stored.versions.create(number=number, note=note, author=author, **_columns(draft.program))
    vars(stored).update(settings, revision=stored.revision + 1, updated_at=timezone.now())
    _store(stored)
    verb = "Changed" if before else "Created"
    audit.record(stored.project_id, f"{verb} the evaluator “{stored}”, version {stored.current.number}")
    return stored


def _columns(program: Scorer) -> dict[str, object]:
    return {
        "language": program.language.value,
        "source": program.source,
        "timeout_seconds": program.timeout,
        "parameters": program.parameters,
        "modules": dict(program.modules),
    }


def clone_evaluator(evaluator: Evaluator, author: User) -> Evaluator:
    """Make an inactive copy under the first free name of "Copy of …", "Copy 2 of …" and so on."""
    taken = set(evaluator.project.evaluators.existing().values_list("name", flat=True))
    names = (f"Copy{f' {n}' * (n > 1)} of {evaluator}"[:MAX_NAME_LENGTH].rstrip() for n in itertools.count(1))
    draft = replace(Draft.of(evaluator), name=next(name for name in names if name not in taken), active=False)
    draft = replace(draft, program=pinned(draft.program)).renamed_from(evaluator.name)
    check_budget(draft.program, draft.daily_budget)
    return create_evaluator(evaluator.project_id, draft, author=author, note=f"Cloned from {evaluator.current}")


@transaction.atomic
def set_active(evaluators: QuerySet[Evaluator], active: bool) -> int:
    """A blocked one is left as it is, until `unblock` has tested its model."""
    states = [Evaluator.State.INACTIVE, Evaluator.State.ACTIVE]
    changing = evaluators.filter(state=states[not active])
    for evaluator in changing:
        audit.record(evaluator.project_id, f"{'Activated' if active else 'Deactivated'} the evaluator “{evaluator}”")
    return changing.update(state=states[active], state_changed_at=timezone.now())


def block_evaluator(evaluator: Evaluator, reason: str, *, code: str = "", missed_since: datetime | None = None) -> None:
    """Stop an evaluator whose every run would fail."""
    now = timezone.now()
    stored = Evaluator.objects.filter(pk=evaluator.pk)
    stored.filter(state=Evaluator.State.ACTIVE, missed_since=None).update(missed_since=min(missed_since or now, now))
    for state in (Evaluator.State.ACTIVE, Evaluator.State.INACTIVE):
        if stored.filter(state=state).update(
            state=Evaluator.State.BLOCKED,
            state_changed_at=now,
            blocked_code=code,
            blocked_reason=reason,
            was_active=state == Evaluator.State.ACTIVE,
        ):
            audit.record(evaluator.project_id, f"Blocked the evaluator “{evaluator}”")


def unblock(evaluator: Evaluator, *, active: bool) -> None:
    """Lift the block if the model answers a test call. Raises CallError if it does not."""
    if choice := evaluator.current.program.model_choice:
        model = find_model(evaluator.project_id, *choice)
        require_price(evaluator, model)
        probe(model)
    Evaluator.objects.filter(pk=evaluator.pk, state=Evaluator.State.BLOCKED).update(
        state=Evaluator.State.ACTIVE if active else Evaluator.State.INACTIVE,
        state_changed_at=timezone.now(),
        was_active=False,
        blocked_code="",
        blocked_reason="",
    )
    audit.record(evaluator.project_id, f"Unblocked the evaluator “{evaluator}”")


@transaction.atomic
def delete_evaluator(evaluator: Evaluator) -> None:
    """Take it out of use. Its versions stay, so that each of its scores still shows the code that made it."""
    evaluator_deleting.send(Evaluator, evaluator=evaluator)
    Evaluator.objects.filter(pk=evaluator.pk).update(deleted_at=timezone.now(), revision=F("revision") + 1)
    audit.record(evaluator.project_id, f"Deleted the evaluator “{evaluator}”")
