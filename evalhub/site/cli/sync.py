"""`evalhub pull` and `evalhub push`. Neither overwrites what changed on the other side since they last agreed."""

import difflib
from pathlib import Path

import click

from evaluators.files.formats import FolderError

from .client import Client
from .comparison import Comparison, Item
from .pushing import Options, Push
from .synced_resources import KINDS, Modules

_COLOURS = {"+": "green", "-": "red", "@": "cyan"}


def pull(folder: Path, *, force: bool) -> None:
    client = Client()
    folder.mkdir(parents=True, exist_ok=True)
    comparison = _compare(folder, client)
    if not force:
        _refuse_conflicts(comparison.items, "Commit the folder, pull with --force, and merge in Git.")
    # What is only in the folder, and always was, is not the server's to remove.
    taken = [i for i in comparison.items if i.changed_there or (force and i.differs and (i.remote or i.agreed))]
    for item in taken:
        click.echo(f"{'Removed' if not item.remote else 'Updated' if item.local else 'Added'} {item}.")
        item.local = item.remote
    for kind in KINDS:
        bodies = {item.key: item.local for item in comparison.items if item.kind is kind and item.local}
        kind.write_folder(folder, bodies, {item.key for item in taken if item.kind is kind})
    comparison.save()
    for item in comparison.items:
        if item.differs:
            click.echo(f"Kept your change to {item}, which is not pushed yet.")
    _report_outdated(comparison.items)
    click.echo(f"{folder} is up to date.")


def push(folder: Path, options: Options, *, dry_run: bool, prune: bool, force: bool) -> None:
    client = Client()
    comparison = _compare(folder, client)
    planned = []
    for item in comparison.items:
        if not item.differs or (not item.local and not item.agreed):
            continue
        if not item.local and not prune:
            click.echo(f"Kept {item}, which is no longer in the folder. --prune deletes it.")
        elif item.changed_here or force:
            planned.append(item)
            _show_diff(item)
        else:
            click.echo(f"Left {item} alone: it changed on the server, and not here. Pull to get that change.")
    if not force:
        _refuse_conflicts(planned, "Commit the folder, pull with --force, and merge in Git. Or push with --force.")
    sending = Push(client, comparison.items, planned, options)
    sending.rehearse()
    if not planned:
        _report_outdated(comparison.items)
        click.echo("Nothing to push.")
    elif dry_run:
        click.echo(f"A dry run: {len(planned)} would change, and nothing did.")
    if dry_run:
        return
    try:
        sending.apply()
    finally:
        comparison.save()


def _compare(folder: Path, client: Client) -> Comparison:
    try:
        return Comparison(folder, client)
    except FolderError as error:
        raise click.ClickException(str(error)) from None


def _refuse_conflicts(items: list[Item], advice: str) -> None:
    if conflicts := [str(item) for item in items if item.changed_here and item.changed_there]:
        raise click.ClickException(
            f"Nothing was changed, because of a conflict. Since the last pull, both the folder and the server have "
            f"changed {', '.join(conflicts)}. {advice}"
        )


def _report_outdated(items: list[Item]) -> None:
    for item in items:
        for user in item.row["dependents"]["evaluators"] if item.kind is Modules and item.row else ():
            if not user["upToDate"]:
                click.echo(f"On the server, “{user['name']}” still runs an earlier text of {item}.")


def _show_diff(item: Item) -> None:
    before, after = (item.kind.as_text(body).splitlines() if body else [] for body in (item.remote, item.local))
    for line in difflib.unified_diff(before, after, f"{item} on the server", f"{item} in the folder", lineterm=""):
        click.secho(line, fg=_COLOURS.get(line[0]))
