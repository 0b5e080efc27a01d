import unicodedata
from collections import defaultdict
from collections.abc import Sequence

from django.core.exceptions import ValidationError

from evalhub.db import among, write_transaction
from evalhub.projects.models import Project
from evalhub.traces.models import Observation
from evaluators.contract.values import DataType
from scoring.models import ScoreConfig

from .filters import stands_for_trace


def attach_scores(project: Project, rows: Sequence[Observation], **_: object) -> None:
    """Give each observation its current `scores`, with those of the trace that it stands for."""
    by_target = defaultdict(list)
    for score in project.scores.current().filter(trace_id__in={observation.trace_id for observation in rows}):
        by_target[score.trace_id, score.span_id].append(score)
    doubtful = [row.pk for row in rows if not row.is_root and by_target[row.trace_id, ""]]
    firsts = set(Observation.objects.filter(among("pk", doubtful), stands_for_trace()).values_list("pk", flat=True))
    for observation in rows:
        of_trace = by_target[observation.trace_id, ""] if observation.is_root or observation.pk in firsts else []
        own = by_target[observation.trace_id, observation.span_id]
        vars(observation)["scores"] = sorted(own + of_trace, key=lambda score: (score.name, score.pk))


def set_lower_is_better(project: Project, name: str, lower_is_better: bool) -> None:
    """The direction is kept on the name's score config, which is made if there is none."""
    if project.score_configs.filter(name=name, is_archived=False).update(lower_is_better=lower_is_better):
        return
    data_type = project.scores.filter(name=name).values_list("data_type", flat=True).first()
    if data_type in (DataType.NUMERIC, DataType.BOOLEAN):
        config = ScoreConfig(project=project, name=name, data_type=data_type, lower_is_better=lower_is_better)
        config.clean()
        save_config(config)


def is_same_name(one: str, other: str) -> bool:
    """Two spellings of one accented letter look alike, and so do names that differ only in their spaces."""
    return unicodedata.normalize("NFC", one).split() == unicodedata.normalize("NFC", other).split()


def save_config(config: ScoreConfig) -> str:
    """Return the name that it had before, for `follow_rename`. Raises ValidationError if its name is taken.

    Twins from an earlier release can still be edited, so that they can be renamed or archived.
    """
    with write_transaction(config.project_id, "score configs"):
        others = {
            one.pk: one for one in ScoreConfig.objects.filter(project=config.project_id).only("name", "is_archived")
        }
        stored = others.pop(config.pk, None)
        takes_name = not config.is_archived and (not stored or stored.is_archived or stored.name != config.name)
        if takes_name and any(not one.is_archived and is_same_name(one.name, config.name) for one in others.values()):
            advice = "Choose another name, or archive that one first."
            raise ValidationError({"name": f"There is an active score config named “{config}” already. {advice}"})
        config.save()
    return (stored or config).name
