"""The present text of a project's shared modules, and how a program comes to hold it."""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import TypeVar

from evalhub.db.locks import write_transaction

from ..kinds import Code, Scorer
from ..models import Module
from ..sandbox import Failure
from ..sandbox.modules import imported_modules, missing_module, pin

Program = TypeVar("Program", bound=Scorer)


def library_lock(project_id: int) -> AbstractContextManager[None]:
    """The transaction of every save of an evaluator or a module. Enter it before locking a row."""
    return write_transaction(project_id, "modules")


def module_texts(project_id: int, language: str, stand_ins: Iterable[Module] = ()) -> dict[str, str]:
    """Return each module's text by its name. `stand_ins` are unsaved modules that take the place of stored ones."""
    stored = Module.objects.filter(project_id=project_id, language=language).values_list("name", "source")
    return dict(stored) | {module.name: module.source for module in stand_ins if module.language == language}


def pinned(program: Program, stand_ins: Iterable[Module] = ()) -> Program:
    """Return the program with the present text of the modules that it imports, directly or not."""
    if not isinstance(program, Code) or not (program.modules or imported_modules(program.language, program.source)):
        return program
    available = module_texts(program.owner, program.language, stand_ins)
    return replace(program, modules=pin(program.language, program.source, available))


def load_failure(program: Scorer) -> Failure | None:
    """Load the program. If a module is missing, the failure lists all that the project has."""
    return with_module_list(program, program.check())


def with_module_list(program: Scorer, failure: Failure | None) -> Failure | None:
    """The sandbox knows only the modules that the program holds, so it cannot say which others there are."""
    if not failure or not isinstance(program, Code):
        return failure
    available = module_texts(program.owner, program.language) | dict(program.modules)
    return missing_module(program.language, program.source, available) or failure


def outdated_modules(program: Scorer) -> list[str]:
    """Return the names of the modules whose text is no longer the one that the program holds."""
    present = module_texts(program.owner, program.language) if program.modules else {}
    return [name for name, text in program.modules if present.get(name) != text]
