"""`evalhub dataset`. Like the other client commands, it runs without Django."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click


@click.group()
def dataset() -> None:
    """Work with datasets."""


@dataset.command("import")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--name", "datasetName", required=True, help="The dataset, which is made if it is new.")
@click.option("--input", multiple=True, metavar="COLUMN", help="Guessed from the header if left out.")
@click.option("--expected-output", "expectedOutput", multiple=True, metavar="COLUMN")
@click.option("--metadata", multiple=True, metavar="COLUMN", help="All other columns if left out.")
@click.option("--id", metavar="COLUMN", help="Without an id column, a row is matched to an item by its input.")
@click.option("--leave-out", "leaveOut", multiple=True, metavar="COLUMN")
@click.option("--sheet", metavar="NAME", help="The sheet of a workbook.")
@click.option("--header-row", "headerRow", type=click.IntRange(1), metavar="NUMBER")
@click.option("--encoding", metavar="NAME", help="Such as utf-8, cp932, gbk or windows-1250.")
@click.option("--archive-missing", "archiveMissing", is_flag=True, help="Archive the items that the file lacks.")
@click.option("--dry-run", "dryRun", is_flag=True, help="Show what would change, and change nothing.")
@click.option("--plan", metavar="PLAN", help="Import only if that does what the dry run with this plan showed.")
def import_dataset(file: Path, **fields: str | int | tuple[str, ...] | None) -> None:
    """Import a CSV, TSV, XLSX, JSON or JSONL file, all or nothing."""
    from evalhub.datasets.files.limits import MAX_FILE_BYTES, TOO_LARGE

    from .client import Client

    if file.stat().st_size > MAX_FILE_BYTES:
        raise click.ClickException(TOO_LARGE)
    given = {name: value for name, value in fields.items() if value} | {"details": True}
    with file.open("rb") as content:
        report = Client().call("POST", "/api/v1/dataset-imports", data=given, files={"file": content}, timeout=1800)
    for line in _details(report):
        click.echo(line)
    click.echo(
        f"{'Would import' if fields['dryRun'] else 'Imported'} into “{fields['datasetName']}”: {report['summary']}."
    )
    if fields["dryRun"]:
        click.echo(f"To do exactly this, run it with --plan {report['plan']} in place of --dry-run.")


def _details(report: dict[str, Any]) -> Iterator[str]:
    choices = {"Sheet": report["sheet"], "Header row": report["headerRow"], "Encoding": report["encoding"]}
    yield from (f"{label}: {value}" for label, value in choices.items() if value)
    yield "Columns: " + ", ".join(f"{column['name']} ({column['role'] or 'left out'})" for column in report["columns"])
    yield from report["notes"]
    for example in report["examples"]:
        if example["outcome"] != "new":
            place = f"Row {example['row']}" if example["row"] else f"Item {example['id']}"
            yield f"{place}, {example['outcome']}: {example['input']!r}"
        for one in example["differences"]:
            yield f"  {one['field']}: {one['before']!r} → {one['after']!r}"
