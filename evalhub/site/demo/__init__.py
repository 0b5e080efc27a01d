"""The Demo project: an invented shop's support bot and agent, sent through the real ingestion and really scored."""

from dataclasses import replace
from pathlib import Path

from django.db import transaction
from django.utils import timezone

from evalhub.projects.models import Project
from evalhub.projects.services import create_project
from evalhub.traces.filters import Entry, entry
from evalhub.traces.ingest.otlp import read_protobuf
from evalhub.traces.ingest.storing import ingest
from evaluators.drafts import Draft
from evaluators.files.folder import read_definition, source_files
from evaluators.gallery import templates
from evaluators.models import Evaluator
from evaluators.sandbox import Language
from evaluators.services import create_evaluator
from rules.models import Rule
from rules.services import save_rule
from scoring.batches.services import start_batch
from scoring.executions.assignments import Assignment
from scoring.models import Batch, TargetKind
from scoring.scores.sent import store_scores

from . import agent, verdicts
from .decisions import add_decisions, add_labels
from .experiments import add_experiments
from .traffic import invent_traffic


def _named(*names: str) -> list[Entry]:
    return [entry("name", "stringOptions", "any of", list(names))]


@transaction.atomic
def add_demo() -> Project:
    project = create_project("Demo", None, is_demo=True)
    own = {key: read_definition(path) for key, path in source_files(Path(__file__).parent / "checks").items()}

    def add(definition: Draft, samples: list[Entry], *, active: bool = True) -> Evaluator:
        return create_evaluator(project.pk, replace(definition, sample_filter=samples, active=active))

    def from_gallery(key: str, samples: list[Entry]) -> Evaluator:
        return add(templates()[key].definitions[Language.PYTHON], samples)

    def judge(key: str, samples: list[Entry]) -> Evaluator:
        """It stays inactive until someone connects a model."""
        about = templates()[key].about
        description = verdicts.DESCRIPTION.format(about.description)
        return add(replace(about, description=description), samples, active=False)

    def rule(name: str, conditions: list[Entry], *assignments: Assignment, **options: object) -> None:
        save_rule(Rule(project=project, name=name, filter=conditions, **options), assignments)

    replies, plans, turns, agent_turns = map(_named, ("reply", "plan", "support-turn", agent.ROOT_NAME))
    searches = [entry("type", "stringOptions", "any of", ["RETRIEVER"])]
    about_orders = [*agent_turns, entry("tags", "arrayOptions", "any of", ["order"])]
    all_replies = _named("reply", agent.ROOT_NAME)
    privacy, refusal, length = (from_gallery(key, all_replies) for key in ("personal_data", "refusal", "length"))
    helpfulness, frustration = judge("helpfulness", agent_turns), judge("user_frustration", agent_turns)
    whole = {"target": TargetKind.TRACE, "quiet_seconds": 2}

    rule("Replies", replies, Assignment(privacy), Assignment(refusal), Assignment(length))
    rule("Tool calls", plans, Assignment(from_gallery("tool_arguments", plans)))
    rule("Help searches", searches, Assignment(from_gallery("retrieved_chunks", searches)))
    rule("Whole turns", turns, Assignment(add(own["status-matches-lookup"], turns)), sampling=0.5, **whole)
    rule("Agent replies", agent_turns, Assignment(privacy), Assignment(refusal), Assignment(helpfulness, privacy.pk))
    rule("Order questions", about_orders, Assignment(from_gallery("tool_called", about_orders)), **whole)
    rule("Agent sessions", agent_turns, Assignment(frustration), target=TargetKind.SESSION)

    add_decisions(project, all_replies)
    export, feedback = invent_traffic(timezone.now())
    ingest(project, read_protobuf(export.SerializeToString()))
    ingest(project, agent.recorded_traffic(timezone.now()))
    store_scores(project, feedback)
    add_labels(project, all_replies)
    start_batch(Batch(project=project, filter=replies), [Assignment(add(own["next-step"], replies, active=False))])
    verdicts.replay_batch(Batch(project=project, filter=agent_turns), helpfulness, "helpfulness")
    sessions = Batch(project=project, filter=agent_turns, target=TargetKind.SESSION)
    verdicts.replay_batch(sessions, frustration, "user_frustration")
    add_experiments(project, [from_gallery(key, []) for key in ("exact_match", "token_f1")], timezone.now())
    return project
