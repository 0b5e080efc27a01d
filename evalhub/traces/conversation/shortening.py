"""Leaves the earlier turns out of a long input, for readers that want only the latest. Most of it is never decoded."""

from contextlib import suppress

import msgspec

from evalhub.lib.text import decode

from .items import read_message
from .message import ASSISTANT, USER

# In bytes. A shorter input is quickly read whole.
_LONG = 10_000
# The latest turn is looked for among this many items at the end.
_MAX_TURN_ITEMS = 200
_MAX_DEPTH = 3
_WAYS_IN = ("messages", "input", "kwargs")
_outermost = msgspec.json.Decoder(list[msgspec.Raw] | dict[str, msgspec.Raw]).decode


def without_history(text: str) -> str:
    """The same chat with its first message and its latest turn. Any other text stays as it is."""
    if len(text) < _LONG:
        return text
    whole = msgspec.Raw(text.encode(errors="surrogatepass"))
    short = _shortened(whole, 0)
    return text if len(short) == len(whole) else bytes(short).decode(errors="surrogatepass")


def _shortened(value: msgspec.Raw, depth: int) -> msgspec.Raw:
    with suppress(ValueError, RecursionError):
        held = _outermost(value)
        if isinstance(held, list) and (start := _last_answer(held)):
            return msgspec.Raw(msgspec.json.encode([held[0], *held[start:]]))
        if isinstance(held, dict) and depth < _MAX_DEPTH and held.keys().isdisjoint(("role", "type")):
            inner = {key: _shortened(held[key], depth + 1) for key in _WAYS_IN if key in held}
            if any(len(short) < len(held[key]) for key, short in inner.items()):
                return msgspec.Raw(msgspec.json.encode(held | inner))
    return value


def _last_answer(items: list[msgspec.Raw]) -> int:
    """The position of the last answer that a question follows, or 0. Nothing before it joins what comes after."""
    following = ""
    if items and _speaker(items[0]):
        for position in range(len(items) - 1, max(len(items) - _MAX_TURN_ITEMS, 1), -1):
            if (speaker := _speaker(items[position])) == ASSISTANT and following == USER:
                return position
            following = speaker
    return 0


def _speaker(item: msgspec.Raw) -> str:
    """The role of an item that is one whole message. Empty for any other."""
    messages = read_message(decode(bytes(item).decode())) or []
    return messages[0].role if len(messages) == 1 and not messages[0].is_fragment else ""
