"""The Demo project: an invented shop's support bot, sent through the real ingestion and scored by real evaluators."""

from pathlib import Path

from django.db import transaction
from django.utils import timezone

from evalhub.projects.models import Project
from evalhub.projects.services import create_project
from evalhub.traces.filters import entry
from evalhub.traces.ingestion import ingest
from evalhub.traces.otlp import read_protobuf
from evaluators.folder import Definition, read_definition, source_files
from evaluators.gallery import templates
from evaluators.models import Evaluator
from evaluators.sandbox import Language
from evaluators.services import Draft, create_evaluator
from rules.models import Rule
from rules.services import save_rule
from scoring.batches import start_batch
from scoring.models import Batch, TargetKind
from scoring.sent_scores import store_scores
from scoring.steps import Step

from .decisions import add_decisions
from .experiments import add_experiments
from .traffic import invent_traffic


def _named(name: str) -> list[dict[str, object]]:
    return [entry("name", "stringOptions", "any of", [name])]


@transaction.atomic
def add_demo() -> Project:
    project = create_project("Demo", None, is_demo=True)
    own = {key: read_definition(path) for key, path in source_files(Path(__file__).parent / "checks").items()}

    def add(definition: Definition, samples: list[dict[str, object]], *, active: bool = True) -> Evaluator:
        draft = Draft(definition.name, definition.program, definition.description, definition.cases, samples)
        return create_evaluator(project.pk, draft, active=active)

    def from_gallery(key: str, samples: list[dict[str, object]]) -> Evaluator:
        return add(templates()[key].definitions[Language.PYTHON], samples)

    replies, plans, searches = _named("reply"), _named("plan"), _named("search_help")
    rules = {
        "Replies": (replies, [from_gallery(key, replies) for key in ("personal_data", "refusal", "length")]),
        "Tool calls": (plans, [from_gallery("tool_arguments", plans)]),
        "Help searches": (searches, [from_gallery("retrieved_chunks", searches)]),
    }
    for name, (conditions, evaluators) in rules.items():
        save_rule(Rule(project=project, name=name, filter=conditions), [Step(evaluator) for evaluator in evaluators])
    # It stays inactive until someone connects a model.
    judge = add(templates()["helpfulness"].about, replies, active=False)
    on_replies = project.rules.get(name="Replies")
    save_rule(on_replies, [*on_replies.steps, Step(judge, rules["Replies"][1][0].pk)])
    turns = _named("support-turn")
    whole = Rule(
        project=project, name="Whole turns", filter=turns, target=TargetKind.TRACE, quiet_seconds=2, sampling=0.5
    )
    save_rule(whole, [Step(add(own["status-matches-lookup"], turns))])

    add_decisions(project, replies)
    export, feedback = invent_traffic(timezone.now())
    ingest(project, read_protobuf(export.SerializeToString()))
    store_scores(project, feedback)
    start_batch(Batch(project=project, filter=replies), [Step(add(own["next-step"], replies, active=False))])
    add_experiments(project, [from_gallery(key, []) for key in ("exact_match", "token_f1")], timezone.now())
    return project
