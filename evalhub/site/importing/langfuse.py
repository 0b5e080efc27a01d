"""Reads a project through Langfuse's API. Where a server lacks a newer endpoint, the older one is read."""

import base64
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property, partial
from typing import Any
from urllib.parse import quote

from evalhub.lib.text import as_text
from rules.older_api import OlderEvaluatorBody

from .datasets import Datasets, Items, oldest_first
from .evaluation import Evaluators, Modules, Rules, validated
from .experiments import Experiments, Results, expect_as_many
from .item_versions import ItemVersions
from .paging import ByCursor, ByNumber, Listing
from .prompts import Prompts
from .remote import Json, Remote, SourceError
from .running import BEGINNING, Import
from .scores import Comments, Configs, Scores
from .traces import Observations, Traces, copy_missing_files

_API = "/api/public"
_OBSERVATION_FIELDS = "core,basic,time,io,metadata,model,usage,prompt,trace_context"
# Langfuse cuts a value of an observation's metadata off at this length, unless it is asked for by its key.
_CUT_LENGTH = 200
_MAX_REMEMBERED_KEYS = 50
_ALL_EXPERIMENTS = {"fromStartTime": BEGINNING, "fields": "core,metadata"}
_OF_EXPERIMENTS = {"column": "isExperimentItemRootSpan", "type": "boolean", "operator": "=", "value": True}


@dataclass
class _WholeObservations(ByCursor):
    """A page with a value that may have been cut is asked for again, and later pages ask for that key at once."""

    expanded: set[str] = field(default_factory=set)

    def ask(self, **paging: object) -> tuple[list[Any], str | None]:
        if len(self.expanded) > _MAX_REMEMBERED_KEYS:
            self.expanded.clear()
        while True:
            keys = {"expandMetadata": ",".join(sorted(self.expanded))} if self.expanded else {}
            records, cursor = super().ask(**paging, **keys)
            if not (cut := {key for record in records for key in _long_keys(record)} - self.expanded):
                return records, cursor
            self.expanded |= cut


def _long_keys(record: Any) -> Iterator[str]:
    metadata = record.get("metadata") if isinstance(record, dict) else None
    for key, value in metadata.items() if isinstance(metadata, dict) else ():
        if len((as_text(value) or "").encode()) >= _CUT_LENGTH:
            yield key


class _RunResults(Results):
    """The items of a dataset run, as older servers call an experiment's results."""

    def key(self, given: Json) -> str:
        return super().key(self.read(given))

    def read(self, given: Json) -> Json:
        if "datasetRunId" not in given:
            return given
        ids = {"experimentId": given["datasetRunId"], "experimentItemId": given["datasetItemId"]}
        return ids | {"traceId": given["traceId"], "id": given.get("observationId"), "createdAt": given["createdAt"]}


class _OlderEvaluators(Evaluators):
    def body(self, record: Json) -> Json:
        return validated(self, OlderEvaluatorBody, record)


class _OlderRules(Rules):
    """Such a rule has one evaluator, and may have experiments as its target."""

    def read(self, given: Json) -> Json:
        assignment = {"evaluatorId": given["evaluator"]["id"], "variableMapping": given.get("mapping") or None}
        record = given | {"evaluatorAssignments": [assignment]}
        if given.get("target") == "experiment":
            record |= {"target": "observation", "filter": [_OF_EXPERIMENTS, *(given.get("filter") or [])]}
        return record


def _recent(job: Import, experiments: list[Json]) -> list[Json]:
    """Those that were made or added to in the period that is read."""
    names = ("createdAt", "updatedAt", "startTime", "endTime")
    return [one for one in experiments if max(str(one.get(name) or "") for name in names) >= job.since.rstrip("Z")]


def _runs_path(dataset: Json) -> str:
    return f"datasets/{quote(str(dataset.get('name')), safe='')}/runs"


class Langfuse:
    settings_path = "/api/langsmith/settings"
    command = "langfuse"

    def __init__(self, address: str, public_key: str, secret: str) -> None:
        self.secret = secret.strip()
        token = base64.b64encode(f"{public_key.strip()}:{self.secret}".encode()).decode()
        self.remote = Remote(address, {"Authorization": f"Basic {token}"})

    def identify(self) -> tuple[str, str]:
        project = self.remote.get(f"{_API}/projects")["data"][0]
        self.origin = self.remote.address, project["id"]
        return project["id"], project["name"]

    def copy(self, job: Import) -> None:
        copy_missing_files(job)
        job.read_whole(Configs, self._numbered("score-configs"))
        job.read_whole(Prompts, self._numbered("v2/prompts"), in_rounds=True)
        datasets = job.each(Datasets, self._numbered("v2/datasets"))
        job.read_whole(Datasets, datasets)
        experiments = self._experiments(job, datasets)
        for dataset in datasets:
            own = [one for one in experiments if one.get("datasetId") == dataset["id"]]
            ItemVersions(job, Items, dataset["id"], partial(self._items, dataset)).copy(Experiments, own)
        self._copy_traces(job)
        job.read_whole(Experiments, experiments)
        self._copy_results(job, experiments, datasets)
        if self._is_evalhub:
            self._copy_totals(job)
        self._copy_scores(job)
        job.read(Comments, self._numbered("comments"))
        self._copy_evaluation(job)

    @cached_property
    def _is_evalhub(self) -> bool:
        return self.remote.offers("/api/v1/modules")

    def _numbered(self, path: str, dated: tuple[str, str] | None = None, **query: Any) -> Listing:
        return ByNumber(self.remote, f"{_API}/{path}", query, dated=dated)

    def _cursored(self, path: str, **query: Any) -> Listing:
        return ByCursor(self.remote, f"{_API}/{path}", query)

    def _offered(self, *listings: Listing) -> Listing:
        """The first that the source has, or else the last."""
        return next((one for one in listings[:-1] if self.remote.offers(one.path, **one.query)), listings[-1])

    def _count(self, job: Import, name: str, listing: Listing) -> bool:
        """Only the older lists say how long they are."""
        with suppress(SourceError, LookupError, TypeError):
            job.totals[name] = int(self.remote.get(listing.path, **listing.query, limit=1)["meta"]["totalItems"])
        return name in job.totals

    def _copy_traces(self, job: Import) -> None:
        """Every list is given a lower bound, since without one a server may search only the last days."""
        older = self._numbered("observations", ("startTime", "toStartTime"), fromStartTime=job.since)
        query = {"fromStartTime": job.since, "fields": _OBSERVATION_FIELDS}
        if self._is_evalhub:
            # An older one refuses this group.
            with suppress(SourceError):
                self.remote.get(f"{_API}/v2/observations", fields="original", limit=1)
                query["fields"] += ",original"
        newer = _WholeObservations(self.remote, f"{_API}/v2/observations", query, largest=500)
        self._count(job, Observations.name, older)
        job.read(Observations, self._offered(newer, older))

        query = {"fromTimestamp": job.since, "orderBy": "timestamp.desc", "fields": "core,io"}
        traces = self._numbered("traces", ("timestamp", "toTimestamp"), **query)
        # The newest servers have no list of traces. Their observations carry the traces' fields.
        if self._count(job, Traces.name, traces) or self.remote.offers(traces.path, **query):
            job.read(Traces, traces)

    def _items(self, dataset: Json, moment: datetime | None) -> Iterator[Any]:
        version = {"version": moment.isoformat()} if moment else {}
        items = self._numbered("dataset-items", None, datasetName=dataset.get("name"), **version)
        return oldest_first(items, "createdAt", is_newest_first=True)

    @cached_property
    def _has_experiments(self) -> bool:
        """Older servers have only each dataset's runs."""
        return self.remote.offers(f"{_API}/experiments", **_ALL_EXPERIMENTS)

    def _experiments(self, job: Import, datasets: list[Json]) -> list[Json]:
        if self._has_experiments:
            found = job.each(Experiments, self._cursored("experiments", **_ALL_EXPERIMENTS))
        else:
            found = [run for one in datasets for run in job.each(Experiments, self._numbered(_runs_path(one)))]
        return _recent(job, found) if job.is_partial else found

    def _copy_results(self, job: Import, experiments: list[Json], datasets: list[Json]) -> None:
        """The source dates a result by its trace, which may be older than the experiment."""
        if self._has_experiments:
            query = {"fromStartTime": BEGINNING, "fields": "core,io,itemMetadata"}
            for scope in [{"experimentId": run["id"]} for run in experiments] if job.is_partial else [{}]:
                job.read(Results, self._cursored("experiment-items", **query, **scope))
            return
        for dataset in datasets:
            for run in (one for one in experiments if one.get("datasetId") == dataset["id"]):
                job.read_whole(_RunResults, self._run_items(_runs_path(dataset), run), run["id"])

    def _copy_totals(self, job: Import) -> None:
        """Only an evalhub knows how many results an experiment should have had."""
        with job.noting_failures(Experiments):
            for summary in ByCursor(self.remote, "/api/v1/experiments", largest=20):
                expect_as_many(job, summary)

    def _run_items(self, path: str, run: Json) -> Iterator[Json]:
        yield from self.remote.get(f"{_API}/{path}/{quote(str(run.get('name')), safe='')}").get("datasetRunItems", [])

    def _copy_scores(self, job: Import) -> None:
        dated = ("timestamp", "toTimestamp")
        older = [self._numbered(path, dated, fromTimestamp=job.since) for path in ("v2/scores", "scores")]
        newest = self._cursored("v3/scores", fromTimestamp=job.since, fields="details,subject,annotation")
        self._count(job, Scores.name, older[0])
        job.read(Scores, self._offered(newest, *older))

    def _copy_evaluation(self, job: Import) -> None:
        if self._is_evalhub:
            job.read_whole(Modules, ByCursor(self.remote, "/api/v1/modules"), in_rounds=True)
        if self.remote.offers(f"{_API}/v2/evaluators"):
            job.read_whole(Evaluators, self._cursored("v2/evaluators"))
            job.read_whole(Rules, self._cursored("v2/evaluation-rules"))
        else:
            job.read_whole(_OlderEvaluators, self._numbered("unstable/evaluators"))
            job.read_whole(_OlderRules, self._numbered("unstable/evaluation-rules"))
