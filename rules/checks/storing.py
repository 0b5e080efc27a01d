"""Stores a check's scores before it is answered: in the database if that is free, and else in a file until it is."""

import os
import secrets
import time
from contextlib import suppress
from pathlib import Path

import msgspec
from django.conf import settings
from django.db import OperationalError, connection

from evalhub.db import SCORES, write_transaction
from evalhub.traces.ingest.storing import WRITE_TIMEOUT_SECONDS
from evaluators.models import Evaluator
from scoring.scores.checked import CheckedTarget, store_checked

from .later import Later

# One attempt at SQLite's write lock.
_PATIENCE_SECONDS = 0.001
_PER_TRANSACTION = 50


def store(target: CheckedTarget) -> None:
    """Raises OperationalError if PostgreSQL is unavailable. Its servers may have no folder that lasts."""
    if connection.vendor != "sqlite":
        with write_transaction(target.project_id, SCORES, timeout=WRITE_TIMEOUT_SECONDS):
            store_checked(target)
        return
    # It does not overtake those that wait, since one of them may be an earlier verdict on the same target.
    if not any(_folder().glob("*.json")):
        with suppress(OperationalError):
            with write_transaction(target.project_id, SCORES, timeout=_PATIENCE_SECONDS):
                store_checked(target)
            return
    _set_aside(target)
    _writer.ask()


def store_waiting() -> None:
    """Move what was set aside into the database, oldest first. The server also does so when it starts."""
    paths = sorted(_folder().glob("*.json"))
    for start in range(0, len(paths), _PER_TRANSACTION):
        part = paths[start : start + _PER_TRANSACTION]
        # Only SQLite has any, and there a transaction has all projects to itself.
        with write_transaction(0):
            for path in part:
                # Another process may have stored it.
                with suppress(FileNotFoundError):
                    target = msgspec.json.decode(path.read_bytes(), type=CheckedTarget)
                    ids = {verdict.evaluator_id for verdict in target.verdicts}
                    if Evaluator.objects.filter(pk__in=ids, project__is_deleted=False).count() == len(ids):
                        store_checked(target)
        for path in part:
            path.unlink(missing_ok=True)


_writer = Later(store_waiting, seconds=0.02)


def _folder() -> Path:
    return settings.DATA_DIR / "checks"


def _set_aside(target: CheckedTarget) -> None:
    _folder().mkdir(mode=0o700, exist_ok=True)
    path = _folder() / f"{time.time_ns():020}-{secrets.token_hex(4)}.part"
    with path.open("wb") as file:
        file.write(msgspec.json.encode(target))
        file.flush()
        os.fsync(file.fileno())
    path.rename(path.with_suffix(".json"))
