from pathlib import Path

import click

from evaluators.contract.cases import run_cases
from evaluators.files.folder import check_names, read_definition, source_files
from evaluators.files.formats import FolderError

from .synced_resources import Rules


def check(folder: Path) -> None:
    try:
        files = source_files(folder)
        definitions = {path: read_definition(path, keep_lines=True) for path in files.values()}
        check_names({path.stem: definition.name for path, definition in definitions.items()})
        Rules.read_folder(folder)
    except FolderError as error:
        raise click.ClickException(str(error)) from None
    if not definitions:
        raise click.ClickException(f"{folder} has no evaluators. `evalhub pull {folder}` fetches them.")
    passed = failed = 0
    for path, definition in definitions.items():
        if definition.program.is_paid:
            click.echo(f"ok   {path.name} (a valid judge; its test cases need a model, and run on a push)")
            continue
        if failure := definition.program.check():
            complaints = [f"{failure.code}: {failure.message}" + (f" (line {failure.line})" if failure.line else "")]
        else:
            outcomes = run_cases(definition.program.evaluate, definition.name, definition.cases)
            complaints = [f"“{case.title}”: {complaint}" for case, complaint in outcomes if complaint]
            passed += len(outcomes) - len(complaints)
        failed += len(complaints)
        verdict = click.style("FAIL", fg="red") if complaints else click.style("ok  ", fg="green")
        click.echo(
            f"{verdict} {path.name}" + ("" if definition.cases or complaints else " (loads; it has no test cases)")
        )
        for complaint in complaints:
            click.echo(f"     {complaint}")
    click.echo(f"{passed} passed, {failed} failed.")
    if failed:
        raise SystemExit(1)
