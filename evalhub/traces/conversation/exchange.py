"""One observation's input and output, read as a question and its reply."""

import re
from dataclasses import replace
from functools import cached_property
from typing import Any

from evalhub.lib.text import decode, readable

from .answers import chains_answer
from .calls import numbered
from .envelopes import read_chat
from .merging import Merged, wording
from .message import ASSISTANT, TOOL, USER, Chat, Message, ToolCall, last_index, latest_turn
from .reprs import is_printed_object
from .shortening import without_history
from .wrapping import Wrapping, returned

# "call", "Call", "tool_use", "toolUse", "toolName" or "toolRequest". A fixed first letter makes it one fast scan.
_CALL_MARKER = re.compile("l(?:l(?<=[cC]all)|(?<=tool)(?:_use|Use|Name|Request))")


class Side:
    """An input or an output. What is no chat counts as one message."""

    def __init__(self, text: str | None, role: str) -> None:
        self.text, self.role = text, role
        self.value: Any = decode(text)
        self.chat: Chat | None = read_chat(self.value, role)

    @property
    def is_data(self) -> bool:
        return self.is_opaque or (self.chat is None and isinstance(self.value, dict | list))

    @property
    def is_opaque(self) -> bool:
        """An object as Python prints it, which holds no message that can be read."""
        return self.chat is None and isinstance(self.value, str) and is_printed_object(self.value)

    @cached_property
    def messages(self) -> list[Message]:
        if self.chat:
            return self.chat.messages
        if self.text is None or self.value is None:
            return []
        return [Message(self.role, self.value if isinstance(self.value, str) else readable(self.text))]

    def last(self, role: str) -> Message | None:
        """As it was sent, with all of its text."""
        index = last_index(self.messages, role)
        if index < 0 or not self.messages[index].is_continuation:
            return self.messages[index] if index >= 0 else None
        said = [message for message in self.messages[: index + 1] if message.role == role]
        start = max(number for number, message in enumerate(said) if not message.is_continuation)
        return replace(said[-1], text="\n".join(message.text for message in said[start:] if message.text))


class Exchange:
    """Each side is read when it is first asked for."""

    def __init__(self, input: str | None, output: str | None, wrapping: Wrapping | None = None) -> None:
        self._input, self._output, self._wrapping = input, output, wrapping

    @property
    def latest(self) -> "Exchange":
        """One with the same question, reply and turn, which is quicker to read where the history is long."""
        return self._shortened or self

    @cached_property
    def _shortened(self) -> "Exchange | None":
        if self._input is None or (text := without_history(self._input)) is self._input:
            return None
        short = Exchange(text, self._output, self._wrapping)
        short.output = self.output
        # An output that repeats the history is merged with the whole of it.
        return short if short.input.chat and last_index(self.output.messages, USER) < 0 else None

    @cached_property
    def input(self) -> Side:
        side = Side(self._input, USER)
        if self._wrapping:
            side.chat = side.chat or self._wrapping.asked(side.value)
            self._wrapping.attach_to(side.messages)
        return side

    @cached_property
    def output(self) -> Side:
        side = Side(returned(self._output) if self._wrapping else self._output, ASSISTANT)
        if side.chat is None and (side.text or "").lstrip().startswith(("{", '"{')):
            side.chat = chains_answer(side.value, self._input)
        return side

    @property
    def question(self) -> Message | None:
        return self.input.last(USER)

    @property
    def reply(self) -> Message | None:
        """A tool's span replies with its result. A chat that ends with the user has an empty reply."""
        output = self.output
        if last_index(output.messages, USER) > last_index(output.messages, ASSISTANT) >= 0:
            return Message(ASSISTANT)
        return output.last(ASSISTANT) or output.last(TOOL) or (Message(ASSISTANT) if output.chat else None)

    @cached_property
    def messages(self) -> list[Message]:
        asked, answered = self.input.messages, self.output.messages
        if not any(message.role == USER for message in answered):
            # An agent's input may be its whole run, the answer included.
            end = asked[-len(answered) :] if answered else []
            return asked if list(map(wording, end)) == list(map(wording, answered)) else asked + answered
        merged = Merged()
        merged.add([] if self.input.is_data else asked)
        merged.add(answered)
        return merged.messages

    @property
    def turn(self) -> list[Message]:
        """What followed the question. An agent's state also holds the turns before it."""
        messages, question = self.messages, self.question
        said = wording(question) if question else None
        for index in reversed(range(len(messages))):
            if messages[index].role == USER and wording(messages[index]) == said:
                return messages[index + 1 :]
        return latest_turn(messages)


def find_tool_calls(output: str | None) -> list[ToolCall]:
    """The calls of an output's latest turn."""
    # Most outputs have none, and are spared the parsing.
    if not output or not (_CALL_MARKER.search(output) or "arguments" in output):
        return []
    return numbered([call for message in latest_turn(Side(output, ASSISTANT).messages) for call in message.tool_calls])
