import click

from . import measurements as each
from .experiments import experiments
from .scale import scale

_USUAL = (
    each.throughput,
    each.editor,
    each.live,
    each.isolation,
    each.judges,
    experiments,
    each.many_rules,
    each.footprint,
)
_ALL = {function.__name__: function for function in (*_USUAL, scale)}


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(_ALL)))
def main(names: tuple[str, ...]) -> None:
    """Run the named measurements, or the usual ones, and print a table.

    EVALHUB_TEST_DATABASE=postgresql changes the database.
    """
    click.echo("| Measure | Result |\n|---|---|")
    for measure in [_ALL[name] for name in names] or _USUAL:
        for figure in measure():
            click.echo(f"| {figure.name} | {figure.value:,.{0 if figure.value >= 100 else 1}f} {figure.unit} |")


main()
