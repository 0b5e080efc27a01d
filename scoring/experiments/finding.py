"""Finds the runs that a release check means by their names. Names are unique only within one dataset."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from .models import Experiment, ExperimentQuerySet

_NEWEST, _SUGGESTED = 30, 5


class Match(NamedTuple):
    candidate: Experiment
    baseline: Experiment | None


@dataclass
class Found:
    """Several matches are an ambiguity. Without any, `problem` says why."""

    matches: list[Match] = field(default_factory=list)
    problem: str = ""
    notes: list[str] = field(default_factory=list)


def find_runs(runs: ExperimentQuerySet, name: str, baseline_name: str | None) -> Found:
    """Runs on local data go before those of datasets. A run and its baseline always ran on the same."""

    @cache
    def items(run: Experiment) -> set[str]:
        return set(run.items.values_list("item_id", flat=True))

    def is_made_again(old: Experiment, new: Experiment) -> bool:
        """The SDKs give each run on local data an id of its own, so only its items show which suite it is."""
        return _place(old) == _place(new) and 2 * len(items(old) & items(new)) > len(items(old))

    newest = runs.order_by("-created_at", "-pk")
    local = newest.filter(dataset=None, dataset_version=0)

    def named(wanted: str) -> list[Experiment]:
        return [run for rows in (local, newest.exclude(pk__in=local)) for run in rows.filter(name=wanted)[:_NEWEST]]

    if not (all_named := named(name)):
        return _missing(name, newest)
    preferred = [run for run in all_named if run.is_local] or [run for run in all_named if run.dataset] or all_named
    suites: list[Experiment] = []
    for run in preferred:
        suites += [] if any(is_made_again(run, newer) for newer in suites) else [run]
    matches = [Match(run, None) for run in suites]
    if baseline_name is not None:
        if not (baselines := named(baseline_name)):
            return _missing(baseline_name, newest)
        matches = []
        for run in suites:
            if beside := [one for one in baselines if _place(one) == _place(run)]:
                alike = (one for one in beside if len(beside) > 1 and items(one) & items(run))
                matches.append(Match(run, next(alike, beside[0])))
        if not matches:
            ran = f"“{name}” ran on {_origins(suites)}, but “{baseline_name}” on {_origins(baselines)}."
            return Found(problem=f"{ran} Name the dataset that has both, or run the baseline on the same data.")
    places = {_place(one.candidate) for one in matches}
    others = _origins(run for run in all_named if _place(run) not in places)
    return Found(
        matches, notes=[f"A run “{name}” on {others} was left out. Name its dataset to judge it."] if others else []
    )


def _missing(name: str, newest: ExperimentQuerySet) -> Found:
    names = list(dict.fromkeys(newest.values_list("name", flat=True)[:_NEWEST]))[:_SUGGESTED]
    hint = f" The newest are: {', '.join(f'“{one}”' for one in names)}." if names else ""
    return Found(problem=f"There is no run “{name}”.{hint}")


def _place(run: Experiment) -> tuple[int | None, bool, str]:
    return run.dataset_id, run.is_local, run.deleted_dataset


def _origins(runs: Iterable[Experiment]) -> str:
    return " and ".join(dict.fromkeys(run.origin for run in runs))
