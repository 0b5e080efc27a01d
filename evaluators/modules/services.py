"""Saving and deleting shared modules. A save is first checked, which runs code, and then stored."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.db import transaction
from django.utils import timezone

from evalhub.projects import audit

from ..drafts import Draft
from ..models import Evaluator, Module
from ..sandbox import Language
from ..sandbox.modules import check_module, imported_modules
from ..services import FailingCasesError, SourceError, check_draft, refuse_failure, update_evaluator
from .library import library_lock, module_texts, pinned


class ModuleConflictError(ValidationError):
    """The request is well formed, and what is stored stands against it."""


class Dependents(NamedTuple):
    # Those whose current version has pinned the module, whether they import it directly or not.
    evaluators: list[Evaluator]
    # Those that import it, directly or not.
    modules: list[Module]

    def __bool__(self) -> bool:
        return bool(self.evaluators or self.modules)

    def __str__(self) -> str:
        named = [*(f"the evaluator “{one}”" for one in self.evaluators), *(f"the module {one}" for one in self.modules)]
        return ", ".join(named)


class Usage:
    """What uses which of a project's modules. It reads the database once, for any number of modules."""

    def __init__(self, project_id: int) -> None:
        evaluators = Evaluator.objects.existing().filter(project_id=project_id).order_by("name")
        self._evaluators = [one for one in evaluators if one.current.modules]
        self._imports = {
            module: imported_modules(Language(module.language), module.source, is_module=True)
            for module in Module.objects.filter(project_id=project_id).order_by("name")
        }

    def of(self, module: Module) -> Dependents:
        others = [one for one in self._imports if one.language == module.language and one.name != module.name]
        names = {module.name}
        while more := {one.name for one in others if self._imports[one] & names} - names:
            names |= more
        alike = (one for one in self._evaluators if one.current.language == module.language)
        return Dependents(
            [one for one in alike if module.name in one.current.modules], [one for one in others if one.name in names]
        )


def dependents_of(module: Module) -> Dependents:
    return Usage(module.project_id).of(module)


@dataclass
class Move:
    """What a module's new text does to an evaluator that uses it."""

    evaluator: Evaluator
    draft: Draft
    problem: SourceError | FailingCasesError | None = None


@dataclass
class Plan:
    """A module that loads, with what saving it would do to its dependents."""

    module: Module
    # The text of the modules in its language, as the checks saw them.
    library: dict[str, str]
    is_change: bool
    moves: list[Move] = field(default_factory=list)
    # The modules that import it and would no longer load.
    broken: list[tuple[Module, SourceError]] = field(default_factory=list)

    @property
    def problems(self) -> list[tuple[Evaluator | Module, Exception]]:
        return [*((move.evaluator, move.problem) for move in self.moves if move.problem), *self.broken]

    @property
    def new_versions(self) -> list[Move]:
        """One that was left behind with this very text needs none."""
        return [one for one in self.moves if not one.problem and one.draft.program != one.evaluator.current.program]

    @property
    def everything_loads(self) -> bool:
        return not any(isinstance(problem, SourceError) for _, problem in self.problems)


def plan_save(module: Module, stand_ins: Sequence[Module] = (), *, allow_failing_cases: bool = False) -> Plan:
    """Load the unsaved module, and run its dependents' cases with it. Raises SourceError and ValidationError.

    This runs code, so keep it out of transactions.
    """
    _check_name(module)
    language, unsaved = Language(module.language), [*stand_ins, module]
    stored = module_texts(module.project_id, language, stand_ins)
    plan = Plan(module, stored | {module.name: module.source}, stored.get(module.name) != module.source)
    refuse_failure(check_module(language, module.name, plan.library))
    dependents = dependents_of(module)
    for other in dependents.modules:
        try:
            refuse_failure(check_module(language, other.name, plan.library))
        except SourceError as error:
            plan.broken.append((other, error))
    for evaluator in dependents.evaluators:
        before = Draft.of(evaluator)
        move = Move(evaluator, replace(before, program=pinned(before.program, unsaved)))
        try:
            check_draft(move.draft, before, allow_failing_cases=allow_failing_cases)
        except (SourceError, FailingCasesError) as error:
            move.problem = error
        plan.moves.append(move)
    return plan


def save_module(plan: Plan, *, force: bool = False, author: User | None = None) -> list[Evaluator]:
    """Store the module with its dependents' new versions, and return the evaluators that got one.

    With `force`, a dependent that has a problem keeps the text that it has pinned. Raises ModuleConflictError.
    """
    module = plan.module
    if plan.is_change and plan.problems and not force:
        raise ModuleConflictError(" ".join(f"It breaks “{one}”. {why}" for one, why in plan.problems), code="breaks")
    with library_lock(module.project_id):
        checked = [(move.evaluator.pk, move.evaluator.revision) for move in plan.moves]
        present = [(one.pk, one.revision) for one in dependents_of(module).evaluators]
        if present != checked or module_texts(module.project_id, module.language, [module]) != plan.library:
            raise ModuleConflictError(
                "An evaluator or another module was saved at the same moment, so nothing was saved. Save again."
            )
        _store(module, author)
        note = f"The module {module} changed"
        return [update_evaluator(move.evaluator, move.draft, author=author, note=note) for move in plan.new_versions]


def _check_name(module: Module) -> Module | None:
    """Return the stored row that the module replaces. Raises ModuleConflictError."""
    alike = Module.objects.filter(project_id=module.project_id, language=module.language)
    namesake = alike.filter(name__iexact=module.name).first()
    stored = alike.filter(pk=module.pk).first() if module.pk else None
    if namesake and namesake != stored and (stored or namesake.name != module.name):
        raise ModuleConflictError(f"There is a module {namesake}. Two names must differ in more than letter case.")
    if stored and stored.name != module.name:
        refuse_if_used(stored, "renamed")
    return stored or namesake


def _store(module: Module, author: User | None = None) -> None:
    stored = _check_name(module)
    if stored and (stored.name, stored.source) == (module.name, module.source):
        module.pk, module.author, module.updated_at = stored.pk, stored.author, stored.updated_at
        return
    module.pk, module.author, module.updated_at = stored.pk if stored else None, author, timezone.now()
    module.save()
    if stored and stored.source != module.source:
        module.earlier_texts.create(source=stored.source, author_id=stored.author_id, updated_at=stored.updated_at)
    audit.record(module.project_id, f"{'Changed' if stored else 'Created'} the module {module}")


def refuse_if_used(module: Module, participle: str) -> None:
    if dependents := dependents_of(module):
        raise ModuleConflictError(f"The module {module} cannot be {participle} while it is used by {dependents}.")


def delete_module(module: Module) -> None:
    """Earlier versions of evaluators keep the text that they pinned. Raises ModuleConflictError."""
    with library_lock(module.project_id):
        refuse_if_used(module, "deleted")
        module.delete()
        audit.record(module.project_id, f"Deleted the module {module}")


@contextmanager
def saving(project_id: int, *, dry_run: bool, stand_ins: Iterable[Module] = ()) -> Iterator[None]:
    """A transaction that a dry run takes back, so that it meets every refusal that the real save would."""
    with library_lock(project_id):
        for module in stand_ins:
            _store(module)
        yield
        if dry_run:
            transaction.set_rollback(True)
