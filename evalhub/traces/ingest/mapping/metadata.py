"""The application's own metadata, with the types that it set, as far as each sender lets them be known."""

import re
from collections.abc import Callable
from typing import Any

from evalhub.lib.text import decode, parse_json

from ..otlp import Span
from .attributes import Attributes

Reader = Callable[[str], Any]


def value_reader(span: Span) -> Reader:
    """How this span's sender wrote a single metadata value as text."""
    if span.scope == "langsmith":
        return _json_if_nested
    major = span.scope_version.partition(".")[0]
    if span.scope != "langfuse-sdk" or not re.fullmatch("[0-9]{1,3}", major):
        return decode
    if span.resource.get("telemetry.sdk.language") == "python":
        return _always_json if int(major) >= 5 else _json_if_nested
    return _always_json if int(major) >= 6 else decode


def _always_json(text: str) -> Any:
    try:
        return parse_json(text)
    except ValueError:
        return text


def _json_if_nested(text: str) -> Any:
    """These senders have OTLP's own types for numbers and booleans, so the text "true" is a string."""
    return decode(text) if text.startswith(("{", "[")) else text


def read_metadata(attributes: Attributes, read: Reader) -> tuple[dict[str, Any], dict[str, Any]]:
    """The observation's and its trace's. The first includes the second, but for keys that both have."""
    metadata: dict[str, Any] = {}
    of_trace: dict[str, Any] = {}
    for key in attributes.sources("metadata"):
        if key.endswith("."):
            found = {name: read(v) if isinstance(v, str) else v for name, v in attributes.take_below(key).items()}
        elif (sent := attributes.unread.pop(key, None)) is not None:
            whole = decode(sent) if isinstance(sent, str) else sent
            found = whole if isinstance(whole, dict) else {"metadata": whole}
        else:
            continue
        for name, value in found.items():
            metadata.setdefault(name, value)
        if key.startswith("langfuse.trace."):
            of_trace = found | of_trace
    return metadata, of_trace
