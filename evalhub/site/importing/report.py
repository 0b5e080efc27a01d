"""What an import ends with: the counts on both sides, and what was left behind."""

from collections.abc import Iterator, Mapping, Sequence

import click
from django.db.models import Count, Min

from .copying import DELETED, Copier, Kind
from .datasets import Datasets, Items
from .evaluation import Evaluators, Modules, Rules
from .experiments import Experiments, Results
from .langsmith_records import Sessions
from .prompts import PromptIds, Prompts, count_versions
from .scores import Comments, Configs, Scores
from .traces import Files, Observations, Traces

_KINDS = (
    *(Sessions, Traces, Observations, Files, Scores, Configs, Comments, Datasets, Items, Experiments, Results),
    *(Prompts, PromptIds, Modules, Evaluators, Rules),
)
_ROWS_PER_STEP = 500
_MAX_REASONS = 50
_OF_PROMPTS = "They belong to the prompts that are named above."


def print_report(copier: Copier, totals: Mapping[str, int], notes: Sequence[str]) -> None:
    """The rows here are counted by looking each of them up."""
    left, totals = list(dict.fromkeys(notes)), {**totals, PromptIds.name: count_versions(copier)}
    click.echo(f"\n{'':<20}{'At the source':>14}{'Here':>12}{'Written now':>14}")
    for kind in _KINDS:
        seen = copier.copies(kind).count()
        here, deleted = _count_here(copier, kind)
        if (total := max(seen, totals.get(kind.name, 0))) or kind not in (Sessions, Traces, Files, Modules):
            written = f"{copier.written[kind.name]:,}"
            click.echo(f"{kind.name.capitalize():<20}{total:>14,}{here:>12,}{written:>14}".rstrip())
        if total > seen:
            why = _OF_PROMPTS if kind is PromptIds else "The source counts them, but did not list them."
            left.append(f"{kind.name.capitalize()} ({total - seen:,} of them): {why}")
        if deleted:
            left.append(f"{kind.name.capitalize()} ({deleted:,} of them): {DELETED}")
        left += _reasons(copier, kind)
    click.echo("\nLeft behind:" if left else "\nNothing was left behind.")
    for line in left:
        click.echo(f"- {''.join(one if one.isprintable() else ' ' for one in line)}")
    if copier.copies(Rules).exclude(local_id="").exists():
        click.echo("\nImported rules arrive switched off. Switch on those that should score new traces.")


def _count_here(copier: Copier, kind: type[Kind]) -> tuple[int, int]:
    """How many records have a row here, and how many that were stored whole have none any more."""
    copies, here, deleted, last = copier.copies(kind).order_by("key"), 0, 0, ""
    while rows := list(copies.filter(key__gt=last).values_list("key", "local_id", "digest")[:_ROWS_PER_STEP]):
        present = kind(copier).states({local_id for _, local_id, _ in rows if local_id})
        here += sum(local_id in present for _, local_id, _ in rows)
        deleted += sum(bool(digest) and local_id not in present for _, local_id, digest in rows)
        last = rows[-1][0]
    return here, deleted


def _reasons(copier: Copier, kind: type[Kind]) -> Iterator[str]:
    failed = copier.copies(kind).exclude(problem="")
    groups = failed.values_list("problem").annotate(count=Count("*"), example=Min("key")).order_by("-count", "example")
    shown = 0
    for problem, count, example in groups[:_MAX_REASONS]:
        example = f"id {example}" if example.isdigit() else example
        which = example if count == 1 else f"{count:,} of them, such as {example}"
        yield f"{kind.name.capitalize()} ({which}): {problem}"
        shown += count
    if others := failed.count() - shown:
        yield f"{kind.name.capitalize()} ({others:,} more): They have other reasons."
