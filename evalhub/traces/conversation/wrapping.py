"""LangSmith's SDKs make an object of every input and output. This reads what the function took and returned."""

from typing import Any, NamedTuple

from evalhub.lib.text import as_text, decode

from .envelopes import read_chat
from .message import USER, Attachment, Chat, Message


class Wrapping(NamedTuple):
    """Only a run that LangSmith's SDK sent has one. From another sender, the same keys are the application's own."""

    # A decorator records each argument under its name. LangChain wraps only an input that is no object.
    names_arguments: bool = True
    # The files that were sent beside the input.
    attachments: tuple[Attachment, ...] = ()

    def asked(self, input: Any) -> Chat | None:
        """The chat in an input that is none as a whole."""
        match input:
            case {"args": list(arguments), **others} if not others:
                pass
            case dict() if self.names_arguments or input.keys() == {"input"}:
                arguments = list(input.values())
            case _:
                return None
        return read_chat({"args": arguments, "kwargs": {}}, USER)

    def attach_to(self, messages: list[Message]) -> None:
        if question := next((message for message in reversed(messages) if message.role == USER), None):
            question.attachments = list(dict.fromkeys([*question.attachments, *self.attachments]))


def returned(output: str | None) -> str | None:
    """Python puts a value that is no object under `output`, and JavaScript under `outputs`."""
    match decode(output):
        case {"output": value, **others} | {"outputs": value, **others} if not others:
            return as_text(value)
    return output
