"""Prompts that include text prompts, with Langfuse's tags: `@@@langfusePrompt:name=tone|label=production@@@`."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from typing import NamedTuple, TypedDict

from django.core.exceptions import ValidationError

from evalhub.traces.filters.expressions import Holds

from .models import Prompt, PromptQuerySet

# A prompt and four levels below it, as in Langfuse.
MAX_LEVELS = 5
MAX_SIZE = 2**20
_MAX_REFERENCES = 100
_TAG = re.compile(r"@@@langfusePrompt:name=([^|\n]{1,200})\|(?:version=([0-9]{1,9})|label=([^|@\n]{1,36}))@@@")
_LIKE_A_TAG = re.compile(r"@@@langfusePrompt:[^@\n]{0,300}@{0,3}", re.IGNORECASE)


class Reference(NamedTuple):
    """What a tag names: a version by its number or by its label."""

    name: str
    version: int | None
    label: str | None

    @classmethod
    def of(cls, tag: re.Match[str]) -> "Reference":
        return cls(tag[1], int(tag[2]) if tag[2] else None, tag[3])

    def __str__(self) -> str:
        return f"the version of “{self.name}” labelled {self.label}" if self.label else f"“{self.name}” v{self.version}"


class Node(TypedDict):
    id: str
    name: str
    version: int


class Graph(TypedDict):
    root: Node
    # What each version includes, by its id.
    dependencies: dict[str, list[Node]]


class _Filled(NamedTuple):
    content: str | list[dict[str, str]]
    levels: int
    # The names of the prompts in it, at any depth.
    names: frozenset[str]


def _texts(prompt: Prompt) -> list[str]:
    return [message["content"] for message in prompt.messages if message.get("type") != "placeholder"]


def references_of(prompt: Prompt) -> list[Reference]:
    return list(dict.fromkeys(Reference.of(tag) for text in _texts(prompt) for tag in _TAG.finditer(text)))


def refuse_malformed_tags(prompt: Prompt) -> None:
    """Such a tag includes nothing, and would reach the model as it is."""
    for text in _texts(prompt):
        if found := _LIKE_A_TAG.search(_TAG.sub("\n", text)):
            raise ValidationError(
                f"The tag “{found[0]}” cannot be read. Write it as @@@langfusePrompt:name=tone|label=production@@@ "
                "or @@@langfusePrompt:name=tone|version=2@@@."
            )


def versions_called(project_id: int, name: str, version: int | None = None, label: str | None = None) -> PromptQuerySet:
    """The versions of a name, or only the one with this number or label."""
    versions = Prompt.objects.filter(project_id=project_id, name=name)
    versions = versions if version is None else versions.filter(version=version)
    return versions if label is None else versions.filter(Holds("labels", label))


class Resolver:
    """It reads and fills each included version once, so it must not outlive a change of the prompts."""

    def __init__(self, project_id: int) -> None:
        self._project_id = project_id
        self._found: dict[Reference, Prompt | None] = {}
        self._filled: dict[int, _Filled] = {}
        self._dependencies: dict[str, list[Node]] = {}

    def resolve(self, prompt: Prompt) -> Prompt:
        """A copy in which each tag is replaced by its text. Raises ValidationError."""
        filled, whole = self._fill(prompt, ()), copy(prompt)
        if prompt.name in filled.names:
            raise ValidationError(f"{prompt} would include another version of itself.")
        whole.content = filled.content
        return whole

    def graph(self, root: Prompt) -> Graph | None:
        """What resolving this prompt has included."""
        return {"root": _node(root), "dependencies": self._dependencies} if self._dependencies else None

    def _fill(self, prompt: Prompt, above: tuple[Prompt, ...]) -> _Filled:
        path = (*above, prompt)
        if prompt in above:
            raise ValidationError(f"Prompts would include each other in a circle: {' → '.join(map(str, path))}.")
        known = self._filled.get(prompt.pk)
        if len(above) + (known.levels if known else 1) > MAX_LEVELS:
            raise ValidationError(f"{path[0]} would have more than {MAX_LEVELS} levels of prompts, through {prompt}.")
        if known:
            return known
        if len(references := references_of(prompt)) > _MAX_REFERENCES:
            raise ValidationError(f"A prompt includes at most {_MAX_REFERENCES} others.")
        included = {reference: self._find(reference, prompt) for reference in references}
        parts = {reference: self._fill(other, path) for reference, other in included.items()}
        if included:
            self._dependencies[str(prompt.pk)] = [_node(other) for other in included.values()]
        self._filled[prompt.pk] = _Filled(
            _replace_tags(prompt, {reference: str(part.content) for reference, part in parts.items()}),
            1 + max((part.levels for part in parts.values()), default=0),
            frozenset(one.name for one in parts).union(*(part.names for part in parts.values())),
        )
        return self._filled[prompt.pk]

    def _find(self, reference: Reference, within: Prompt) -> Prompt:
        if reference not in self._found:
            self._found[reference] = versions_called(self._project_id, *reference).first()
        if (found := self._found[reference]) is None:
            raise ValidationError(f"{within} includes {reference}, which is missing.")
        if found.is_chat:
            raise ValidationError(f"{within} includes the chat prompt {found}. Only a text prompt can be included.")
        return found


def _node(prompt: Prompt) -> Node:
    return {"id": str(prompt.pk), "name": prompt.name, "version": prompt.version}


def _replace_tags(prompt: Prompt, texts: dict[Reference, str]) -> str | list[dict[str, str]]:
    """The size is counted while it grows, since a few short prompts can multiply to gigabytes."""
    size = 0

    def text_of(tag: re.Match[str]) -> str:
        nonlocal size
        size += len(text := texts[Reference.of(tag)])
        if size > MAX_SIZE:
            raise ValidationError(f"{prompt} would include more than 1 MiB of text.")
        return text

    if not prompt.is_chat:
        return _TAG.sub(text_of, prompt.content)
    return [
        message
        if message.get("type") == "placeholder"
        else message | {"content": _TAG.sub(text_of, message["content"])}
        for message in prompt.content
    ]


def resolved(prompt: Prompt) -> Prompt:
    """The prompt as applications, pages and experiments get it. Raises ValidationError."""
    return Resolver(prompt.project_id).resolve(prompt)


def includers_of(project_id: int, name: str) -> list[Prompt]:
    """The versions that name this prompt in a tag, or name a prompt that does, and so on."""
    composed = Prompt.objects.filter(project_id=project_id, has_includes=True).order_by("name", "version")
    named = {prompt: {reference.name for reference in references_of(prompt)} for prompt in composed}
    names, found = {name}, []
    for _ in range(MAX_LEVELS):
        found = [prompt for prompt, others in named.items() if others & names]
        names |= {prompt.name for prompt in found}
    return found


@contextmanager
def keeping_includers_whole(project_id: int, name: str) -> Iterator[None]:
    """Raises ValidationError if the change to this prompt breaks another. Use it within the change's transaction."""
    includers = includers_of(project_id, name)
    broken_before = _problems(project_id, includers)
    yield
    remaining = set(versions_called(project_id, name).values_list("pk", flat=True))
    whole = [one for one in includers if one not in broken_before and (one.name != name or one.pk in remaining)]
    for problem in _problems(project_id, whole).values():
        raise ValidationError(f"That would break another prompt. {problem} Change or delete that prompt first.")


def _problems(project_id: int, prompts: list[Prompt]) -> dict[Prompt, str]:
    resolver, problems = Resolver(project_id), {}
    for prompt in prompts:
        try:
            resolver.resolve(prompt)
        except ValidationError as error:
            problems[prompt] = str(error.message)
    return problems
