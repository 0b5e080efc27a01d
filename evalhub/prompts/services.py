"""Versioned prompt templates, as the SDK's `get_prompt` fetches them and experiments run them."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from django.core.exceptions import ValidationError
from django.utils import timezone

from evalhub.db import write_transaction
from evalhub.lib.text import dump_json
from evalhub.projects import audit

from .including import (
    MAX_SIZE,
    keeping_includers_whole,
    references_of,
    refuse_malformed_tags,
    resolved,
    versions_called,
)
from .models import LATEST, Prompt
from .templating import fill, variables_in

_LABEL = re.compile(r"[a-z0-9_.-]{1,36}")


@contextmanager
def _changing(project_id: int, name: str) -> Iterator[None]:
    with write_transaction(project_id, "prompts"), keeping_includers_whole(project_id, name):
        yield


def add_version(prompt: Prompt, tags: list[str] | None = None, *, is_new_text: bool = False) -> Prompt:
    """Save it as the next version of its name. Its labels move to it from the earlier ones.

    The tags replace those of all versions. Without any, it has its own or else those of the earlier ones.
    New text may have no malformed include tag. A version that is copied from elsewhere is kept as it was.
    """
    check_content(prompt)
    if is_new_text:
        refuse_malformed_tags(prompt)
    with _changing(prompt.project_id, prompt.name):
        last = prompt.siblings.order_by("-version").first()
        if last and last.is_chat != prompt.is_chat:
            raise ValidationError(f"“{prompt.name}” is a {last.type} prompt, and all its versions must be.")
        labels, prompt.labels = prompt.labels, []
        prompt.version = last.version + 1 if last else 1
        prompt.tags = list(dict.fromkeys(prompt.tags or (last.tags if last else []) if tags is None else tags))
        prompt.has_includes = bool(references_of(prompt))
        prompt.siblings.exclude(tags=prompt.tags).update(tags=prompt.tags, updated_at=timezone.now())
        prompt.save()
        _move(prompt, [*_checked(labels), LATEST])
        resolved(prompt)
    return prompt


def delete_versions(project_id: int, name: str, version: int | None = None, label: str | None = None) -> int:
    """Delete one version, or all, and return how many. Raises ValidationError if another prompt includes one."""
    with _changing(project_id, name):
        doomed = versions_called(project_id, name, version, label)
        if count := doomed.count():
            doomed.only("pk").delete()
            audit.record(project_id, f"Deleted {count:,} of the versions of the prompt “{name}”")
        if (last := versions_called(project_id, name).order_by("-version").first()) and LATEST not in last.labels:
            _move(last, [*last.labels, LATEST])
    return count


@contextmanager
def locking_labels(prompt: Prompt) -> Iterator[None]:
    """Within this, the prompt has its present labels, and nobody else can move them."""
    with _changing(prompt.project_id, prompt.name):
        if not prompt.siblings.filter(pk=prompt.pk).exists():
            raise ValidationError(f"{prompt} has just been deleted.")
        prompt.refresh_from_db()
        yield


def set_labels(prompt: Prompt, labels: Iterable[str]) -> None:
    """Call this within `locking_labels`."""
    _move(prompt, [*_checked(labels), *({LATEST} & set(prompt.labels))])


def _checked(labels: Iterable[str]) -> list[str]:
    wanted = list(dict.fromkeys(label for label in labels if label != LATEST))
    if not all(map(_LABEL.fullmatch, wanted)):
        raise ValidationError("A label has up to 36 lower-case letters, digits, dots, dashes and underscores.")
    return wanted


def _move(prompt: Prompt, labels: list[str]) -> None:
    others = prompt.siblings.exclude(pk=prompt.pk).exclude(labels=[]).only("labels")
    changes = [(other, [label for label in other.labels if label not in labels]) for other in others]
    for version, wanted in [*changes, (prompt, labels)]:
        if version.labels != wanted:
            version.labels, version.updated_at = wanted, timezone.now()
            version.save(update_fields=["labels", "updated_at"])


def check_content(prompt: Prompt) -> None:
    content = prompt.content
    if len(dump_json([content, prompt.config])) > MAX_SIZE:
        raise ValidationError("A prompt has at most 1 MiB.")
    if not content or not isinstance(content, str | list):
        raise ValidationError("A prompt is text, or a list of messages, and not empty.")
    for number, message in enumerate(content if prompt.is_chat else [], 1):
        keys = ["name"] if isinstance(message, dict) and message.get("type") == "placeholder" else ["role", "content"]
        if not isinstance(message, dict) or not all(isinstance(message.get(key), str) for key in keys):
            raise ValidationError(f"Message {number} needs a role and a content, or the type “placeholder” and a name.")


def variables_of(prompt: Prompt) -> list[str]:
    texts = ("{{" + m["name"] + "}}" if m.get("type") == "placeholder" else m["content"] for m in prompt.messages)
    return variables_in(texts)


def render(prompt: Prompt, input: Any) -> list[dict[str, str]]:
    """An object's keys are the variables. `input`, or a prompt's only variable, is all of it. Raises ValueError."""
    names = variables_of(prompt)
    values = {"input": input} | (
        input if isinstance(input, dict) else dict.fromkeys(names[:1] * (len(names) == 1), input)
    )
    if missing := [name for name in names if name not in values]:
        raise ValueError("The item's input has no value for {{" + missing[0] + "}}.")
    messages = []
    for message in prompt.messages:
        if message.get("type") != "placeholder":
            messages.append({"role": message["role"], "content": fill(message["content"], values)})
            continue
        given = values.get(message["name"])
        if not isinstance(given, list) or not all(
            isinstance(one, dict) and {"role", "content"} <= one.keys() for one in given
        ):
            raise ValueError(f"The placeholder {message['name']} needs a list of messages.")
        messages += given
    return messages
