"""Gives stored content back as it was sent. Nothing here uses the database, so any thread may call it."""

from functools import partial
from typing import Any

from . import storage
from .inline import Read, Restorer

# In characters. It is also the most that one request can bring.
MAX_RESTORED = 64 * 2**20


def reader(project_id: int) -> Read:
    return partial(storage.read, project_id)


def as_sent(project_id: int, value: Any, room: int = MAX_RESTORED) -> Any:
    """A text or JSON data with the base64 that was taken out of it, as far as there is room. Raises StorageError."""
    return Restorer(reader(project_id), room, is_strict=False).restore(value)


def with_files(project_id: int, value: Any) -> Any:
    """As `as_sent`, with each upload as a data URI too. Raises StorageError, and ValueError if that is too large."""
    restorer = Restorer(reader(project_id), MAX_RESTORED, with_uploads=True)
    restored = restorer.restore(value)
    if restorer.is_full:
        raise ValueError(f"Its files are larger than {MAX_RESTORED >> 20} MiB as base64.")
    return restored
