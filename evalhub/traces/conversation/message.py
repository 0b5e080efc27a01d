"""A chat in one form."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypedDict

SYSTEM, USER, ASSISTANT, TOOL = "system", "user", "assistant", "tool"


class ToolCall(TypedDict):
    id: str
    name: str
    arguments: Any
    type: str
    index: int


class Attachment(NamedTuple):
    # Image, audio, video or file.
    kind: str
    # A web address, a data URI or the reference to a stored file. Empty where the sender kept the content to itself.
    url: str

    @property
    def is_image(self) -> bool:
        return self.kind == "image" and bool(self.url)


@dataclass(slots=True)
class Message:
    role: str
    text: str = ""
    tool_calls: list[ToolCall] = field(default_factory=list)
    attachments: list[Attachment] = field(default_factory=list)
    reasoning: str = ""
    is_refusal: bool = False
    # For a tool's result: the call that it answers, and whether the tool failed.
    call_id: str = ""
    tool_name: str = ""
    is_error: bool = False
    # A stream's chunk or one item of a Responses answer, which makes one message with its neighbours.
    is_fragment: bool = False
    # It was sent as one message with the assistant's last, and a tool's result among its parts divides the two.
    is_continuation: bool = False
    # The objects that it was read from, each with the keys that were read.
    sources: list[tuple[dict[str, Any], Collection[str]]] = field(default_factory=list)
    # Kept by `merging.wording`, since a long history is compared many times.
    wording: str = field(default="", init=False, repr=False, compare=False)

    @property
    def is_empty(self) -> bool:
        return not (self.text or self.tool_calls or self.attachments or self.reasoning)

    @property
    def unread(self) -> list[dict[str, Any]]:
        """What was sent and is in none of the fields above, for pages to show."""
        return [rest for source, read in self.sources if (rest := other_fields(source, read))]


@dataclass(slots=True)
class Chat:
    messages: list[Message]
    # What stands beside the messages, such as tool definitions or the rest of an agent's state.
    unread: dict[str, Any] = field(default_factory=dict)


def other_fields(source: dict[str, Any], read: Collection[str]) -> dict[str, Any]:
    return {key: value for key, value in source.items() if key not in read and not _is_blank(value)}


def _is_blank(value: Any) -> bool:
    return all(map(_is_blank, value.values())) if isinstance(value, dict) else value in (None, "", [])


def first(source: dict[str, Any], *keys: str) -> Any:
    """The value under the first of several spellings that has one."""
    for key in keys:
        if (value := source.get(key)) is not None and value != "":
            return value
    return None


def latest_turn(messages: list[Message]) -> list[Message]:
    """What follows the last user message."""
    return messages[last_index(messages, USER) + 1 :]


def last_index(messages: list[Message], role: str) -> int:
    """-1 if no message has the role."""
    return next((index for index in reversed(range(len(messages))) if messages[index].role == role), -1)
