"""The calibration page, and the editor's tab that shows an evaluator's agreement with people."""

from collections import Counter
from typing import NamedTuple

from django.core.paginator import Paginator
from django.http import HttpResponse
from django.shortcuts import render
from django.urls import reverse
from django.utils.http import urlencode

from evalhub.projects.middleware import ProjectRequest
from evalhub.projects.models import Project, Role
from evalhub.traces.admin.selection import with_previews
from evalhub.traces.models import Observation
from evalhub.ui.display import plain
from evalhub.ui.pages import show
from evaluators.drafts import Draft
from evaluators.models import Evaluator
from scoring.review.admin.true_rate import card
from scoring.review.blindness import open_questions
from scoring.review.true_rate import TrueRate
from scoring.scores.models import full_name
from scoring.scores.selection import ScoreSelection
from scoring.scores.summaries import summarize_recent

from ...models import Score
from ..calibration import MAX_JUDGED, Calibration, Key, by_version, check_agreement, chosen, comparable, variants_of
from ..kinds import kinds_of
from ..trends import score_names

_MAX_LABELS = 15
_FIGURES = {
    "agreement": "Agreement",
    "kappa": "Cohen's kappa",
    "precision": "Precision",
    "recall": "Recall",
    "f1": "F1",
    "pearson": "Pearson",
    "spearman": "Spearman",
    "meanAbsoluteError": "Mean absolute error",
}


class Pair(NamedTuple):
    """One target, its observation if that is stored, and the values of the reference and the candidate."""

    key: Key
    span: Observation | None
    values: tuple[object, ...]


def _choices(project: Project, sources: list[str]) -> list[tuple[str, str]]:
    """Each name with each of the sources that it has, in the order of the sources."""
    names = list(score_names(project))
    present = {(kind.source, kind.name) for kind in kinds_of(ScoreSelection(project_id=project.pk, with_trials=True))}
    labels = dict(Score.Source.choices)
    return [(f"{s}:{n}", f"{n} ({labels[s]})") for s in sources for n in names if (s, n) in present]


def _first_beside(project: Project, reference: str, choices: list[str]) -> str:
    """An evaluator's score that the reference's newest traces have too, by preference one that it is named after."""
    truth = comparable(chosen(project, reference, as_truth=True))
    traces = list(truth.order_by("-timestamp").values_list("trace_id", flat=True)[:100])
    made = project.scores.current().filter(trace_id__in=traces, source=Score.Source.EVAL).values_list("name", flat=True)
    own = reference.partition(":")[2]
    names = sorted(Counter(made).items(), key=lambda pair: (pair[0] != own, pair[0] not in own, -pair[1], pair[0]))
    return next((choice for name, _ in names if (choice := f"EVAL:{name}") in choices and choice != reference), "")


def _figures(found: Calibration) -> list[tuple[str, str]]:
    return [
        (_FIGURES[key], "–" if value is None else f"{value * 100:.1f} %" if key == "agreement" else f"{value:.3g}")
        for key, value in found.figures.items()
    ]


def _rows(request: ProjectRequest, found: Calibration, keys: list[Key], *names: str) -> list[Pair]:
    """A row is hidden while a queue waits for this person's own answer to a question with one of the names."""
    project = request.project
    ids = list(project.observations.filter(span_id__in=[key[1] for key in keys]).values_list("pk", flat=True))
    spans = {(row.trace_id, row.span_id): row for row in with_previews(ids)}
    asked = set(project.score_configs.filter(name__in=names).values_list("pk", flat=True))
    still_open = open_questions(project, request.user, ids) if request.role >= Role.EDITOR else {}

    def row(key: Key) -> Pair:
        if (span := spans.get(key[:2])) and asked & still_open.get(span.pk, set()):
            return Pair(key, None, ())
        tied = tuple(", ".join(map(plain, side[key])) for side in (found.reference, found.candidate))
        return Pair(key, span, found.pairs.get(key, tied))

    return list(map(row, keys))


def calibration(request: ProjectRequest) -> HttpResponse:
    project = request.project
    choices = _choices(project, ["ANNOTATION", "API", "EVAL"])
    reference, candidate = (request.GET.get(side, "") for side in ("reference", "candidate"))
    reference = reference or next((value for value, _ in choices), "")
    candidate = candidate or _first_beside(project, reference, [value for value, _ in choices])
    context: dict[str, object] = {"choices": choices, "reference": reference, "candidate": candidate}
    if candidate:
        truth, checked = chosen(project, reference, as_truth=True), chosen(project, candidate)
        variants = variants_of(checked)
        if request.GET.get("variant") in variants:
            checked = checked.where(variant=request.GET["variant"])
        found = Calibration.of(project, truth, checked)
        cell = tuple(request.GET.getlist("cell"))
        keys = [key for key, pair in found.pairs.items() if pair == cell] if cell else found.disagreements()
        keys = found.ties if "ties" in request.GET else keys
        page = Paginator(keys, 25).get_page(request.GET.get("page"))
        context |= {
            "found": found,
            "figures": _figures(found),
            "cell": cell,
            "page": page,
            "rows": _rows(request, found, list(page), truth.name or "", checked.name or ""),
            "variants": variants,
            "variant": checked.variant,
            "true_rate": card(request, TrueRate.overall(project, checked, truth)),
        }
        if found.labels and len(labels := found.labels.labels) <= _MAX_LABELS:
            sides = {"reference": reference, "candidate": candidate, "variant": checked.variant or ""}
            counts = found.labels.matrix
            context["matrix"] = [
                (one, [(counts[one, other], "?" + urlencode(sides | {"cell": (one, other)}, True)) for other in labels])
                for one in labels
            ]
    return show(request, "analytics/calibration.html", "Scores", **context)


def agreement_panel(request: ProjectRequest, draft: Draft, saved: Evaluator | None) -> HttpResponse:
    project = request.project
    choices = _choices(project, ["ANNOTATION", "API"])
    summary = summarize_recent([saved]).get(saved.pk) if saved else None
    names = [score.name for score in (summary.scores if summary else ())] or [(saved or draft).name]
    name = request.POST.get("own_score") or names[0]
    namesakes_first = sorted((value for value, _ in choices), key=lambda value: value.partition(":")[2] != name)
    reference = request.POST.get("reference") or next(iter(namesakes_first), "")
    context: dict[str, object] = {"choices": choices, "names": names, "name": name, "reference": reference}
    versions = by_version(saved, name, reference) if saved and choices else ()
    rows = [(full_name(f"Version {number}", variant), found) for number, variant, found in versions]
    if choices and "try" in request.POST:
        found, context["summary"] = check_agreement(project, draft, saved, name, reference)
        rows.insert(0, ("As it is now", found))
        context["rows"] = _rows(request, found, found.disagreements()[:25], reference.partition(":")[2])
    context["versions"] = [(label, found.n, _figures(found)[:3]) for label, found in rows]
    context["ties"] = max((len(found.ties) for _, found in rows), default=0)
    context["url"] = reverse("admin:calibration", query={"reference": reference, "candidate": f"EVAL:{name}"})
    return render(request, "analytics/agreement.html", context | {"max_judged": MAX_JUDGED})
