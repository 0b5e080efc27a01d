"""Where a prompt's variables get their values."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from evalhub.lib.text import decode, dump_json
from evalhub.traces.conversation import Message

from ..contract.samples import Sample, SpansTooLargeError
from .images import Images
from .sources import ESSENTIAL_SOURCES, EXPERIMENT_SOURCES, SOURCES, is_blank

_MAX_PATH_LENGTH = 500
_MAX_PICKS = 40
_PLAIN_KEY = re.compile(r"[A-Za-z_]\w*", re.ASCII)


class MappingError(Exception):
    pass


class NothingToJudgeError(MappingError):
    """The sample lacks what the judge is about, which is a skip and no fault of the mapping."""


class Entry(NamedTuple):
    """Where one variable gets its value: a part of the sample, and a JSONPath into that."""

    variable: str
    source: str
    path: str = ""

    def to_json(self) -> dict[str, str]:
        return {"variable": self.variable, "source": self.source} | ({"jsonPath": self.path} if self.path else {})

    def value(self, sample: Sample) -> object:
        """Return the variable's value. Several matches of the path make a list. Raises MappingError."""
        label, read = SOURCES[self.source]
        name = "{{" + self.variable + "}}"
        try:
            whole = read(sample)
        except SpansTooLargeError as error:
            raise MappingError(f"{name}: {error}") from None
        if self.source in EXPERIMENT_SOURCES and not sample.in_experiment:
            raise MappingError(f"{name} needs the {label.lower()}, which only an experiment's item has.")
        if self.source in ESSENTIAL_SOURCES and is_blank(whole):
            only_calls = isinstance(whole, Message) and whole.tool_calls
            lack = "this step only calls tools" if only_calls else f"the {label.lower()} is missing or empty"
            raise NothingToJudgeError(f"There is nothing to judge: {lack}.")
        if isinstance(whole, Message) and any(one.kind == "image" and not one.url for one in whole.attachments):
            raise NothingToJudgeError(f"The {label.lower()} has an image that was not sent with its span.")
        if self.path in ("", "$"):
            return _with_attachments(whole, sample) if self.source == "input" else whole
        # Most judges have no path, and the library is slow to load.
        from .paths import PathError, find_all

        whole = decode(whole.text) if isinstance(whole, Message) else whole
        # The library would parse text as JSON once more, and no path but the root leads into text.
        try:
            found = find_all(self.path, whole) if isinstance(whole, list | dict) else []
        except PathError as error:
            raise MappingError(f"{name}: the path {self.path} {error}.") from None
        if not found and self.source == "conversation":
            raise NothingToJudgeError(f"There is nothing to judge: no message is at {self.path}.")
        if not found:
            raise MappingError(f"{name}: the path {self.path} matches nothing in the {label.lower()}.")
        return found[0] if len(found) == 1 else found


def _with_attachments(input: object, sample: Sample) -> object:
    files = {key: str(file) for key, file in sample.attachments.items()}
    return (input if isinstance(input, dict) else {"input": input}) | files if files else input


Mapping = tuple[Entry, ...]


def read_mapping(given: object, variables: list[str], *, partly: bool = False) -> Mapping:
    """Read a mapping that has each variable exactly once, and put it in the prompt's order. Raises ValueError.

    With `partly`, it may lack some of the variables, but not all.
    """
    if not isinstance(given, list) or not all(isinstance(entry, dict) for entry in given):
        raise ValueError("The variable mapping must be a list of objects with a variable and a source.")
    entries: dict[str, Entry] = {}
    for entry in given:
        name, source, path = entry.get("variable"), entry.get("source"), entry.get("jsonPath") or ""
        if name not in variables:
            raise ValueError(f"The prompt has no variable “{name}”. It has {', '.join(variables) or 'none'}.")
        if name in entries:
            raise ValueError(f"The variable “{name}” is mapped twice.")
        if not isinstance(source, str) or source not in SOURCES:
            raise ValueError(f"The variable “{name}” needs a source, one of {', '.join(SOURCES)}.")
        if not isinstance(path, str) or len(path) > _MAX_PATH_LENGTH:
            raise ValueError(f"The path of “{name}” must be text of at most {_MAX_PATH_LENGTH} characters.")
        entries[name] = Entry(name, source, path.strip())
        if path.strip():
            from .paths import compile_path

            compile_path(path.strip())
    if (missing := [name for name in variables if name not in entries]) and not (partly and entries):
        raise ValueError(f"The variable “{missing[0]}” is not mapped.")
    return tuple(entries[name] for name in variables if name in entries)


def picks(sample: Sample) -> Iterator[tuple[str, str, object]]:
    """What can be clicked in a sample: source, path and value, the outer ones first."""
    for source, (_, read) in SOURCES.items():
        whole = None
        with suppress(SpansTooLargeError):
            whole = Images().take_from(read(sample))
        # Threads repeat the conversation, for judges that come from Langfuse.
        if is_blank(whole) or source == "threads":
            continue
        found = [("$", whole)]
        for path, value in found:
            if len(found) < _MAX_PICKS:
                found += list(_children(path, value))[:_MAX_PICKS]
        yield from ((source, "" if path == "$" else path, value) for path, value in sorted(found, key=lambda f: f[0]))


def _children(path: str, value: object) -> Iterator[tuple[str, object]]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield (f"{path}.{key}" if _PLAIN_KEY.fullmatch(key) else f"{path}[{dump_json(key)}]"), inner
    elif isinstance(value, list):
        # The last message of a chat is the last of every chat, whatever its length.
        yield from ((f"{path}[{index}]", inner) for index, inner in enumerate(value[:-1][:3]))
        yield from ((f"{path}[-1]", inner) for inner in value[-1:])
