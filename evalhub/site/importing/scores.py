"""Scores, their configs and comments, from records in Langfuse's shapes."""

from collections.abc import Collection, Sequence
from datetime import timedelta
from functools import cached_property
from urllib.parse import quote

from django.db.models import Max
from django.utils import timezone

from evalhub.db import SCORES, update_rows, write_transaction
from evalhub.lib.ids import parse_id
from evalhub.masking.masks import mask_of
from evalhub.prompts.models import Prompt
from evalhub.traces.ids import stored_id
from scoring.alerts.models import Alert
from scoring.executions.imported_scores import supersede_imported
from scoring.models import Score, ScoreConfig
from scoring.review.sent_items import as_stored, spans_of
from scoring.review.services import Subject, add_comment
from scoring.scores.api.configs import ScoreConfigSerializer
from scoring.scores.models import EVALUATOR_ID_PREFIX
from scoring.scores.sent import store_scores
from scoring.scores.services import save_config

from .copying import IMPORTS, Change, Kind, date_of, first_number, owner_among, states_by_number
from .prompts import PromptIds
from .remote import Json, SourceError

_SETTINGS = ("name", "description", "data_type", "min_value", "max_value", "categories", "is_archived")
_SUBJECTS = {"trace": "traceId", "observation": "observationId", "session": "sessionId", "experiment": "datasetRunId"}
_WATCHED = "An alert would count it as recent. Import again once the alert's window has passed, or switch that off."


class Configs(Kind):
    name = "score configs"

    def find(self, record: Json) -> str:
        """Langfuse lets configs share a name. Here one with the same type stands for them all."""
        same = self.project.score_configs.filter(name=record["name"], data_type=record["dataType"])
        if record.get("isArchived"):
            return first_number(same.filter(created_at=date_of(record, "createdAt")))
        return first_number(same.filter(is_archived=False))

    def states(self, local_ids: Collection[str]) -> dict[str, object]:
        return states_by_number(self.project.score_configs.all(), local_ids, *_SETTINGS, "lower_is_better")

    def write_one(self, change: Change) -> str:
        own = self.project.score_configs
        body = ScoreConfigSerializer(data={key: value for key, value in change.record.items() if value is not None})
        body.is_valid(raise_exception=True)
        config = own.filter(pk=parse_id(change.local_id)).first() or ScoreConfig(project=self.project)
        vars(config).update(dict.fromkeys(["min_value", "max_value", "categories"]) | body.validated_data)
        config.clean()
        with write_transaction(self.project.pk, IMPORTS):
            save_config(config)
            own.filter(pk=config.pk).update(created_at=date_of(change.record, "createdAt"))
        return str(config.pk)


class Scores(Kind):
    name = "scores"
    step = 100
    volatile = ("trace", "updatedAt")

    def read(self, given: Json) -> Json:
        """The newest shape has a subject and one value. The older ones have ids, a number and a text."""
        subject = given.get("subject") or {}
        target = {_SUBJECTS[subject["kind"]]: subject["id"]} if subject else {}
        record = given | ({"traceId": subject["traceId"]} if subject.get("traceId") else {}) | target
        if given.get("dataType") not in ("NUMERIC", "BOOLEAN") and given.get("stringValue") is not None:
            record |= {"value": given["stringValue"], "numberOfLabel": given.get("value")}
        if not isinstance(record.get("metadata"), dict | None):
            record["metadata"] = {"metadata": record["metadata"]}
        if record.get("traceId"):
            record |= {"sessionId": None, "datasetRunId": None}
        return record | {name: stored_id(record.get(name) or "") for name in ("traceId", "observationId")}

    def find(self, record: Json) -> str:
        """Another evalhub numbers its evaluators' scores as this one does."""
        id = str(record["id"])
        return f"imported-{self.copier.source}-{id}" if id.startswith(EVALUATOR_ID_PREFIX) else id

    def owner(self, record: Json) -> str:
        return owner_among(self.project, record["traceId"], session_id=record.get("sessionId"))

    def states(self, local_ids: Collection[str]) -> dict[str, object]:
        rows = self.project.scores.filter(sent_id__in=local_ids, sent_id__isnull=False)
        return {str(row[0]): row[1:] for row in rows.values_list("sent_id", "name", "number", "text", "comment")}

    def write(self, changes: Sequence[Change]) -> None:
        self.store(changes, [change.record for change in changes])

    def store(self, changes: Sequence[Change], bodies: list[Json]) -> None:
        configs = self.copier.local_ids(Configs, (body.get("configId") for body in bodies))
        existing = Configs(self.copier).states(configs.values())
        watched, allowed = self._watched_names(), []
        for change, body in zip(changes, bodies, strict=True):
            if (window := watched.get(body["name"])) and date_of(body, "timestamp") > timezone.now() - window:
                change.problem = _WATCHED
                continue
            config = configs.get(str(body.get("configId")))
            allowed.append((change, body | {"id": change.local_id, "configId": config if config in existing else None}))
        outcomes = store_scores(self.project, [body for _, body in allowed], imported=True)
        for (change, _), outcome in zip(allowed, outcomes, strict=True):
            change.problem = str(outcome) if isinstance(outcome, ValueError) else ""
        self._complete({change.local_id: (change, body) for change, body in allowed if not change.problem})

    def _complete(self, stored: dict[str, tuple[Change, Json]]) -> None:
        """Give them what a sender cannot: their dates, and the number that their label had in its config then."""
        rows = self.project.scores.filter(sent_id__in=stored, sent_id__isnull=False)
        updates, of_evaluators = [], []
        for row in rows.values("id", "sent_id", "source", "trace_id", "session_id", "data_type", "config", "number"):
            change, body = stored[str(row["sent_id"])]
            is_label = row["data_type"] == "CATEGORICAL" and row["config"]
            number = self._number_of_label(change, row["number"]) if is_label else row["number"]
            dates = {"created_at": date_of(body, "createdAt", "timestamp")}
            dates["updated_at"] = date_of(body, "updatedAt", "createdAt", "timestamp")
            updates.append({"id": row["id"], "number": number} | dates)
            of_evaluators += [dict(row)] if row["source"] == Score.Source.EVAL else []
        with write_transaction(self.project.pk, SCORES):
            update_rows(Score, updates)
            supersede_imported(self.project.pk, of_evaluators)

    @cached_property
    def _former_numbers(self) -> dict[tuple[str, str], float]:
        """By config and label, for the labels that their config has no more."""
        return {}

    def _number_of_label(self, change: Change, present: float | None) -> float | None:
        """Only the older shape has it."""
        record = change.record
        if (stated := record.get("numberOfLabel")) is not None or present is not None:
            return present if stated is None else float(stated)
        if (key := (record["configId"], record["value"])) not in self._former_numbers:
            try:
                older = self.remote.get(f"/api/public/v2/scores/{quote(record['id'], safe='')}")
                self._former_numbers[key] = float(older["value"])
            except (SourceError, LookupError, TypeError):
                change.problem = "It was stored without a number, since its config has its label no more."
        return self._former_numbers.get(key)

    def _watched_names(self) -> dict[str, timedelta]:
        """For the names that alerts watch, how far back those look."""
        alerts = Alert.objects.filter(project=self.project, enabled=True, measure=Alert.Measure.SCORE)
        windows = alerts.values_list("score").annotate(Max("window_seconds")).order_by()
        return {name: timedelta(seconds=seconds) for name, seconds in windows}


class Comments(Kind):
    name = "comments"
    volatile = ("updatedAt",)

    def owner(self, record: Json) -> str:
        ids = {record["objectType"].lower(): record["objectId"]}
        if "observation" in ids and spans_of(self.project.pk, "observation", stored_id(ids["observation"])).exists():
            return ""
        return owner_among(self.project, ids.get("trace"), ids.get("observation"), ids.get("session"))

    def find(self, record: Json) -> str:
        try:
            subject, text = self._subject(record), mask_of(self.project.pk).text(record["content"])
        except ValueError:
            return ""
        on = {"prompt": subject} if isinstance(subject, Prompt) else subject.lookup
        return first_number(self.project.comments.filter(created_at=date_of(record, "createdAt"), text=text, **on))

    def states(self, local_ids: Collection[str]) -> dict[str, object]:
        return states_by_number(self.project.comments.all(), local_ids, "text")

    def write_one(self, change: Change) -> str:
        record, mask, id = change.record, mask_of(self.project.pk), parse_id(change.local_id)
        text, author = mask.text(record["content"]), mask.id(record.get("authorUserId") or "")[:255]
        with write_transaction(self.project.pk, IMPORTS):
            id = id if change.is_here else add_comment(self.project, self._subject(record), text, None, author).pk
            self.project.comments.filter(pk=id).update(text=text, created_at=date_of(record, "createdAt"))
        return str(id)

    def _subject(self, record: Json) -> Subject | Prompt:
        kind, id = record["objectType"].lower(), record["objectId"]
        if kind == "prompt":
            if prompt := self.project.prompts.filter(pk=self.copier.local_number(PromptIds, id)).first():
                return prompt
        elif span := spans_of(self.project.pk, kind, as_stored(self.project.pk, kind, id)).first():
            return Subject.of(span, kind)
        raise ValueError(f"The {kind} that it is on is not here.")
