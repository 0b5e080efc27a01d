"""Gives the room of deleted rows back to the disk. On PostgreSQL, autovacuum makes it free for new rows instead."""

import shutil
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from django.db import connection, transaction
from django.dispatch import Signal

# Rewriting this much keeps other writers waiting for a second or two, and they wait for three.
_QUICK_REWRITE_BYTES = 128 * 2**20
_STEP_SECONDS = 0.05
_PAUSE_SECONDS = 0.02
_CHECKPOINT_SECONDS = 20
_INCREMENTAL = 2

# On SQLite only. What keeps deleted data in a structure of its own drops it now, for as long as `may_go_on()` is true.
clearing = Signal()


class Space(NamedTuple):
    """The bytes of SQLite's file."""

    total: int
    free: int
    # A file that 0.1.0 made cannot, until it has been rewritten once.
    shrinks_in_steps: bool

    @property
    def is_quick_to_rewrite(self) -> bool:
        return self.total - self.free <= _QUICK_REWRITE_BYTES

    @property
    def is_wasteful(self) -> bool:
        """Less than this is soon filled again."""
        return self.free > max(self.total // 4, 16 * 2**20)


def measure() -> Space | None:
    """Return None on PostgreSQL."""
    if connection.vendor != "sqlite":
        return None
    size = _pragma("page_size")
    return Space(_pragma("page_count") * size, _pragma("freelist_count") * size, _pragma("auto_vacuum") == _INCREMENTAL)


def room_on_disk() -> int | None:
    """The free bytes beside SQLite's file. Return None if the database is no file of this machine."""
    if connection.vendor != "sqlite" or not (path := Path(connection.settings_dict["NAME"])).is_file():
        return None
    return shutil.disk_usage(path).free


def give_back(may_go_on: Callable[[], bool] = lambda: True) -> None:
    """Shrink SQLite's file as far as that is possible without keeping other writers waiting for long."""
    if space := _cleared(may_go_on):
        _shrink(space, may_go_on)


def _cleared(may_go_on: Callable[[], bool] = lambda: True) -> Space | None:
    """Return None on PostgreSQL and within a transaction, where the file cannot shrink."""
    if connection.in_atomic_block or connection.vendor != "sqlite":
        return None
    clearing.send(Space, may_go_on=may_go_on)
    return measure()


def _shrink(space: Space, may_go_on: Callable[[], bool] = lambda: True) -> None:
    if space.shrinks_in_steps:
        while _pragma("freelist_count") and may_go_on():
            _shrink_a_little()
            time.sleep(_PAUSE_SECONDS)
    elif space.free and _may_rewrite(space):
        rewrite()
    _empty_the_log()


def forget_deleted() -> bool:
    """Call this after erasing, outside any transaction, so that the erased text leaves SQLite's files too.

    A deleted row is overwritten at once, but the log has its earlier pages. Return False if a long read kept the log
    from being emptied: then call it again later. Only a rewrite also clears the scraps that moving rows between pages
    can leave, so a small database gets one.
    """
    if not (space := _cleared()):
        return True
    if _may_rewrite(space):
        rewrite()
    else:
        _shrink(space)
    return _empty_the_log()


def compact() -> None:
    """Make the database as small as it can be."""
    _cleared()
    rewrite()


def rewrite() -> None:
    """Write all that is stored anew, without gaps. Other writers wait meanwhile, and on PostgreSQL readers too."""
    with connection.cursor() as cursor:
        if connection.vendor == "sqlite":
            cursor.execute("PRAGMA auto_vacuum = INCREMENTAL")
            cursor.execute("VACUUM")
            _empty_the_log()
        else:
            for table in connection.introspection.django_table_names(only_existing=True):
                cursor.execute(f"VACUUM (FULL, ANALYZE) {connection.ops.quote_name(table)}")


@transaction.atomic
def _shrink_a_little() -> None:
    """Python's driver would not run the statement beyond its first page, however many it named."""
    deadline = time.monotonic() + _STEP_SECONDS
    with connection.cursor() as cursor:
        for _ in range(_pragma("freelist_count")):
            cursor.execute("PRAGMA incremental_vacuum(1)").fetchall()
            if time.monotonic() > deadline:
                return


def _may_rewrite(space: Space) -> bool:
    """It needs room for a temporary copy, and for another in the log."""
    return space.is_quick_to_rewrite and (room_on_disk() or 0) > 3 * (space.total - space.free)


def _empty_the_log() -> bool:
    """The file shrinks only now. The first checkpoint does the copying without keeping any writer waiting."""
    deadline = time.monotonic() + _CHECKPOINT_SECONDS
    while time.monotonic() < deadline:
        _pragma("wal_checkpoint(PASSIVE)")
        if not _pragma("wal_checkpoint(TRUNCATE)"):
            return True
        time.sleep(5 * _PAUSE_SECONDS)
    return False


def _pragma(text: str) -> int:
    """Return the first value of its answer."""
    with connection.cursor() as cursor:
        rows = cursor.execute(f"PRAGMA {text}").fetchall()
    return rows[0][0]
