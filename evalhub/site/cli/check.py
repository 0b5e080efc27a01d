"""`evalhub check`, which tries a folder with no server."""

from dataclasses import replace
from pathlib import Path

import click

from evaluators.drafts import Draft
from evaluators.files.assignments import check_assignments
from evaluators.files.folder import check_names, read_definition, source_files
from evaluators.files.formats import FolderError
from evaluators.files.modules import MODULES_FOLDER, Library, read_modules
from evaluators.kinds import Code, Scorer
from evaluators.sandbox import Failure
from evaluators.sandbox.modules import check_module, missing_module, pin

from .synced_resources import Rules


def check(folder: Path) -> None:
    try:
        library = read_modules(folder, keep_lines=True)
        paths = source_files(folder).values()
        definitions = {path: _pinned(read_definition(path, keep_lines=True), library) for path in paths}
        check_names({path.stem: definition.name for path, definition in definitions.items()})
        for key, rule in Rules.read_folder(folder).items():
            check_assignments(key, rule, {path.stem: definition.program for path, definition in definitions.items()})
    except FolderError as error:
        raise click.ClickException(str(error)) from None
    if not definitions and not any(library.values()):
        raise click.ClickException(f"{folder} has no evaluators. `evalhub pull {folder}` fetches them.")
    passed = failed = 0
    for language, texts in library.items():
        for name in texts:
            failure = check_module(language, name, texts)
            failed += _report(f"{MODULES_FOLDER}/{name}{language.suffix}", [_describe(failure)] if failure else [])
    for path, definition in definitions.items():
        if failure := _failure(definition.program, library):
            failed += _report(path.name, [_describe(failure)])
        elif definition.program.is_paid:
            _report(path.name, [], " (a valid judge; its test cases need a model, and run on a push)")
        else:
            complaints = [f"“{case.title}”: {complaint}" for case, complaint in definition.run_cases() if complaint]
            passed += len(definition.cases) - len(complaints)
            failed += _report(path.name, complaints, "" if definition.cases else " (loads; it has no test cases)")
    click.echo(f"{passed} passed, {failed} failed.")
    if failed:
        raise SystemExit(1)


def _pinned(definition: Draft, library: Library) -> Draft:
    if not isinstance(code := definition.program, Code):
        return definition
    return replace(definition, program=replace(code, modules=pin(code.language, code.source, library[code.language])))


def _failure(program: Scorer, library: Library) -> Failure | None:
    # The program knows only the modules that it has pinned, and the error should list all of the folder's.
    missing = isinstance(program, Code) and missing_module(program.language, program.source, library[program.language])
    return missing or program.check()


def _describe(failure: Failure) -> str:
    return f"{failure.code}: {failure.message}" + (f" (line {failure.line})" if failure.line else "")


def _report(file_name: str, complaints: list[str], remark: str = "") -> int:
    """Return the number of complaints."""
    verdict = click.style("FAIL", fg="red") if complaints else click.style("ok  ", fg="green")
    click.echo(f"{verdict} {file_name}{remark}")
    for complaint in complaints:
        click.echo(f"     {complaint}")
    return len(complaints)
