"""Keeps users' data out of the log. An error's text may quote a prompt, a row or a key, so most are left out."""

import logging
import os
import sqlite3
import traceback
from collections.abc import Iterator
from typing import Any

_MAX_CAUSES = 5
_WITH_FIXED_TEXT = (NameError, RecursionError, ZeroDivisionError)
# The classes of PostgreSQL's codes that are about the connection, rights, locks, resources and the server's state.
_ABOUT_THE_SERVER = ("08", "25", "28", "3D", "40", "53", "55", "57", "58")


class Formatter(logging.Formatter):
    def formatException(self, ei: Any) -> str:
        return "\nwhile handling\n".join(
            "".join(traceback.format_tb(error.__traceback__)) + _line(error) for error in causes(ei[1])
        )


def causes(error: BaseException | None) -> Iterator[BaseException]:
    """Yield the error, and then those that led to it."""
    for _ in range(_MAX_CAUSES):
        if error is None:
            return
        yield error
        error = error.__cause__ or error.__context__


def summary(error: BaseException) -> str:
    """One line for the log: the first of the error's causes whose text is safe, or else its type."""
    return _line(next(filter(_safe_text, causes(error)), error))


def _line(error: BaseException) -> str:
    return ": ".join(filter(None, [type(error).__qualname__, _safe_text(error)]))


def _safe_text(error: Any) -> str:
    if isinstance(error, OSError):
        # Its own text has a file's name, which may be that of an upload.
        return os.strerror(error.errno) if isinstance(error.errno, int) and error.errno > 0 else ""
    if isinstance(error, sqlite3.Error):
        # Only the general error quotes a value, such as a JSON path or a search. The others name columns at most.
        is_specific = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR) & 0xFF != sqlite3.SQLITE_ERROR
        return str(error) if is_specific or str(error).startswith("no such table") else ""
    if type(error).__module__.startswith("psycopg") and hasattr(error, "sqlstate"):
        # An OperationalError without a code is the driver's own, about the connection.
        is_of_driver = not error.sqlstate and type(error).__name__ in ("OperationalError", "ConnectionTimeout")
        if is_of_driver or (error.sqlstate or "").startswith(_ABOUT_THE_SERVER):
            return " ".join((error.diag.message_primary or str(error)).split())
    return str(error) if isinstance(error, _WITH_FIXED_TEXT) else ""
