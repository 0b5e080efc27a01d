"""What other people said about an observation stays hidden from someone who is still to review it."""

from collections import defaultdict
from collections.abc import Collection

from django.contrib.auth.models import User

from evalhub.projects.models import Project
from evalhub.traces.models import Observation
from scoring.scores.services import attach_scores

from .models import QueueItem


def open_questions(project: Project, reviewer: User, observation_ids: Collection[int]) -> dict[int, set[int]]:
    """For each observation, the ids of the questions that some queue still wants this person to answer."""
    waiting = QueueItem.objects.unfinished().filter(
        project=project,
        observation__in=observation_ids,
        queue__configs__is_archived=False,
    )
    found = defaultdict(set)
    for observation_id, config_id in waiting.unanswered_by(reviewer).values_list("observation", "queue__configs"):
        found[observation_id].add(config_id)
    return found


def attach_unblinded_scores(project: Project, reviewer: User, observations: list[Observation]) -> set[int]:
    """Give each observation its `scores`, without others' answers to questions that are open to the reviewer.

    Returns the ids of the observations that have such questions.
    """
    attach_scores(project, observations)
    questions = open_questions(project, reviewer, [observation.pk for observation in observations])
    for observation in observations:
        hidden = questions.get(observation.pk, ())
        vars(observation)["scores"] = [
            score
            for score in vars(observation)["scores"]
            if score.config_id not in hidden or score.author_id == reviewer.pk or score.execution_id
        ]
    return set(questions)
