"""The `evalhub` command. Each subcommand imports what it needs, since the client commands run without Django."""

import os
from pathlib import Path

import click

from .datasets import dataset
from .importing import import_
from .release_check import gate

_FOLDER = click.Path(file_okay=False, path_type=Path)
_EXISTING_FOLDER = click.Path(file_okay=False, exists=True, path_type=Path)


def _set_up() -> None:
    from .startup import set_up

    set_up()


@click.group()
@click.version_option(package_name="django-evalhub")
def main() -> None:
    """Evaluate LLM applications with small, sandboxed checks."""


@main.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--port", default=8000, show_default=True, type=click.IntRange(0, 65535))
@click.option("--no-worker", is_flag=True, help="Leave the scoring to separate `evalhub worker` processes.")
@click.option("--demo", is_flag=True, help="Add the Demo project, once.")
def serve(host: str, port: int, no_worker: bool, demo: bool) -> None:
    """Run the web server and a worker."""
    from .serve import serve

    serve(host, port, with_worker=not no_worker, with_demo=demo)


@main.command()
@click.option(
    "--only", multiple=True, type=click.Choice(["live", "batch", "network"]), help="Do just this kind of work."
)
@click.option("--with-parent", is_flag=True, hidden=True, help="Stop when standard input closes.")
def worker(only: tuple[str, ...], with_parent: bool) -> None:
    """Run a worker, which scores."""
    _set_up()
    from evalhub.work.wakeups import Kind

    from .worker import work

    work([kind for kind in Kind if kind in only or not only], with_parent=with_parent)


@main.command()
def doctor() -> None:
    """Try the database, the broker, the workers and each sandbox."""
    _set_up()
    from .doctor import doctor

    raise SystemExit(0 if doctor() else 1)


@main.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
def backup(file: Path) -> None:
    """Write the data folder's database, media and secret key into FILE. The server may be running."""
    _set_up()
    from .backups import backup

    backup(file)


@main.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
def restore(file: Path) -> None:
    """Fill an empty data folder, or an empty PostgreSQL database, from a backup."""
    _set_up()
    from .backups import restore

    restore(file)


@main.command()
def compact() -> None:
    """Rewrite the database without its gaps, to give the room of deleted data back. Writers wait meanwhile."""
    _set_up()
    from .compacting import compact

    compact()


@main.command()
@click.argument("username")
def reset_password(username: str) -> None:
    """Give a user a new, random password, and end a lock-out."""
    _set_up()
    from .first_start import reset_password

    click.echo(f"The new password of {username} is {reset_password(username)}")


@main.command(context_settings={"ignore_unknown_options": True, "help_option_names": []})
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def manage(arguments: tuple[str, ...]) -> None:
    """Run a Django command, such as `check --deploy`."""
    from django.core.management import execute_from_command_line

    os.environ["DJANGO_SETTINGS_MODULE"] = "evalhub.settings"
    execute_from_command_line(["evalhub manage", *arguments])


@main.command()
@click.argument("folder", type=_FOLDER)
@click.option("--force", is_flag=True, help="Overwrite edits that have not been pushed.")
def pull(folder: Path, force: bool) -> None:
    """Write the project's modules, evaluators and rules into FOLDER."""
    from .sync import pull

    pull(folder, force=force)


@main.command()
@click.argument("folder", type=_EXISTING_FOLDER)
@click.option("--dry-run", is_flag=True, help="Show what would change or be refused, and change nothing.")
@click.option("--prune", is_flag=True, help="Delete what was removed from FOLDER.")
@click.option("--force", is_flag=True, help="Overwrite edits made on the server since the pull.")
@click.option("--allow-failing-cases", is_flag=True, help="Save evaluators whose test cases fail.")
@click.option("--allow-lost-overrides", is_flag=True, help="Remove parameters that datasets or other rules set.")
@click.option("--note", "-m", default="", help="The note for new versions.")
def push(
    folder: Path,
    dry_run: bool,
    prune: bool,
    force: bool,
    allow_failing_cases: bool,
    allow_lost_overrides: bool,
    note: str,
) -> None:
    """Make the project's modules, evaluators and rules those of FOLDER."""
    from .pushing import Options
    from .sync import push

    push(folder, Options(allow_failing_cases, allow_lost_overrides, note), dry_run=dry_run, prune=prune, force=force)


@main.command()
@click.argument("folder", type=_EXISTING_FOLDER)
def check(folder: Path) -> None:
    """Run the test cases of the evaluators in FOLDER, with no server."""
    from .check import check

    check(folder)


@main.command()
def mcp() -> None:
    """Give a coding agent the project's scores, traces and evaluators, by MCP on standard input and output."""
    from ..mcp.server import make_server
    from .client import Client

    make_server(Client()).run()


main.add_command(dataset)
main.add_command(gate)
main.add_command(import_)
