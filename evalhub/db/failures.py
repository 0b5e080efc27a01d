"""Says why the database failed a request, in the same words for a page, the API and a command."""

import errno
import sqlite3
import threading
from typing import NamedTuple

from django.db import InterfaceError, OperationalError

from evalhub.lib.logs import causes

from . import time_limit

# A quota or a limit on a file's size reaches SQLite as an error of writing.
_SQLITE_FULL = {sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_WRITE, sqlite3.SQLITE_IOERR_SHMSIZE}
_POSTGRESQL_FULL = "53100"

# Set when a write of this process has found no room, until the health check finds some again.
was_full = threading.Event()


class Failure(NamedTuple):
    status: int
    title: str
    advice: str
    headers: dict[str, str]

    @property
    def message(self) -> str:
        return f"{self.title}. {self.advice}"


DISK_FULL = Failure(
    503,
    "The server's disk is full",
    "Nothing can be stored until whoever runs the server makes room. It then goes on by itself.",
    {"Retry-After": "1"},
)
# Clients repeat a request that was answered with 5xx, and this one would only be as slow again.
TOO_SLOW = Failure(
    422,
    "This took too long to read, and was stopped",
    "Narrow it: choose a shorter period, add a filter such as a name or an environment, or ask for fewer rows.",
    {},
)
UNAVAILABLE = Failure(503, "The database is busy or unavailable", "Try again.", {"Retry-After": "1"})


def diagnose(error: BaseException) -> Failure | None:
    """Return None for an error that is none of these. Call it within the time limit, if there was one."""
    if any(map(_is_for_lack_of_room, causes(error))):
        was_full.set()
        return DISK_FULL
    if not isinstance(error, OperationalError | InterfaceError):
        return None
    return TOO_SLOW if time_limit.has_run_out() and any(map(_is_stopped_query, causes(error))) else UNAVAILABLE


def _is_for_lack_of_room(error: BaseException) -> bool:
    return (
        getattr(error, "sqlite_errorcode", None) in _SQLITE_FULL
        or getattr(error, "sqlstate", None) == _POSTGRESQL_FULL
        or (isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG))
    )


def _is_stopped_query(error: BaseException) -> bool:
    return getattr(error, "sqlstate", None) == "57014" or error.args == ("interrupted",)
