import click

from .measurements import ALL


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(ALL)))
def main(names: tuple[str, ...]) -> None:
    """Run the named measurements, or all, and print a table. EVALHUB_TEST_DATABASE=postgresql changes the database."""
    click.echo("| Measure | Result |\n|---|---|")
    for name in names or ALL:
        for figure in ALL[name]():
            click.echo(f"| {figure.name} | {figure.value:,.{0 if figure.value >= 100 else 1}f} {figure.unit} |")


main()
