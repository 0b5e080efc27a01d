"""The editor's test panel: it tries the unsaved evaluator on samples. None of it saves the evaluator or a score."""

from collections.abc import Callable
from dataclasses import replace
from functools import wraps

from django.core.exceptions import ValidationError
from django.http import HttpResponse
from django.shortcuts import render

from evalhub.lib.ids import parse_id
from evalhub.lib.text import dump_json
from evalhub.llm.providers import Mode
from evalhub.llm.services import find_model
from evalhub.projects.middleware import ProjectRequest
from evalhub.traces.admin.selection import SelectionForm, newest, with_previews
from evalhub.traces.models import Observation
from evalhub.ui.pages import find
from evalhub.work.calls import CallError
from evaluators.contract.cases import MAX_CASES, Case, case_title, expectation, verdict
from evaluators.contract.samples import Sample
from evaluators.drafts import Draft
from evaluators.editor.assistance import with_code
from evaluators.editor.forms import DraftForm
from evaluators.editor.hints import as_seen, hints
from evaluators.judges import MappingError
from evaluators.judges.sources import SOURCE_LABELS
from evaluators.judges.variables import picks
from evaluators.kinds import Code
from evaluators.models import Evaluator
from scoring.analytics.admin.calibrating import agreement_panel
from scoring.executions.evaluation import evaluate, make_test_run
from scoring.models import TestRun

from .forms import SampleForm
from .impact import preview_impact
from .places import Place, find_place, stored_target

_SAMPLES = 25

Panel = Callable[[ProjectRequest, Draft], HttpResponse]


def _with_draft(view: Panel) -> Callable[[ProjectRequest], HttpResponse]:
    """Give a view the unsaved evaluator. What is wrong with the request is shown where the answer would be."""

    @wraps(view)
    def wrapped(request: ProjectRequest) -> HttpResponse:
        try:
            return view(request, DraftForm.posted(request).draft)
        except ValidationError as error:
            response = render(request, "components/problems.html", {"problems": error.messages})
            # Never in place of the test cases, which the form holds.
            response["HX-Retarget"], response["HX-Trigger"] = "#result", "show-result"
            return response

    return wrapped


def _sample(request: ProjectRequest) -> tuple[Sample, Observation | None]:
    return SampleForm.checked(request.POST).sample(request.project)


def _saved(request: ProjectRequest) -> Evaluator | None:
    pk = request.POST.get("evaluator")
    return find(request, Evaluator.objects.existing(), pk) if pk else None


def _place(request: ProjectRequest) -> Place:
    """The rule, dataset or execution whose overrides the panel runs with. Raises ValidationError."""
    saved, key = _saved(request), request.POST.get("place")
    if (place := find_place(saved, key) if saved and key else Place()) is None:
        raise ValidationError("The evaluator no longer runs there. Choose another place above the samples.")
    return place


def samples(request: ProjectRequest) -> HttpResponse:
    """The newest observations that match. One that is asked for by id is among them in any case."""
    selection = SelectionForm(request.GET)
    ids = newest(selection.observations(request.project, for_a_page=True), _SAMPLES)
    chosen = parse_id(request.GET.get("observation"))
    if chosen not in ids:
        ids = [*request.project.observations.filter(pk=chosen).values_list("pk", flat=True), *ids]
    found = with_previews(ids)
    context = {"samples": found, "chosen": chosen if chosen in ids else _likeliest(found), "selection": selection}
    return render(request, "previews/samples.html", context)


def _likeliest(newest_first: list[Observation]) -> int | None:
    """A first test should have something to score: an output, and by preference a model's."""

    def rank(one: Observation) -> tuple[bool, bool]:
        return bool(one.output_excerpt), bool(one.output_excerpt) and one.type == Observation.Type.GENERATION

    return max(newest_first, key=rank).pk if newest_first else None


@_with_draft
def test(request: ProjectRequest, draft: Draft) -> HttpResponse:
    sample, observation = _sample(request)
    program = _place(request).run_here(draft.program)
    run, _ = make_test_run(
        program, draft.name, sample, evaluator=_saved(request), observation=observation, author=request.user
    )
    arguments = None if program.is_paid else as_seen(sample, program)
    context = {"run": run, "scores": run.scores, "calls": run.calls, "arguments": arguments}
    context["is_too_large"] = program.self_contained(sample).has_lost_spans
    return render(request, "previews/test_result.html", context)


@_with_draft
def impact(request: ProjectRequest, draft: Draft) -> HttpResponse:
    saved = _saved(request)
    place = replace(_place(request), filter=draft.sample_filter, target=stored_target(request.POST.get("scope", "")))
    context = {"impact": preview_impact(draft, saved, place), "saved": saved, "place": place}
    return render(request, "previews/impact.html", context)


@_with_draft
def agreement(request: ProjectRequest, draft: Draft) -> HttpResponse:
    return agreement_panel(request, draft, _saved(request))


@_with_draft
def cases(request: ProjectRequest, draft: Draft) -> HttpResponse:
    """Run the test cases, after pinning a test run, or removing a case, or accepting a case's present result.

    A judge is not asked about a case that has just passed, and not at all for pinning or removing one.
    """
    pinned, action, number = list(draft.cases), request.POST.get("do"), parse_id(request.POST.get("number"))
    passed = set(request.POST.getlist("passed") if draft.program.is_paid and action else ())
    match action:
        case "pin":
            run = find(request, TestRun.objects.filter(error_code=""), request.POST.get("run"))
            draft = replace(draft, cases=[*pinned, _as_it_ran(run, len(pinned))]).renamed_from(run.name)
            if draft.program.is_paid and run.source == draft.program.source:
                passed.add(draft.trial(draft.cases[-1]))
        case "accept" if 0 < number <= len(pinned):
            draft.cases[number - 1] = _expecting_its_result(draft, pinned[number - 1])
            passed.add(draft.trial(draft.cases[number - 1]))
        case "remove" if 0 < number <= len(pinned):
            del draft.cases[number - 1]
    is_free = draft.program.is_paid and action in ("pin", "remove")
    outcomes = [(case, "") for case in draft.cases] if is_free else draft.run_cases(evaluate, skipping=passed)
    rows = []
    for case, complaint in outcomes:
        trial = draft.trial(case)
        has_passed = trial in passed if is_free else not complaint
        rows.append(
            {"case": case, "complaint": complaint, "json": dump_json(case.to_json()), "passed": has_passed and trial}
        )
    failing = sum(bool(complaint) for _, complaint in outcomes)
    return render(request, "previews/cases.html", {"rows": rows, "failing": failing, "name": draft.name})


def _as_it_ran(run: TestRun, count: int) -> Case:
    if count >= MAX_CASES:
        raise ValidationError(f"An evaluator has at most {MAX_CASES} test cases.")
    sample = Sample.from_context(run.context)
    expect = expectation(((score["name"], score["value"]) for score in run.scores), run.skip_reason)
    return Case(case_title(sample) or f"Case {count + 1}", sample, expect, run.parameters)


def _expecting_its_result(draft: Draft, case: Case) -> Case:
    [result] = evaluate(draft.program.with_parameters(case.parameters), draft.name, [case.sample], interactive=True)
    if result.failure:
        raise ValidationError(f"A case expects scores or a skip, and this sample fails: {result.failure.message}")
    return replace(case, expect=verdict(result))


@with_code
def completions(request: ProjectRequest, code: Code) -> object:
    try:
        return hints(_sample(request)[0], _place(request).run_here(code))
    except ValidationError:
        return hints(Sample(), code)


def prompt(request: ProjectRequest) -> HttpResponse:
    """The prompt for the sample, and the sample's values, which can be picked while the mapping is still incomplete."""
    context: dict[str, object] = {}
    try:
        sample = _sample(request)[0]
        context["picks"] = [(source, SOURCE_LABELS[source], path, value) for source, path, value in picks(sample)]
        judge = _place(request).run_here(DraftForm.posted(request).judge)
        try:
            context["model"] = model = find_model(judge.owner, judge.provider, judge.model)
        except CallError as error:
            context["no_model"], model = str(error), None
        context["prompt"] = judge.render(sample, with_instruction=bool(model and model.mode is Mode.PLAIN))
    except ValidationError as error:
        context["problems"] = error.messages
    except MappingError as error:
        context["problems"] = [str(error)]
    return render(request, "previews/prompt.html", context)


VIEWS = (test, impact, agreement, cases, completions, prompt)
