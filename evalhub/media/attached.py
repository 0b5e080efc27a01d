"""An attachment is a stored file, to which the metadata of its run or example refers under "attachment.<name>"."""

from typing import Any

from .references import Reference

PREFIX = "attachment."


def attachments_in(*metadata: Any) -> dict[str, Reference]:
    """By their keys."""
    texts = (pair for one in metadata if isinstance(one, dict) for pair in one.items())
    return {key: found for key, text in texts if key.startswith(PREFIX) and (found := Reference.parse(str(text)))}


def without_attachments(metadata: dict[str, Any]) -> dict[str, Any]:
    files = attachments_in(metadata)
    return {key: value for key, value in metadata.items() if key not in files}
