"""Files that have no name while they are written, so that the system removes them however the process ends."""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TypeVar

Opened = TypeVar("Opened")


@contextmanager
def scratch_file(folder: Path, open_too: Callable[[str], Opened]) -> Iterator[tuple[IO[bytes], Opened]]:
    """For a library that opens only what has a name. The file loses its name as soon as `open_too` has returned."""
    with tempfile.NamedTemporaryFile(dir=folder, delete=False) as file:
        try:
            opened = open_too(file.name)
        finally:
            Path(file.name).unlink()
        yield file, opened


@contextmanager
def publishing(path: Path) -> Iterator[IO[bytes]]:
    """A private file that appears at the path once it is whole and on the disk. The path must be free by then."""
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        with _draft(path, folder) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.fsync(folder)
    finally:
        os.close(folder)


@contextmanager
def _draft(path: Path, folder: int) -> Iterator[IO[bytes]]:
    if (nameless := _open_nameless(path.parent)) is not None:
        with os.fdopen(nameless, "wb") as file:
            yield file
            os.link(f"/proc/self/fd/{nameless}", path.name, dst_dir_fd=folder)
        return
    # The name is always the same, so that the next attempt replaces what a killed one has left.
    named = path.with_name(f".{path.name}.partial")
    named.touch(mode=0o600)
    try:
        with named.open("wb") as file:
            yield file
        named.rename(path)
    finally:
        named.unlink(missing_ok=True)


def _open_nameless(folder: Path) -> int | None:
    """Only Linux can name a file afterwards, and not on every file system."""
    try:
        return os.open(folder, os.O_TMPFILE | os.O_WRONLY, 0o600)
    except (AttributeError, OSError):
        return None
