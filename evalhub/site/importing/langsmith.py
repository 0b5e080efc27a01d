"""Reads a workspace through LangSmith's API."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Any
from uuid import UUID

import click

from scoring.langsmith.ids import Kind as IdKind
from scoring.langsmith.tracing_projects import count_examples, tracing_projects

from . import langsmith_hub as hub
from . import langsmith_records as records
from .datasets import oldest_first
from .experiments import Results
from .item_versions import ItemVersions
from .paging import ByCursor, ByOffset, Listing
from .remote import Json, Remote, SourceError
from .running import Import
from .traces import copy_missing_files

_RUN_FIELDS = [
    *("id", "trace_id", "parent_run_id", "session_id", "reference_example_id", "name", "run_type", "status", "error"),
    *("start_time", "end_time", "first_token_time", "inputs", "outputs", "extra", "events", "tags", "s3_urls"),
    *("prompt_tokens", "completion_tokens", "total_tokens", "prompt_cost", "completion_cost", "total_cost"),
]
_NOT_OF_EVALHUB = (
    "LangSmith's API does not give configs, comments, corrections, prompts, evaluators, rules or archived items. "
    "Of what other SDKs sent, it leaves out experiments, users, environments, levels, finer types and the traces' "
    "own fields. "
    "`evalhub import langfuse` brings these, into a project that has not had this import."
)


@dataclass
class _RunQuery(ByCursor):
    def ask(self, **paging: object) -> tuple[list[Any], str | None]:
        answer = self.remote.post(self.path, **self.query, **paging)
        return answer["runs"], (answer.get("cursors") or {}).get("next")


def _is_since(session: Json, since: str) -> bool:
    latest = max(str(session.get(name) or "") for name in ("start_time", "end_time", "last_run_start_time"))
    return (latest or since) >= since.removesuffix("Z")


class LangSmith:
    settings_path = "/settings"
    command = "langsmith"

    def __init__(self, address: str, secret: str, workspace_id: str | None, names: tuple[str, ...]) -> None:
        self.secret, self._names, self._is_evalhub = secret.strip(), set(names), False
        workspace = {"X-Tenant-Id": workspace_id.strip()} if workspace_id else {}
        self.remote = Remote(address, {"X-API-Key": self.secret} | workspace)

    def identify(self) -> tuple[str, str]:
        workspace = self.remote.get(self.settings_path)
        self._is_evalhub = bool(IdKind.WORKSPACE.number(UUID(workspace["id"])))
        self.origin = self.remote.address, workspace["id"]
        if self._is_evalhub:
            self.origin = re.sub("/api/langsmith(/api)?(/v1)?$", "", self.remote.address), workspace.get("slug", "")
        return workspace["id"], workspace["display_name"]

    def copy(self, job: Import) -> None:
        job.files_path = "/media"
        copy_missing_files(job)
        sessions = self._chosen(job.each(records.Sessions, self._listed("/sessions")))
        sessions = [one for one in sessions if not one.get("reference_dataset_id") or _is_since(one, job.since)]
        datasets = job.each(records.Datasets, self._listed("/datasets"))
        job.read_whole(records.Datasets, datasets)
        for dataset in datasets:
            own = [one for one in sessions if one.get("reference_dataset_id") == dataset["id"]]
            versions = ItemVersions(job, records.Examples, dataset["id"], partial(self._examples, dataset))
            versions.copy(records.ExperimentSessions, own)
        job.read_whole(records.Sessions, [one for one in sessions if not one.get("reference_dataset_id")])
        job.read_whole(records.ExperimentSessions, [one for one in sessions if one.get("reference_dataset_id")])

        # An evalhub also has runs that are in no tracing project, and lists them all if none is named.
        scopes = [{}] if self._is_evalhub and not self._names else [{"session": [one["id"]]} for one in sessions]
        fields = [*_RUN_FIELDS, "thread_id"] if self._is_evalhub else _RUN_FIELDS
        for scope in scopes:
            runs = _RunQuery(self.remote, "/runs/query", scope | {"start_time": job.since, "select": fields})
            job.read(records.Runs, runs, lambda page: job.copy(Results, records.results_among(job, page)))
        imported = job.copies(records.ExperimentSessions).exclude(state="").values_list("local_id", flat=True)
        for home in tracing_projects(job.project).filter(is_uncounted=True, experiment__public_id__in=imported):
            count_examples(home)
        for scope in scopes if self._names else [{}]:
            job.read(records.Feedback, self._listed("/feedback", min_created_at=job.since, **scope))
        if not self._is_evalhub:
            self._copy_hub(job)
        else:
            job.absent.append(_NOT_OF_EVALHUB)

    def _listed(self, path: str, **query: Any) -> Listing:
        return ByOffset(self.remote, path, query)

    def _examples(self, dataset: Json, moment: datetime | None) -> Iterator[Any]:
        as_of = {"as_of": moment.isoformat()} if moment else {}
        examples = self._listed("/examples", dataset=dataset["id"], select=records.EXAMPLE_FIELDS, **as_of)
        return oldest_first(examples, "created_at", is_newest_first=False)

    def _chosen(self, sessions: list[Json]) -> list[Json]:
        """Experiments always come, with their datasets."""
        if unknown := self._names - {one.get("name") for one in sessions}:
            raise click.ClickException(f"The workspace has no project “{min(unknown)}”.")
        names = self._names
        return [one for one in sessions if not names or one.get("name") in names or one.get("reference_dataset_id")]

    def _copy_hub(self, job: Import) -> None:
        job.read_whole(hub.FeedbackConfigs, self._whole("/feedback-configs"))
        query = {"is_public": False, "is_archived": False}
        job.read_whole(hub.Prompts, ByOffset(self.remote, "/repos/", query, records_of=lambda answer: answer["repos"]))
        rules = job.each(hub.Rules, self._whole("/runs/rules"))
        job.read_whole(hub.Evaluators, (one for rule in rules for one in hub.evaluators_of(rule)))
        job.read_whole(hub.Rules, rules)

    def _whole(self, path: str) -> Iterator[Json]:
        """A list that comes in one answer."""
        if not isinstance(answer := self.remote.get(path), list):
            raise SourceError(f"{path} did not answer with a list.")
        yield from answer
