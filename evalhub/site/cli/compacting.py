"""`evalhub compact`."""

import click
from django.db import DatabaseError
from django.template.defaultfilters import filesizeformat

from evalhub.db import space


def compact() -> None:
    try:
        before = space.measure()
        space.compact()
    except DatabaseError as error:
        advice = "Nothing is lost. It needs free room for up to twice the data that is kept."
        raise click.ClickException(f"Compacting failed: {error}. {advice}") from None
    if before and (after := space.measure()):
        click.echo(f"The database went from {filesizeformat(before.total)} to {filesizeformat(after.total)}.")
    else:
        click.echo("Rewrote every table.")
