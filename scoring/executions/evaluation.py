"""Evaluation within a project, whose score configs hold. Test runs, previews and real runs all come through here."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import asdict

from django.contrib.auth.models import User

from evalhub.db.flushing import unflushed
from evalhub.lib.ids import parse_id
from evalhub.traces.models import Observation
from evaluators.contract.results import Result
from evaluators.contract.samples import Sample
from evaluators.contract.values import ScoreValue
from evaluators.kinds import Scorer
from evaluators.models import Evaluator
from evaluators.modules.library import with_module_list
from evaluators.sandbox import ErrorCode
from scoring.models import ScoreConfig, TestRun


class NamedConfigs:
    """The score configs that some scores name, loaded in one query."""

    def __init__(self, project_id: int, scores: Iterable[ScoreValue]) -> None:
        wanted = {parse_id(score.config_id) for score in scores if score.config_id}
        self._by_id = ScoreConfig.objects.filter(project_id=project_id).in_bulk(wanted) if wanted else {}

    def enforce(self, score: ScoreValue) -> None:
        """Check the score against the config that it names, if any. Raises ValueError."""
        if not score.config_id:
            return
        if (config := self._by_id.get(parse_id(score.config_id))) is None:
            raise ValueError(f"Score “{score.name}”: this project has no score config “{score.config_id}”.")
        try:
            config.enforce(score)
        except ValueError as error:
            raise ValueError(f"Score “{score.name}” does not fit the config “{config}”: {error}.") from None


def evaluate(
    program: Scorer,
    name: str,
    samples: Sequence[Sample],
    *,
    seconds: float = math.inf,
    interactive: bool = False,
) -> list[Result]:
    found = program.evaluate(name, samples, seconds=seconds, interactive=interactive)
    enforce_configs(program.owner, found)
    return found


def enforce_configs(project_id: int, found: Sequence[Result]) -> None:
    """Turn each result into an error that has a score which does not fit its config."""
    configs = NamedConfigs(project_id, (score for result in found for score in result.scores))
    for result in found:
        try:
            for score in result.scores:
                configs.enforce(score)
        except ValueError as error:
            result.refuse(str(error))


def make_test_run(
    program: Scorer,
    name: str,
    sample: Sample,
    *,
    evaluator: Evaluator | None = None,
    observation: Observation | None = None,
    author: User | None = None,
) -> tuple[TestRun, Result]:
    """Run on one sample and log the run, but score nothing."""
    [result] = evaluate(program, name, [sample], interactive=True)
    if result.failure and result.failure.code is ErrorCode.INVALID_SOURCE:
        result.failure = with_module_list(program, result.failure)
    run = TestRun(
        project_id=program.owner,
        evaluator=evaluator,
        observation=observation,
        author=author,
        name=name,
        language=program.language.value,
        source=program.source,
        parameters=program.parameters,
        context=program.self_contained(sample).to_context(),
        scores=[score.as_json() for score in result.scores],
        calls=[asdict(attempt) for attempt in result.attempts],
        **TestRun.values_of(result),
    )
    with unflushed():
        run.save()
    return run, result
