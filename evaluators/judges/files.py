"""Reads the stored files that a call to a model or to an application takes along. It leaves the database alone."""

import copy
from collections.abc import Iterator
from typing import Any

from evalhub.llm.providers.content import Messages, Part
from evalhub.media.errors import MissingMediaError, StorageError
from evalhub.media.reading import with_files
from evalhub.media.references import Reference
from evalhub.traces.conversation.media import attachment, sniffed_type
from evalhub.work.calls import MAX_ATTEMPTS, CallError

# An SDK uploads a file apart from its span. These attempts wait about 80 s for it.
_TRIES_FOR_AN_UPLOAD = 5
# Gemini takes these too.
_UNSNIFFED = ("data:image/heic", "data:image/heif")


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
    messages = copy.deepcopy(messages)
    images = list(_stored_images(messages))
    # The base64 may have been sent bare, in another alphabet, or under a wrong type.
    urls = load_files(project_id, [str(reference._replace(form="")) for _, reference in images])
    for (part, _), url in zip(images, urls, strict=True):
        header, _, content = url.partition(",")
        if sniffed_type(content).startswith("image/") or header.startswith(_UNSNIFFED):
            part["image_url"]["url"] = attachment("image", url).url or url
        else:
            part.clear()
            part.update(type="text", text="[not shown: the file is no PNG, JPEG, GIF or WebP image]")
    return load_files(project_id, messages)


def _stored_images(messages: Messages) -> Iterator[tuple[Part, Reference]]:
    for message in messages:
        for part in message["content"] if isinstance(message["content"], list) else ():
            match part:
                case {"image_url": {"url": str(url)}} if reference := Reference.parse(url):
                    yield part, reference
