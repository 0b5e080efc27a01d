"""The Demo project's dataset, and three runs over it, sent as an SDK sends them."""

import random
from datetime import datetime, timedelta
from itertools import combinations, permutations

from evalhub.datasets.models import Dataset
from evalhub.datasets.services import save_dataset, write_items
from evalhub.datasets.writing import Entry
from evalhub.projects.models import Project
from evalhub.prompts.models import Prompt
from evalhub.prompts.services import add_version
from evalhub.traces.ingest.otlp import Export
from evalhub.traces.ingest.storing import ingest
from evaluators.models import Evaluator
from scoring.executions.assignments import Assignment
from scoring.experiments.comparison import Comparison
from scoring.experiments.intake import id_of_run, link_experiment_items
from scoring.experiments.models import Experiment, Judging, PairCall, RunItem
from scoring.experiments.performing import Outcome, as_span
from scoring.experiments.results import Results
from scoring.experiments.services import set_dataset_assignments

_GOODS = {"a kettle": 30, "headphones": 14, "a jacket": 60, "a gift card": 0, "a lamp": 30, "running shoes": 45}
_ASKED = {
    "plain": ["How long can I return {}?", "What is the return period for {}?", "Until when can I send back {}?"],
    "indirect": ["I am not happy with {}. How much time do I have?", "Bought {} as a present, may need to swap it."],
    "typos": ["retrun window for {}??", "hw long to sendback {}"],
}
# Each run, with the share of answers that it gets right and its number of repetitions.
_RUNS = {"returns v1": (0.55, 1), "returns v2, with the policy": (0.9, 3), "returns v3, shorter": (0.86, 3)}
# The choice and its reasoning, by whether the first reply is right and whether the second is.
_ANSWERS = {
    (True, False): (PairCall.Choice.FIRST, "Reply A agrees with the policy, and reply B gives another period."),
    (False, True): (PairCall.Choice.SECOND, "Reply B agrees with the policy, and reply A gives another period."),
    (True, True): (PairCall.Choice.TIE, "Both replies agree with the policy."),
    (False, False): (PairCall.Choice.TIE, "Neither reply agrees with the policy."),
}
_CALL = {"type": "generation", "model.name": "gpt-4o-mini", "usage_details": '{"input": 420, "output": 14}'}


def _answer(days: int) -> str:
    return f"You can return it within {days} days of delivery." if days else "That cannot be returned."


def add_experiments(project: Project, evaluators: list[Evaluator], now: datetime) -> None:
    dataset = save_dataset(
        Dataset(project=project, name="Return policy", description="Invented questions about returns.")
    )
    entries = [
        Entry(f"returns-{style}-{number}-{place}", {"question": asked.format(goods)}, _answer(days), {"style": style})
        for style, wordings in _ASKED.items()
        for number, asked in enumerate(wordings)
        for place, (goods, days) in enumerate(_GOODS.items())
    ]
    write_items(dataset, entries, "Added the questions")
    set_dataset_assignments(dataset, [Assignment(evaluator) for evaluator in evaluators])
    system = {"role": "system", "content": "You answer questions about the shop's return policy in one sentence."}
    add_version(
        Prompt(
            project=project,
            name="returns",
            content=[system, {"role": "user", "content": "{{question}}"}],
            labels=["production"],
        )
    )

    chance, export = random.Random(4), Export()
    for age, (name, (accuracy, repetitions)) in enumerate(reversed(_RUNS.items())):
        experiment = Experiment(dataset=dataset, name=name, public_id=id_of_run(dataset, name))
        for item in [*dataset.active_items().order_by("position")] * repetitions:
            start = int((now - timedelta(days=2 * age, hours=1)).timestamp() * 1e9)
            output = item.expected_output if chance.random() < accuracy else _answer(chance.choice([7, 21, 90]))
            ids = {"trace_id": chance.randbytes(16).hex(), "span_id": chance.randbytes(8).hex()}
            outcome = Outcome(output, None, dict(_CALL), start, start + chance.randint(400, 1200) * 10**6)
            export.add(as_span(experiment, RunItem(item_id=item.item_id, source=item, **ids), outcome))
    ingest(project, export)
    link_experiment_items(project.pk, list(project.observations.filter(is_item_root=True).values_list("pk", flat=True)))
    for baseline, candidate in combinations(dataset.experiments.order_by("created_at"), 2):
        _add_judging(baseline, candidate)


def _add_judging(baseline: Experiment, candidate: Experiment) -> None:
    """The Demo has no model, so a script answers in the judge's place, and says so."""
    judging = Judging.objects.create(
        project=baseline.project,
        baseline=baseline,
        candidate=candidate,
        name="pairwise",
        criteria="Which reply gives the right return period?",
        model="the Demo's script, in place of a model",
    )
    results = RunItem.objects.filter(experiment__in=[baseline, candidate])
    is_right = {
        pk: output == expected
        for pk, output, expected in results.values_list(
            "pk", "observation__content__output", "observation__content__expected_output"
        )
    }
    calls = []
    for pair in Comparison(Results(baseline), Results(candidate)).replies.values():
        for first, second in permutations(pair):
            choice, reasoning = _ANSWERS[is_right[first], is_right[second]]
            calls.append(
                PairCall(judging=judging, first_id=first, second_id=second, choice=choice, reasoning=reasoning)
            )
    PairCall.objects.bulk_create(calls)
