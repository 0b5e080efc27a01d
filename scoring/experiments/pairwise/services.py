"""Plans, starts and stops the pairwise judging of two runs."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count

from django.core.exceptions import ValidationError
from django.utils import timezone

from evalhub.db import among, delete_in_steps, insert_missing_rows, write_transaction
from evalhub.lib.text import dump_json
from evalhub.llm.pricing.prices import expected_usage
from evalhub.llm.services import Model, find_model
from evalhub.work.calls import CallError
from evalhub.work.wakeups import Work, wake

from ..comparison import Comparison
from ..models import Judging, PairCall, RunItem
from .judge import USUAL_CRITERIA, pairwise_judge

PAIRS = "pairs"
MAX_CRITERIA_LENGTH = 4000
_PAIRS_PER_STEP = 500
_USUAL_OUTPUT_TOKENS = 150
_SAME = "The two replies are the same, so the judge was not asked."

# The ids of the result that is shown first, and of the one that is shown second.
Order = tuple[int, int]


@dataclass
class Plan:
    """What starting a judging would do. It may be one that exists, of which only the rest is then asked."""

    judging: Judging
    model: Model
    pairs: int
    to_ask: list[Order] = field(default_factory=list)
    identical: list[Order] = field(default_factory=list)
    # In US dollars. None if the model has no price.
    cost: float | None = 0

    @property
    def calls(self) -> int:
        return len(self.to_ask)


def plan_judging(comparison: Comparison, criteria: str = "", provider: str = "", model_name: str = "") -> Plan:
    """Without a provider, the project's default model judges. Raises ValidationError."""
    baseline, candidate = comparison.baseline.experiment, comparison.candidate.experiment
    if baseline == candidate or not comparison.replies:
        raise ValidationError("No item has an output in two different runs, so there is nothing to judge.")
    try:
        model = find_model(baseline.project_id, provider, model_name)
    except CallError as error:
        raise ValidationError(str(error)) from None
    if not model.name:
        raise ValidationError(f"Name one of the models of “{provider}”.")
    asked = Judging(project_id=baseline.project_id, baseline=baseline, candidate=candidate, model=model.name)
    asked.criteria, asked.provider = criteria.strip() or USUAL_CRITERIA, model.connection.provider
    judging = _stored_or_new(asked, model)
    answered = set(judging.calls.exclude(choice="").values_list("first_id", "second_id")) if judging.pk else set()
    plan, sent = Plan(judging, model, len(comparison.replies)), 0
    judge = pairwise_judge(judging.criteria)
    frame = len(dump_json([judge.messages, judging.criteria, judge.output.schema]).encode())
    for (a, b), is_same, size in _measure(list(comparison.replies.values())):
        orders = [order for order in ((a, b), (b, a)) if order not in answered]
        (plan.identical if is_same else plan.to_ask).extend(orders)
        sent += 0 if is_same else (frame + size) * len(orders)
    if plan.calls:
        each = model.cost(expected_usage(sent / plan.calls, _USUAL_OUTPUT_TOKENS))
        plan.cost = None if each is None else each * plan.calls
    return plan


def _stored_or_new(judging: Judging, model: Model) -> Judging:
    providers = [model.connection.provider, *model.connection.former_names]
    between = Judging.objects.between(judging.baseline, judging.candidate)
    return between.filter(criteria=judging.criteria, provider__in=providers, model=judging.model).first() or judging


def _measure(pairs: list[Order]) -> Iterator[tuple[Order, bool, int]]:
    """Yield each pair, with whether its replies are the same, and the bytes of what the judge would be shown."""
    columns = [f"observation__content__{name}" for name in ("output", "input", "expected_output")]
    for start in range(0, len(pairs), _PAIRS_PER_STEP):
        page = pairs[start : start + _PAIRS_PER_STEP]
        rows = RunItem.objects.filter(among("pk", (pk for pair in page for pk in pair))).values_list("pk", *columns)
        texts = {pk: own for pk, *own in rows}
        for a, b in (pair for pair in page if texts.keys() >= set(pair)):
            yield (a, b), texts[a][0] == texts[b][0], sum(len((one or "").encode()) for one in (*texts[a], texts[b][0]))


def start_judging(plan: Plan) -> Judging:
    """Queue what has no answer yet. Starting the same judging twice asks nothing twice."""
    judging, now = plan.judging, timezone.now()
    with write_transaction(judging.project_id, PAIRS):
        judging = _stored_or_new(judging, plan.model)
        if not judging.pk:
            taken = set(Judging.objects.between(judging.baseline, judging.candidate).values_list("name", flat=True))
            judging.name = next(name for n in count(1) if (name := f"pairwise {n}".removesuffix(" 1")) not in taken)
        judging.stopped = ""
        judging.save(update_fields=["stopped"] if judging.pk else None)
    tie = {"choice": PairCall.Choice.TIE.value, "reasoning": _SAME}
    for orders, values in ((plan.identical, tie), (plan.to_ask, {"due_at": now})):
        for start in range(0, len(orders), 2 * _PAIRS_PER_STEP):
            rows = [{"first_id": a, "second_id": b} for a, b in orders[start : start + 2 * _PAIRS_PER_STEP]]
            with write_transaction(judging.project_id, PAIRS):
                unanswered = judging.calls.filter(choice="", due_at=None)
                unanswered.filter(among("first_id", (row["first_id"] for row in rows))).delete()
                insert_missing_rows(PairCall, rows, shared={"judging_id": judging.pk, **values})
    wake(Work.PAIRWISE)
    return judging


def stop_judging(judging: Judging, reason: str) -> None:
    """The answers so far are kept, and starting it again asks for the rest."""
    with write_transaction(judging.project_id, PAIRS):
        Judging.objects.filter(pk=judging.pk, stopped="").update(stopped=reason)
        judging.calls.filter(due_at__isnull=False).update(due_at=None, lease="")


def delete_judging(judging: Judging) -> None:
    stop_judging(judging, "It was deleted.")
    delete_in_steps(judging.calls.all())
    judging.delete()
