"""Reads the stored files that a call to a model or to an application takes along. It leaves the database alone."""

from typing import Any

from evalhub.llm.providers.content import Messages, Part
from evalhub.media.errors import MissingMediaError, StorageError
from evalhub.media.reading import with_files
from evalhub.media.references import Reference
from evalhub.work.calls import MAX_ATTEMPTS, CallError

# An SDK uploads a file apart from its span. These attempts wait about 80 s for it.
_TRIES_FOR_AN_UPLOAD = 5


def load_files(project_id: int, value: Any) -> Any:
    """JSON data with base64 in place of each reference. Raises CallError."""
    try:
        return with_files(project_id, value)
    except StorageError as error:
        tries = _TRIES_FOR_AN_UPLOAD if isinstance(error, MissingMediaError) else MAX_ATTEMPTS
        raise CallError(str(error), tries=tries) from None
    except ValueError as error:
        raise CallError(str(error)) from None


def load_images(project_id: int, messages: Messages) -> Messages:
    """The messages with a data URI in each image's part that holds a reference. Raises CallError."""
    if not any(isinstance(message["content"], list) for message in messages):
        return messages
    return load_files(project_id, [_asking_for_uris(message) for message in messages])


def _asking_for_uris(message: dict[str, Any]) -> dict[str, Any]:
    parts = message["content"]
    return message | {"content": list(map(_asking_for_uri, parts))} if isinstance(parts, list) else message


def _asking_for_uri(part: Part) -> Part:
    """The base64 may have been sent bare, or in another alphabet."""
    match part:
        case {"image_url": {"url": str(url)} as image} if reference := Reference.parse(url):
            return part | {"image_url": image | {"url": str(reference._replace(form=""))}}
    return part
