"""The true rate's card on a score's trend page and on the calibration page, and the queue that narrows it."""

from django.contrib import messages
from django.core.exceptions import ValidationError
from django.http import HttpResponse
from django.shortcuts import redirect
from django.template.loader import render_to_string
from django.urls import reverse

from evalhub.projects.middleware import ProjectRequest
from evalhub.projects.models import Role
from evalhub.ui.extending import panel
from evalhub.ui.pages import list_of, redirect_back
from scoring.analytics.trends import Trend
from scoring.scores.selection import ScoreSelection
from scoring.scores.summaries import headline_number

from ...models import Score
from ..models import Queue
from ..true_rate import TrueRate, from_people, questions_for


@panel("true rate")
def beside_a_trend(request: ProjectRequest, trend: Trend) -> str:
    judged = trend.selection
    if judged.source == Score.Source.ANNOTATION:
        return ""
    questions = questions_for(request.project, judged)
    question = request.GET.get("truth") or questions[0]
    found = TrueRate.of_trend(trend, from_people(request.project, question))
    sides = {"reference": found.reference, "candidate": f"{judged.source}:{judged.name}"}
    calibration = reverse("admin:calibration", query=sides | {"variant": judged.variant or ""})
    return card(request, found, others=[name for name in questions if name != question], calibration=calibration)


def card(request: ProjectRequest, found: TrueRate, **context: object) -> str:
    if not found.applies:
        return ""
    if found.estimate and found.raw is not None:
        shares = {"raw": found.raw, **found.estimate._asdict()}
        context["shares"] = {key: headline_number(share, True) for key, share in shares.items()}
    context |= {
        "found": found,
        "strata": [(found.said(stratum), stratum) for stratum in found.strata],
        "further": sum(found.further) if request.role >= Role.EDITOR else 0,
    }
    return render_to_string("review/true_rate_card.html", context, request)


def narrow(request: ProjectRequest) -> HttpResponse:
    project, sent = request.project, request.POST
    try:
        judged = ScoreSelection.from_text(sent.get("selection", ""), project.pk)
        if not (question := sent.get("truth") or judged.name):
            raise ValueError("they need a name")
        queue = TrueRate(project, judged, from_people(project, question), sent.get("label", "")).make_queue()
    except ValueError as error:
        messages.error(request, f"No queue was made, since its scores are not named rightly: {error}.")
    except ValidationError as error:
        messages.error(request, f"No queue was made. {error.messages[0]}")
    else:
        messages.success(request, "These items were drawn at random within each verdict. Each answer narrows the rate.")
        return redirect(queue)
    return redirect_back(request, list_of(Queue)[1])
