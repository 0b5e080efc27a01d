"""`evalhub pull` and `evalhub push`. Neither overwrites what changed on the other side since they last agreed."""

import difflib
from pathlib import Path

import click

from evaluators.files.folder import check_names
from evaluators.files.formats import FolderError

from .client import Client
from .comparison import Comparison, Item, fingerprint
from .synced_resources import Evaluators, Rules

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
    for kind in (Evaluators, Rules):
        bodies = {item.key: item.local for item in comparison.items if item.kind is kind and item.local}
        kind.write_folder(folder, bodies, {item.key for item in taken if item.kind is kind})
    comparison.save()
    for item in comparison.items:
        if item.differs:
            click.echo(f"Kept your change to {item}, which is not pushed yet.")
    click.echo(f"{folder} is up to date.")


def push(folder: Path, *, dry_run: bool, prune: bool, force: bool, allow_failing_cases: bool, note: str) -> None:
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
    _refuse_namesakes(comparison.items, planned)
    if not planned:
        click.echo("Nothing to push.")
    elif dry_run:
        click.echo(f"A dry run: {len(planned)} would change, and nothing did.")
    if dry_run:
        return
    try:
        _free_names(client, [item for item in planned if item.kind is Evaluators])
        # Evaluators are made before the rules that name them, and deleted after those have let go of them.
        for item in sorted(planned, key=lambda item: (not item.local, (item.kind is Rules) == bool(item.local))):
            _send(client, item, comparison.items, {"note": note, "allowFailingCases": allow_failing_cases})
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


def _refuse_namesakes(items: list[Item], planned: list[Item]) -> None:
    afterwards = {item.key: item.local if item in planned else item.remote for item in items if item.kind is Evaluators}
    try:
        check_names({key: body["name"] for key, body in afterwards.items() if body})
    except FolderError as error:
        raise click.ClickException(f"Nothing was changed. {error}") from None


def _free_names(client: Client, planned: list[Item]) -> None:
    """An evaluator that is about to lose its name to another one first gets a passing name, as names are unique."""
    new_owners = {item.local["name"]: item for item in planned if item.local}
    for item in planned:
        if item.remote and new_owners.get(item.remote["name"], item) is not item:
            renaming = {"name": f"{item.remote['name'][:150]} (former, {item.id})"}
            row = client.call("PATCH", f"{item.kind.path}/{item.id}", json=renaming | {"revision": item.revision})
            item.remote, item.revision = item.remote | renaming, row["revision"]
            item.agreed = fingerprint(item.remote)


def _show_diff(item: Item) -> None:
    before, after = (item.kind.as_text(body).splitlines() if body else [] for body in (item.remote, item.local))
    for line in difflib.unified_diff(before, after, f"{item} on the server", f"{item} in the folder", lineterm=""):
        click.secho(line, fg=_COLOURS.get(line[0]))


def _send(client: Client, item: Item, items: list[Item], options: dict[str, object]) -> None:
    address = f"{item.kind.path}/{item.id}"
    try:
        if not item.local:
            client.call("DELETE", address)
            click.echo(f"Deleted {item}.")
        else:
            ids = {other.key: other.id for other in items if other.kind is Evaluators}
            body = item.kind.to_server(item.local, ids) | options | {"revision": item.revision}
            row = client.call(*(("PATCH", address) if item.remote else ("POST", item.kind.path)), json=body)
            version = f", now at version {row['version']}" if "version" in row else ""
            click.echo(f"{'Updated' if item.remote else 'Created'} {item}{version}.")
            item.id = row["id"]
    except click.ClickException as error:
        message = error.message.replace("send allowFailingCases: true", "add --allow-failing-cases")
        raise click.ClickException(f"Stopped at {item}. {message}") from None
    item.remote = item.local
