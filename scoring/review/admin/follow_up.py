"""What a review leads to: a corrected output, a dataset item, an evaluator's test case."""

from dataclasses import replace

from django.contrib import messages
from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.http import HttpResponse

from evalhub.db import SCORES, write_transaction
from evalhub.projects.middleware import ProjectRequest
from evalhub.ui.admin import ask_if_stale
from evalhub.ui.pages import find
from evaluators.contract.cases import MAX_CASES, Case, case_title
from evaluators.contract.values import DataType, typed
from evaluators.drafts import Draft
from evaluators.models import Evaluator
from evaluators.parameters import differing
from evaluators.services import EditConflictError, update_evaluator
from scoring.executions.targets import Target, load_targets

from ...models import Score
from .. import corrections
from ..models import Kind, QueueItem


def pinnable(scores: list[Score], reviewer: User) -> list[tuple[Score, object]]:
    """Each evaluator's score, with what it should have been: the reviewer's of that name, or else of that type."""

    def expected(score: Score) -> object:
        own = [one for one in scores if one.author_id == reviewer.pk and one.data_type == score.data_type]
        return min(own, key=lambda one: one.name != score.name, default=score).value

    executed = [score for score in scores if score.execution_id]
    return [(score, expected(score)) for score in executed if score.evaluator and not score.evaluator.deleted_at]


def correct(request: ProjectRequest, item: QueueItem) -> HttpResponse | None:
    """Save the correction if it was edited, and put it into datasets. Returns a question if it has to ask first."""
    if item.kind == Kind.SESSION:
        return None
    stored = item.correction
    typed_text = request.POST.get("correction", stored).replace("\r\n", "\n")
    opened_with = request.POST.get("opened_with", stored).replace("\r\n", "\n")
    name = request.POST.get("dataset", "").strip()
    if typed_text != opened_with:
        body = corrections.correction_body(item, typed_text)
        typed_text = body["value"]
        with write_transaction(item.project_id, SCORES):
            earlier = item.correction
            if asking := ask_if_stale(request, "correction", earlier, item.get_absolute_url()):
                return asking
            corrections.save_correction(item, body, request.user)
        messages.success(request, "Saved the correction.")
        for copy in corrections.copies_of(item):
            if copy.dataset.name == name or corrections.expects(copy, item, typed_text):
                continue
            if corrections.expects(copy, item, earlier):
                _put_in_dataset(request, item, copy.dataset.name)
            elif copy.expected_output is not None:
                kept = f"The dataset “{copy.dataset}” expects something else, and keeps it."
                messages.warning(request, f"{kept} To replace that, enter the dataset's name and save.")
    if name:
        _put_in_dataset(request, item, name)
    return None


def _put_in_dataset(request: ProjectRequest, item: QueueItem, dataset: str) -> None:
    try:
        corrections.put_in_dataset(item, dataset, request.user)
    except ValidationError as error:
        messages.error(request, f"The correction is saved, but not in the dataset “{dataset}”. {error.messages[0]}")
    else:
        messages.success(request, f"It is in the dataset “{dataset}”.")


def pin(request: ProjectRequest, item: QueueItem) -> None:
    score = find(request, Score.objects.exclude(execution=None), request.POST.get("score"))
    evaluator, execution = find(request, Evaluator.objects.existing(), score.evaluator_id), score.execution
    assert execution
    draft, text = Draft.of(evaluator), request.POST.get(f"expected_{score.pk}", request.POST.get("expected", ""))
    target = Target(execution.observation_id, execution.revision, execution.size, execution.group)
    parameters = differing(execution.program.parameters, draft.program.parameters) if score.variant else {}
    try:
        value = typed(float(text) if score.data_type == DataType.NUMERIC else text, score.data_type)[0]
        for loaded in filter(None, load_targets(item.project_id, [target], [draft.program])):
            sample = draft.program.self_contained(loaded.sample)
            same = (sample.trace_id, sample.id, parameters)
            others = [c for c in draft.cases if (c.sample.trace_id, c.sample.id, c.parameters) != same]
            earlier = next((c.expect for c in draft.cases if c not in others and isinstance(c.expect, dict)), {})
            if len(others) >= MAX_CASES:
                raise ValueError(f"An evaluator has at most {MAX_CASES} test cases")
            case = Case(case_title(sample) or "Reviewed", sample, earlier | {score.name: value}, parameters)
            pinned = replace(draft, cases=[*others, case])
            update_evaluator(evaluator, pinned, author=request.user, revision=evaluator.revision)
            messages.success(request, f"Pinned as a test case of “{evaluator}”.")
    except (ValueError, EditConflictError) as error:
        messages.error(request, f"Not pinned: {str(error).rstrip('.')}.")
