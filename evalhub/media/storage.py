"""The files themselves, on Django's default storage. Nothing here uses the database, so any thread may read."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from django.core.files import File
from django.core.files.base import ContentFile
from django.core.files.storage import FileSystemStorage, default_storage

from .errors import MissingMediaError, StorageError


class FolderStorage(FileSystemStorage):
    """A file is on the disk when `save` returns, and is never seen in part."""

    def __init__(self, location: str | None = None) -> None:
        super().__init__(location, allow_overwrite=True)

    def _save(self, name: str, content: File) -> str:
        path = Path(self.path(name))
        _make_folder(path.parent)
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=f".{path.name}.") as folder:
            draft = Path(folder, "draft")
            draft.touch(mode=0o600)
            with draft.open("wb") as file:
                file.writelines(content.chunks(2**20))
            _sync(draft)
            draft.replace(path)
        _sync(path.parent)
        return name

    def delete(self, name: str) -> None:
        """What a killed process left of the file goes too."""
        super().delete(name)
        path = Path(self.path(name))
        for folder in path.parent.glob(f".{path.name}.*"):
            shutil.rmtree(folder, ignore_errors=True)


def _make_folder(folder: Path) -> None:
    if not folder.is_dir():
        _make_folder(folder.parent)
        with suppress(FileExistsError):
            folder.mkdir(mode=0o700)
        _sync(folder.parent)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def name_of(project_id: int, media_id: str) -> str:
    return f"{project_id}/{media_id[:2]}/{media_id}"


@contextmanager
def _naming_the_cause() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StorageError(f"The media storage failed: {error.strerror or error}.") from error


def write(project_id: int, media_id: str, data: bytes) -> None:
    with _naming_the_cause():
        default_storage.save(name_of(project_id, media_id), ContentFile(data))


def has(project_id: int, media_id: str) -> bool:
    with _naming_the_cause():
        return default_storage.exists(name_of(project_id, media_id))


def open_file(project_id: int, media_id: str) -> File:
    """Raises MissingMediaError and StorageError."""
    with _naming_the_cause():
        try:
            return default_storage.open(name_of(project_id, media_id))
        except FileNotFoundError:
            raise MissingMediaError(media_id) from None


def read(project_id: int, media_id: str, limit: int = -1) -> bytes:
    """The file's bytes, or the first `limit` of them. Raises MissingMediaError and StorageError."""
    with open_file(project_id, media_id) as file, _naming_the_cause():
        return file.read(limit)


def delete(project_id: int, media_id: str) -> None:
    with _naming_the_cause():
        default_storage.delete(name_of(project_id, media_id))
