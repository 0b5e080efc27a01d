"""`evalhub import`. Django is loaded only once a subcommand runs."""

from collections.abc import Callable
from datetime import UTC, datetime

import click

Command = Callable[..., None]


def _moment(text: str) -> datetime:
    try:
        moment = datetime.fromisoformat(text.strip())
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise click.BadParameter("Give a date or a time, such as 2026-01-31 or 2026-01-31T12:00:00Z.") from None


def _shared_options(command: Command) -> Command:
    project = click.option("--project", help="The slug of the project to write into, if there are several.")
    since = click.option(
        "--since",
        metavar="TIME",
        default="1970-01-01",
        callback=lambda context, option, text: _moment(text),
        help="Read only the traces, scores and experiments from this time on. Without a zone it is in UTC.",
    )
    return project(since(command))


def _setting(name: str, *variables: str, required: bool = True, help: str) -> Callable[[Command], Command]:
    return click.option(name, envvar=variables, show_envvar=True, required=required, help=help)


@click.group("import")
def import_() -> None:
    """Copy a project's history into this server's data. The server may be running."""


@import_.command()
@_setting("--base-url", "LANGFUSE_BASE_URL", "LANGFUSE_HOST", help="Such as https://cloud.langfuse.com.")
@_setting("--public-key", "LANGFUSE_PUBLIC_KEY", help="The public key of the source's project.")
@_setting("--secret-key", "LANGFUSE_SECRET_KEY", help="Its secret key.")
@_shared_options
def langfuse(base_url: str, public_key: str, secret_key: str, project: str | None, since: datetime) -> None:
    """Copy a project of Langfuse, or of another evalhub. Run it again to resume, or to bring what has changed."""
    from .startup import set_up

    set_up()
    from ..importing.langfuse import Langfuse
    from ..importing.running import run

    run(Langfuse(base_url, public_key, secret_key), project, since)


@import_.command()
@_setting("--endpoint", "LANGSMITH_ENDPOINT", "LANGCHAIN_ENDPOINT", help="Such as https://api.smith.langchain.com.")
@_setting("--api-key", "LANGSMITH_API_KEY", "LANGCHAIN_API_KEY", help="A key of the source's workspace.")
@_setting("--workspace-id", "LANGSMITH_WORKSPACE_ID", required=False, help="For a key of several workspaces.")
@click.option("--source-project", "names", multiple=True, help="Of the tracing projects, copy only this. Repeatable.")
@_shared_options
def langsmith(
    endpoint: str, api_key: str, workspace_id: str | None, names: tuple[str, ...], project: str | None, since: datetime
) -> None:
    """Copy a workspace of LangSmith. Run it again to resume, or to bring what has changed."""
    from .startup import set_up

    set_up()
    from ..importing.langsmith import LangSmith
    from ..importing.running import run

    run(LangSmith(endpoint, api_key, workspace_id, names), project, since)
