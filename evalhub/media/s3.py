"""Keeps the files in an S3 bucket. This needs the extra `s3`."""

from collections.abc import Iterator
from contextlib import contextmanager

from boto3.exceptions import Boto3Error
from boto3.s3.transfer import TransferConfig
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError
from django.core.files import File
from storages.backends.s3 import S3Storage  # type: ignore[import-untyped]

from .services import MAX_BYTES


@contextmanager
def _as_os_errors() -> Iterator[None]:
    try:
        yield
    except (Boto3Error, BotoCoreError, ClientError) as error:
        raise OSError(str(error)) from error


class BucketStorage(S3Storage):
    """It fails with OSError, as a folder does, and gives up well within the time that a sweep has for a file."""

    client_config = Config(connect_timeout=3, read_timeout=10, retries={"total_max_attempts": 2})
    # Each file goes in one request, so that no unfinished parts are left in the bucket.
    transfer_config = TransferConfig(multipart_threshold=MAX_BYTES + 1, use_threads=False)
    # A larger file that is being read waits on the disk.
    max_memory_size = 2**20

    def _save(self, name: str, content: File) -> str:
        with _as_os_errors():
            return super()._save(name, content)

    def _open(self, name: str, mode: str = "rb") -> File:
        with _as_os_errors():
            return File(super()._open(name, mode).file, name)

    def exists(self, name: str) -> bool:
        with _as_os_errors():
            return super().exists(name)

    def delete(self, name: str) -> None:
        with _as_os_errors():
            super().delete(name)
