import click

from tests.support import postgres

from . import measurements as each
from .analytics import analytics
from .causes import causes
from .checks import checks
from .cliffs import cliffs
from .datasets import dataset_imports
from .experiments import experiments
from .heavy import heavy
from .importing import moving_in
from .ingestion import ingestion_memory, small_requests
from .langfuse_api import langfuse_endpoints
from .langsmith import langsmith
from .large.projects import million, ten_million
from .masking import masking
from .mcp_tools import mcp_tools
from .media import media
from .operations import operations
from .phoenix import phoenix
from .pieces import events_and_logs
from .reading import reading
from .scale import scale
from .search import search
from .software import software
from .templates import templates
from .true_rate import true_rate
from .verdicts import verdicts

_USUAL = (
    each.throughput,
    small_requests,
    cliffs,
    software,
    checks,
    each.editor,
    each.live,
    each.isolation,
    each.judges,
    experiments,
    each.many_rules,
    each.footprint,
)
_ON_REQUEST = (
    each.workers,
    templates,
    ingestion_memory,
    scale,
    analytics,
    causes,
    true_rate,
    verdicts,
    dataset_imports,
    reading,
    langfuse_endpoints,
    events_and_logs,
    langsmith,
    media,
    masking,
    operations,
    mcp_tools,
    moving_in,
    heavy,
    search,
    million,
    ten_million,
)
_ALL = {function.__name__: function for function in (*_USUAL, *_ON_REQUEST)}


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(_ALL)))
@click.option("--phoenix", "with_phoenix", is_flag=True, help="Then measure Arize Phoenix on the same work.")
def main(names: tuple[str, ...], with_phoenix: bool) -> None:
    """Run the named measurements, or the usual ones, and print a table.

    EVALHUB_TEST_DATABASE=postgresql changes the database.
    """
    if postgres.WANTED:
        postgres.shared_address(durable=True)
    click.echo("| Measure | Result |\n|---|---|")
    chosen = [_ALL[name] for name in names] or _USUAL
    for measure in (*chosen, phoenix) if with_phoenix else chosen:
        for figure in measure():
            click.echo(f"| {figure.name} | {figure.value:,.{0 if figure.value >= 100 else 1}f} {figure.unit} |")


main()
