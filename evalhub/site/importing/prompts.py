"""Prompts, each with all its versions. A version keeps its number, since applications and other prompts name it."""

from collections import defaultdict
from collections.abc import Collection
from urllib.parse import quote

from django.core.exceptions import ValidationError

from evalhub.db import write_transaction
from evalhub.lib.text import dump_json
from evalhub.prompts.including import references_of, resolved
from evalhub.prompts.models import LATEST, Prompt
from evalhub.prompts.services import add_version, check_content, locking_labels, set_labels

from .copying import IMPORTS, Change, Copier, Kind, date_of, first_number, reason, states_by_number
from .models import Copy, short_key
from .remote import Json, SourceError

_MAX_NAME_LENGTH = 200
# The kind of the rows that hold, in place of a local id, how many versions a prompt has at the source.
_VERSION_COUNTS = "version counts"


class Prompts(Kind):
    """The record is an entry of Langfuse's list. Only for one that is new or changed are the versions fetched."""

    name = "prompts"

    def key(self, given: Json) -> str:
        return str(given["name"])

    def read(self, given: Json) -> Json:
        row: Json = {"project": self.project, "source": self.copier.source, "kind": _VERSION_COUNTS}
        count = {"local_id": str(len(self.numbers(given)))}
        Copy.objects.update_or_create(**row, key=short_key(self.key(given)), defaults=count)
        return given

    def states(self, local_ids: Collection[str]) -> dict[str, object]:
        found = defaultdict(list)
        rows = self.project.prompts.filter(name__in=local_ids).order_by("version")
        for name, *state in rows.values_list("name", "version", "labels", "tags"):
            found[name].append(state)
        return dict(found)

    def numbers(self, record: Json) -> list[int]:
        return sorted(record["versions"])

    def version(self, record: Json, number: int) -> Json:
        """With the tags that include other prompts left in it."""
        return self._get(record["name"], version=number, resolve=False)

    def _get(self, name: str, **query: object) -> Json:
        return self.remote.get(f"/api/public/v2/prompts/{quote(name, safe='')}", **query)

    def write_one(self, change: Change) -> str:
        if len(name := change.local_id) > _MAX_NAME_LENGTH:
            raise ValueError(f"A prompt's name has at most {_MAX_NAME_LENGTH} characters.")
        for number in self.numbers(change.record):
            try:
                self._write_version(name, number, self.version(change.record, number))
            except (ValidationError, SourceError, ValueError) as error:
                change.problem = change.problem or f"Version {number} is missing. {reason(error)}"
        return name

    def _write_version(self, name: str, number: int, given: Json) -> None:
        versions, tags = self.project.prompts.filter(name=name), given.get("tags") or []
        if not versions.filter(version=number).exists():
            self._refuse_other_includes(
                Prompt(project=self.project, name=name, version=number, content=given["prompt"])
            )
        with write_transaction(self.project.pk, IMPORTS):
            if (prompt := versions.filter(version=number).first()) is None:
                note, config = given.get("commitMessage") or "", given.get("config")
                prompt = Prompt(project=self.project, name=name, content=given["prompt"], note=note)
                prompt.config, prompt.created_at = {} if config is None else config, date_of(given, "createdAt")
                add_version(prompt, tags)
                versions.filter(pk=prompt.pk).update(version=number)
                _mark_latest(prompt)
                self.copier.written[PromptIds.name] += 1
            elif dump_json(prompt.content) != dump_json(given["prompt"]):
                raise ValueError("The source has another text under this number than it had before.")
            with locking_labels(prompt):
                set_labels(prompt, given.get("labels") or [])
                versions.exclude(tags=tags).update(tags=tags)
        if given.get("id"):
            self.copier.copy(PromptIds, [{"id": given["id"], "name": name, "version": number}])

    def _refuse_other_includes(self, prompt: Prompt) -> None:
        """A tag may name a version or a label that this project has given to another text."""
        check_content(prompt)
        if references_of(prompt):
            here, there = resolved(prompt).content, self._get(prompt.name, version=prompt.version)["prompt"]
            if dump_json(here) != dump_json(there):
                raise ValueError("It includes a prompt that has another text here than at the source.")


def count_versions(copier: Copier) -> int:
    """At the source, also of the prompts that were not written."""
    counts = Copy.objects.filter(project=copier.project, source=copier.source, kind=_VERSION_COUNTS)
    return sum(map(int, counts.values_list("local_id", flat=True)))


def _mark_latest(added: Prompt) -> None:
    """A version that had to wait for a prompt that it includes is added after those with higher numbers."""
    if (newest := added.siblings.latest("version")).pk != added.pk:
        added.siblings.filter(pk=added.pk).update(labels=[])
        added.siblings.filter(pk=newest.pk).update(labels=[*newest.labels, LATEST])


class PromptIds(Kind):
    """Remembers the source's id of each version, by which comments name it."""

    name = "prompt versions"
    is_guarded = False

    def find(self, record: Json) -> str:
        return first_number(self.project.prompts.filter(name=record["name"], version=record["version"]))

    def states(self, local_ids: Collection[str]) -> dict[str, object]:
        return states_by_number(self.project.prompts.all(), local_ids)

    def write_one(self, change: Change) -> str:
        return self.find(change.record)
