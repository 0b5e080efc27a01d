"""The results of a run, or of several against a baseline."""

from collections import defaultdict
from collections.abc import Collection

from django.contrib import messages
from django.core.paginator import Paginator
from django.db.models import QuerySet
from django.http import Http404, HttpResponse, QueryDict
from django.shortcuts import redirect
from django.urls import reverse

from evalhub.projects.middleware import ProjectRequest
from evalhub.ui.pages import list_of, show

from ..comparison import Comparison
from ..limits import LOWER_IS_BETTER, Kind, Limit, lower_scores
from ..models import Experiment
from ..pairwise import outcomes
from ..results import COST, LATENCY, Results
from ..verdicts import decide
from .item_rows import item_rows
from .score_rows import breakdown, score_row

MAX_RUNS = 6
_PAIRWISE_VIEWS = {outcomes.WIN: "wins", outcomes.LOSS: "losses", outcomes.TIE: "ties", outcomes.ERROR: "errors"}


def redirect_to(experiments: QuerySet[Experiment]) -> HttpResponse:
    ids = list(experiments.order_by("created_at", "pk").values_list("public_id", flat=True)[:MAX_RUNS])
    query = [("candidate" if index else "baseline", public_id) for index, public_id in enumerate(ids)]
    return redirect(reverse("admin:experiment_results", query=query))


def old_address(request: ProjectRequest, dataset: str, public_id: str) -> HttpResponse:
    return redirect_to(request.project.experiments.filter(public_id=public_id))


def named_runs(request: ProjectRequest) -> list[Experiment]:
    """The runs in the address, the baseline first."""
    ids = list(dict.fromkeys(filter(None, [request.GET.get("baseline"), *request.GET.getlist("candidate")])))[:MAX_RUNS]
    named = request.project.experiments.filter(public_id__in=ids).select_related("dataset")
    found = {run.public_id: run for run in named}
    if not ids or len(found) < len(ids):
        raise Http404("This project has no such experiment. If it was only just sent, it may still be on its way.")
    return [found[public_id] for public_id in ids]


def _after_choice(request: ProjectRequest) -> QueryDict:
    """The address that the page's controls lead to. They say in `was` which run was the baseline."""
    query = request.GET.copy()
    was, added, baseline = query.pop("was")[-1], query.pop("with", [""])[-1], query.get("baseline", "")
    ids = [baseline, *(was if one == baseline else one for one in query.getlist("candidate")), added]
    ids = list(dict.fromkeys(filter(None, ids)))
    if added and len(ids) == 2:
        by_age = request.project.experiments.filter(public_id__in=ids).order_by("created_at", "pk")
        ids = list(by_age.values_list("public_id", flat=True))
    query.setlist("baseline", ids[:1])
    query.setlist("candidate", ids[1:])
    kind, name, value = (query.pop(key, [""])[-1] for key in ("limit", "limit_score", "limit_value"))
    if value and kind in list(Kind):
        query.appendlist(kind, f"{name}={value}")
    for key in [key for key, values in query.lists() if not any(values)]:
        del query[key]
    return query


def _limits(request: ProjectRequest) -> list[Limit]:
    """Raises ValueError."""
    return [Limit.parse(kind, text) for kind in Kind for text in dict.fromkeys(request.GET.getlist(kind))]


def results(request: ProjectRequest) -> HttpResponse:
    if "was" in request.GET:
        return redirect(f"{request.path}?{_after_choice(request).urlencode()}")
    experiments = named_runs(request)
    ids, first = [run.public_id for run in experiments], experiments[0]
    try:
        limits = _limits(request)
    except ValueError as error:
        messages.error(request, f"A limit could not be read, so none is applied. {error}")
        return redirect(reverse("admin:experiment_results", query={"baseline": ids[0], "candidate": ids[1:]}))
    stated_lower = request.GET.getlist(LOWER_IS_BETTER)
    runs = [Results(experiment, lower_scores(limits, stated_lower)) for experiment in experiments]
    comparisons = [Comparison(runs[0], run) for run in runs[1:]]
    runs = [comparisons[0].baseline, *(one.candidate for one in comparisons)] if comparisons else runs
    verdicts = [decide(one, limits) for one in comparisons] or [decide(runs[0], limits)]
    names = sorted({name for run in runs for name in run.scores})
    views = _views(runs, comparisons, request.GET.get("score", ""), limits)
    view = wanted if (wanted := request.GET.get("show", "")) in views else "all"
    per_page = 10 if any(run.is_repeated for run in runs) else 25
    page = Paginator([key for key in views["all"] if key in views[view]], per_page).get_page(request.GET.get("page"))
    again = [("evaluator", pk) for pk in sorted({pk for one in verdicts for pk in one.evaluators_to_run_again})]
    to_evaluate = [("experiment", run.pk) for run in experiments]
    siblings = request.project.experiments.filter(dataset=first.dataset, deleted_dataset=first.deleted_dataset)
    trail = [(first.dataset, reverse("admin:dataset_runs", args=[first.dataset.pk]))] if first.dataset else []
    judged = [one.name for comparison in comparisons for one, _ in comparison.pairwise]
    return show(
        request,
        "experiments/results.html",
        "Comparison" if comparisons else first,
        [list_of(Experiment), *trail],
        runs=runs,
        baseline=runs[0],
        comparisons=comparisons,
        verdicts=verdicts,
        limits=limits,
        stated_lower=stated_lower,
        limit_kinds=list(Kind) if comparisons else [Kind.MIN, Kind.MAX],
        limit_names=dict.fromkeys([*names, *runs[-1].run_numbers, *judged, LATENCY, COST]),
        names=names,
        score_rows=[score_row(name, runs, comparisons) for name in names],
        views=[(name, len(keys)) for name, keys in views.items() if keys or name == view],
        view=view,
        page=page,
        rows=item_rows(list(page), runs, comparisons, with_diff="plain" not in request.GET),
        others=siblings.order_by("-created_at")[:200],
        ids=ids,
        is_running=not all(one.is_final for one in verdicts),
        evaluate_url=reverse("admin:scoring_batch_add", query=to_evaluate),
        rescore_url=again and reverse("admin:scoring_batch_add", query=to_evaluate + again),
        **breakdown(runs, comparisons, names, request.GET.get("by", "")),
    )


def _views(
    runs: list[Results], comparisons: list[Comparison], score: str, limits: list[Limit]
) -> dict[str, Collection[str]]:
    """The keys of the items that each filter leaves. With `score`, those that go by scores go by that one."""
    differences = [one for comparison in comparisons for name, one in comparison.scores.items() if score in ("", name)]
    found = defaultdict(set)
    for run in runs:
        odd = ((key, one) for key, own in run.items.items() for one in own if one.is_failed or one.unfinished)
        for key, result in odd:
            found["errors" if any(one.problem for one in result.unfinished) else result.state].add(key)
    for comparison in comparisons:
        found["changed"].update(*(keys for name, keys in comparison.relabelled.items() if score in ("", name)))
    for run in runs[1:] or runs:
        found["skipped"] |= {one.key for own in run.skips.values() for one in own}
        found["flaky"] |= run.scores[score].flaky if score in run.scores else set() if score else run.flaky
        found["failing"].update(*(_failing(run, name, limits) for name in run.scores if score in ("", name)))
    for outcome in (one for comparison in comparisons for one, _ in comparison.pairwise):
        for key, state in outcome.states.items():
            found[_PAIRWISE_VIEWS.get(state, "")].add(key)
    return {
        "all": dict.fromkeys(key for run in runs for key in run.items),
        "regressed": {key for one in differences for key in one.regressed},
        "improved": {key for one in differences for key in one.improved},
        **{name: found[name] for name in ("changed", "failing", "flaky", "failed", "errors", "skipped")},
        **{name: found[name] for name in ("wins", "losses", "ties")},
        "missing": {key for one in comparisons for key in one.only_in_baseline | one.only_in_candidate},
        "edited": {key for one in comparisons for key in one.edited},
    }


def _failing(run: Results, name: str, limits: list[Limit]) -> set[str]:
    """A number on a scale fails only where a limit says what it must be."""
    measure = run.scores[name]
    if measure.is_binary:
        return measure.failing(lower_is_better=measure.name in run.lower_is_better)
    bounds = [limit for limit in limits if limit.name == name and limit.is_absolute]
    return {key for key, mean in measure.means.items() if any(limit.is_broken_by(mean) for limit in bounds)}
