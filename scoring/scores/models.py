from collections.abc import Collection
from typing import Any, Self

from django.conf import settings
from django.core.exceptions import ValidationError
from django.db import models
from django.db.models.lookups import Exact
from django.urls import reverse
from django.utils import timezone

from evalhub.db import JSONTextField
from evalhub.lib.ids import parse_id
from evalhub.projects.models import Project
from evalhub.traces.models import Observation
from evaluators.contract.values import MAX_NAME_LENGTH, DataType, ScoreValue, typed
from evaluators.models import Evaluator
from scoring.executions.models import Execution
from scoring.executions.overrides import MAX_VARIANT_LENGTH

DATA_TYPE_CHOICES = [(data_type.value, data_type.title()) for data_type in DataType]
# The type of a score that holds the output as it should have been. No evaluator or config has it.
CORRECTION = "CORRECTION"
EVALUATOR_ID_PREFIX = "eval-"
# Numbers are summed times this, which is exact, and keeps the sum of huge ones finite.
SUM_SCALE = 2.0**-40
# Where no source is asked for, a name means the first of these that has scores.
SOURCES_IN_ORDER = ["EVAL", "API", "ANNOTATION"]
OF_EXPERIMENT = models.Q(experiment_id__gt="")
SENT_TO_SPAN = models.Q(execution__isnull=True, span_id__gt="")
OF_REVIEWER = models.Q(author__isnull=False) | models.Q(queue_id__gt="")
IS_CORRECTION = models.Q(data_type=CORRECTION)
# It has a comment, or a text that is more than its label.
HAS_WORDS = models.Q(comment__gt="") | (models.Q(text__gt=models.F("label")) & ~models.Q(data_type="BOOLEAN"))


class ScoreConfigQuerySet(models.QuerySet["ScoreConfig"]):
    def lower_is_better(self, project_id: int) -> set[str]:
        """A direction holds for every score of the name, whether or not that names the config."""
        marked = self.filter(project_id=project_id, lower_is_better=True, is_archived=False)
        return set(marked.values_list("name", flat=True))


class ScoreConfig(models.Model):
    """The type and the range or labels that scores of one name must have."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="score_configs")
    name = models.CharField(max_length=MAX_NAME_LENGTH)
    description = models.TextField(default="")
    data_type = models.CharField(max_length=12, choices=DATA_TYPE_CHOICES)
    min_value = models.FloatField(null=True)
    max_value = models.FloatField(null=True)
    # A list of {label, value}.
    categories = JSONTextField(null=True)
    lower_is_better = models.BooleanField(default=False)
    is_archived = models.BooleanField(default=False)
    created_at = models.DateTimeField(auto_now_add=True)
    updated_at = models.DateTimeField(auto_now=True)

    objects = ScoreConfigQuerySet.as_manager()

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("admin:scoring_scoreconfig_change", args=[self.pk])

    @property
    def labels(self) -> list[str]:
        return [category["label"] for category in self.categories or []]

    @property
    def range(self) -> str:
        bounds = (("from", self.min_value), ("up to", self.max_value))
        return " ".join(f"{word} {bound:g}" for word, bound in bounds if bound is not None)

    def clean(self) -> None:
        if self.data_type != DataType.NUMERIC and (self.min_value, self.max_value) != (None, None):
            raise ValidationError("Only a NUMERIC config has a minimum and a maximum.")
        if self.min_value is not None and self.max_value is not None and self.min_value >= self.max_value:
            raise ValidationError("The maximum must be greater than the minimum.")
        if self.data_type == DataType.BOOLEAN:
            self.categories = [{"label": "True", "value": 1}, {"label": "False", "value": 0}]
        elif (self.data_type == DataType.CATEGORICAL) != bool(self.categories):
            raise ValidationError("A CATEGORICAL config needs categories, and no other type has any.")
        for key in ("label", "value") if self.categories else ():
            if len({category[key] for category in self.categories}) < len(self.categories):
                raise ValidationError(f"No two categories may have the same {key}.")

    def enforce(self, score: ScoreValue) -> None:
        """Give the score this config's name and type. Raises ValueError if it does not fit."""
        if self.is_archived:
            raise ValueError("it is archived")
        if score.is_typed and score.data_type != self.data_type:
            raise ValueError(f"it is for {self.data_type} scores, and this one is {score.data_type}")
        score.value, score.data_type = typed(score.value, self.data_type)
        if isinstance(score.value, float):
            if self.min_value is not None and score.value < self.min_value:
                raise ValueError(f"{score.value:g} is below its minimum of {self.min_value:g}")
            if self.max_value is not None and score.value > self.max_value:
                raise ValueError(f"{score.value:g} is above its maximum of {self.max_value:g}")
        if score.data_type is DataType.CATEGORICAL:
            numbers = {category["label"]: category["value"] for category in self.categories}
            if score.value not in numbers:
                raise ValueError(f"“{score.value}” is none of its labels, which are {', '.join(numbers)}")
            score.category_value = numbers[score.value]
        score.name = self.name


def full_name(name: str, variant: str) -> str:
    """How lists, filters and exports call the scores of one variant."""
    return f"{name} ({variant})" if variant else name


def is_of_production(project_id: int) -> models.Q:
    """The condition that a score, or a roll-up, is not of an experiment or of an evaluator that is only tried out."""
    never_active = Evaluator.objects.filter(project_id=project_id, was_active=False).exclude(
        state=Evaluator.State.ACTIVE
    )
    return models.Q(in_experiment=False) & ~models.Q(evaluator_id__in=list(never_active.values_list("pk", flat=True)))


class ScoreQuerySet(models.QuerySet["Score"]):
    def listed(self) -> Self:
        """Without those that a newer version of the evaluator, or newer content, has replaced."""
        return self.filter(superseded=False)

    def current(self) -> Self:
        """Those that count in figures, which a correction never does."""
        return self.listed().without_corrections()

    def without_corrections(self) -> Self:
        return self.exclude(data_type=CORRECTION)

    def corrections(self) -> Self:
        """The newest first."""
        return self.filter(IS_CORRECTION).order_by("-updated_at", "-pk")

    def sent(self) -> Self:
        """Those that belong to no execution: an application, a person or an inline check gave them."""
        return self.filter(execution=None)

    def with_public_ids(self, ids: Collection[str]) -> Self:
        """A sent score is known by its sender's id, and an evaluator's by its primary key."""
        own = [parse_id(id.removeprefix(EVALUATOR_ID_PREFIX)) for id in ids if id.startswith(EVALUATOR_ID_PREFIX)]
        return self.filter(models.Q(sent_id__in=ids, sent_id__isnull=False) | models.Q(pk__in=own, sent_id=None))

    def on_sessions(self) -> Self:
        """Those that score a whole session. Worded as the partial index's condition is, so that the index is used."""
        return self.filter(session_id__gt="")

    def of_production(self, project_id: int) -> Self:
        return self.filter(is_of_production(project_id))


class _Join(models.ForeignObject):
    """A relation over columns that exist already. Migrations and forms do not see it."""

    def contribute_to_class(
        self, cls: type[models.Model], name: str, private_only: bool = False, **kwargs: Any
    ) -> None:
        super().contribute_to_class(cls, name, private_only=True, **kwargs)

    def get_joining_fields(self, reverse_join: bool = False) -> Any:
        return tuple(pair for pair in super().get_joining_fields(reverse_join) if pair[0].name != "project")

    def get_extra_restriction(self, alias: str, related_alias: str) -> Any:
        """Compare the projects in a way that hides the project's id from the planner.

        PostgreSQL takes a project that its statistics do not know to have one row, and reads all of it for each score.
        """
        own, other = next(pair for pair in super().get_joining_fields() if pair[0].name == "project")
        return Exact(other.get_col(alias), own.get_col(related_alias, models.BigIntegerField()) + 0)


class Score(models.Model):
    """A score may arrive before what it scores, so it refers to that by public id."""

    class Source(models.TextChoices):
        API = "API", "API"
        EVAL = "EVAL", "Evaluator"
        ANNOTATION = "ANNOTATION", "Person"

    project = models.ForeignKey(Project, models.CASCADE, related_name="scores", db_index=False)
    # The sender's id for it. Null for an evaluator's score.
    sent_id = models.CharField(max_length=255, null=True)  # noqa: DJ001
    name = models.CharField(max_length=MAX_NAME_LENGTH)
    data_type = models.CharField("type", max_length=12, choices=[*DATA_TYPE_CHOICES, (CORRECTION, "Correction")])
    # This is the value of a numeric or boolean score, or the number that a config gives to a label.
    number = models.FloatField(null=True)
    source = models.CharField(max_length=10, choices=Source)
    superseded = models.BooleanField(default=False)
    in_experiment = models.BooleanField(default=False)
    # The start of a categorical score's text, short enough for an index.
    label = models.CharField(max_length=MAX_NAME_LENGTH, default="")
    # How the evaluator's parameters or mapping differed from its own, as `Overrides.variant` words it.
    variant = models.CharField(max_length=MAX_VARIANT_LENGTH, default="")
    environment = models.CharField(max_length=40, default="default")
    timestamp = models.DateTimeField("time")

    trace_id = models.TextField(default="")
    span_id = models.TextField(default="")
    session_id = models.TextField(default="")
    experiment_id = models.TextField(default="")

    # For joins in queries. It finds nothing for a score on a trace or a session, or whose span has not arrived.
    observation = _Join(
        Observation,
        models.DO_NOTHING,
        from_fields=["project", "span_id", "trace_id"],
        to_fields=["project", "span_id", "trace_id"],
        null=True,
        editable=False,
        related_name="+",
    )

    execution = models.ForeignKey(Execution, models.CASCADE, null=True, related_name="scores")
    evaluator = models.ForeignKey(Evaluator, models.CASCADE, null=True, related_name="scores", db_index=False)
    config = models.ForeignKey(ScoreConfig, models.RESTRICT, null=True, related_name="scores", db_index=False)
    author = models.ForeignKey(settings.AUTH_USER_MODEL, models.SET_NULL, null=True, related_name="+", db_index=False)
    queue_id = models.TextField(default="")
    created_at = models.DateTimeField(default=timezone.now)
    updated_at = models.DateTimeField(default=timezone.now)

    # This is the value of a categorical or text score, and "True" or "False" for a boolean one.
    text = models.TextField(default="")
    comment = models.TextField(default="")
    metadata = JSONTextField(null=True)

    objects = ScoreQuerySet.as_manager()

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["project", "sent_id"], condition=models.Q(sent_id__isnull=False), name="one_score_per_id"
            )
        ]
        indexes = [
            models.Index(fields=["project", "trace_id", "span_id"], name="score_target"),
            models.Index(fields=["project", "timestamp", "id"], name="score_time"),
            models.Index(
                fields=[
                    "project",
                    "name",
                    "timestamp",
                    "superseded",
                    "in_experiment",
                    "evaluator",
                    "data_type",
                    "number",
                    "label",
                ],
                name="score_name",
            ),
            models.Index(fields=["project", "session_id"], condition=models.Q(session_id__gt=""), name="score_session"),
            models.Index(fields=["project", "name"], condition=models.Q(source="ANNOTATION"), name="score_by_people"),
            # These have few rows in most projects. A query repeats an index's condition, or the index is not used.
            models.Index(fields=["project", "experiment_id"], condition=OF_EXPERIMENT, name="score_experiment"),
            models.Index(fields=["project", "span_id"], condition=SENT_TO_SPAN, name="score_sent_to_span"),
            models.Index(fields=["config", "timestamp"], condition=models.Q(config__isnull=False), name="score_config"),
            models.Index(fields=["project", "timestamp"], condition=models.Q(superseded=True), name="score_superseded"),
            models.Index(fields=["project", "timestamp"], condition=OF_REVIEWER, name="score_reviewer"),
            models.Index(fields=["project", "timestamp"], condition=IS_CORRECTION, name="score_correction"),
            models.Index(fields=["project", "timestamp"], condition=HAS_WORDS, name="score_words"),
        ]

    def __str__(self) -> str:
        return self.name

    @staticmethod
    def values_of(score: ScoreValue) -> dict[str, Any]:
        return {
            "name": score.name,
            "data_type": score.data_type,
            "number": score.category_value if isinstance(score.value, str) else float(score.value),
            "text": "" if score.data_type is DataType.NUMERIC else str(score.value),
            "label": str(score.value)[:MAX_NAME_LENGTH] if score.data_type is DataType.CATEGORICAL else "",
            "comment": score.comment,
            "metadata": score.metadata,
            "config_id": int(score.config_id) if score.config_id else None,
        }

    @property
    def public_id(self) -> str:
        return self.sent_id or f"{EVALUATOR_ID_PREFIX}{self.pk}"

    @property
    def value(self) -> bool | float | str | None:
        if self.data_type == DataType.BOOLEAN:
            return bool(self.number)
        return self.number if self.data_type == DataType.NUMERIC else self.text
