"""Puts files into a project's store. Whoever needs a file claims it first, and from then on no sweep takes it."""

import re
import time
from collections.abc import Collection, Iterable, Mapping, Sized
from concurrent.futures import ThreadPoolExecutor
from itertools import compress, islice
from typing import NamedTuple

from django.core.exceptions import ValidationError
from django.utils import timezone

from evalhub.db import among, insert_missing_rows, insert_rows, update_rows, write_transaction
from evalhub.lib.limits import OverLimitError
from evalhub.masking.masks import dataset_mask_of, mask_of
from evalhub.projects.models import Project

from . import storage
from .errors import StorageError
from .models import GRACE, MEDIA, Claim, ItemUse, Media
from .references import CONTENT_TYPE, UNKNOWN_TYPE, Reference, id_of

MAX_BYTES = 50 * 2**20
TOO_LARGE = f"A file may have at most {MAX_BYTES >> 20} MiB."
# In one request. A file is used once by each span or item that refers to it.
MAX_FILES, MAX_USES = 5000, 50_000
# The SDKs give up on a request after 5 s.
_WAIT_SECONDS = 3
_ROWS_PER_STEP = 500
_FILES_PER_STEP = 32
_writers = ThreadPoolExecutor(8, "media")


class Wish(NamedTuple):
    """A file, and what it is needed for. The fields are those of a `Claim`."""

    media_id: str
    trace_id: str = ""
    part: str = ""


class Upload(NamedTuple):
    content_type: str
    data: bytes
    is_masked: bool = False


def store(project: Project, data: bytes, content_type: str, *, trace_id: str = "", item_key: str = "") -> str:
    """Store the bytes durably, and return the reference to them. Call this outside transactions.

    The file stays once a span or a dataset item holds the reference. Raises ValidationError and StorageError.
    """
    files = Files(project)
    reference = files.add(data, content_type, trace_id=trace_id, item_key=item_key)
    files.keep()
    return reference


class Files:
    """As `store`, for all the files of a request. None is stored before `keep` is called."""

    def __init__(self, project: Project) -> None:
        self._project_id, self._wishes, self._uploads = project.pk, set[Wish](), dict[str, Upload]()

    def add(self, data: bytes, content_type: str, *, trace_id: str = "", item_key: str = "") -> str:
        """Raises ValidationError and OverLimitError."""
        if len(data) > MAX_BYTES:
            raise ValidationError(TOO_LARGE)
        upload = masked(self._project_id, Upload(usable_type(content_type), data), is_for_item=bool(item_key))
        reference = Reference(upload.content_type, id_of(upload.data))
        self._uploads.setdefault(reference.media_id, upload)
        self._wishes.add(Wish(reference.media_id, trace_id, item_key))
        check_counts(self._uploads, self._wishes)
        return str(reference)

    def keep(self) -> None:
        keep(self._project_id, self._wishes, self._uploads)


def check_counts(uploads: Sized, wishes: Sized) -> None:
    """Each file is flushed to the disk and each use is a row, so the size of a request does not bound its time."""
    if len(uploads) > MAX_FILES:
        raise OverLimitError(f"The request holds more than {MAX_FILES:,} different files. Split it.")
    if len(wishes) > MAX_USES:
        raise OverLimitError(f"The request refers to files more than {MAX_USES:,} times. Split it.")


def masked(project_id: int, upload: Upload, *, is_for_item: bool) -> Upload:
    """Where evalhub chooses a file's id, this comes first, so that no hash of the unmasked text is kept."""
    if upload.is_masked:
        return upload
    mask = dataset_mask_of(project_id) if is_for_item else mask_of(project_id)
    return Upload(upload.content_type, mask.file(upload.data, upload.content_type), is_masked=True)


def usable_type(content_type: str) -> str:
    """The type if it can stand in a reference and in a header, else the one for unknown bytes."""
    candidates = (content_type, content_type.partition(";")[0].strip())
    return next((one for one in candidates if re.fullmatch(CONTENT_TYPE, one)), UNKNOWN_TYPE)


def keep(project_id: int, wishes: Collection[Wish], uploads: Mapping[str, Upload]) -> None:
    """Claim the files, and write those of `uploads`, by their ids, that are not there yet. Raises StorageError.

    A text is masked, and keeps the id that its sender worked out from what was sent. Call this outside transactions.
    """
    is_for_item = all(wish.part and not wish.trace_id for wish in wishes)
    uploads = {key: masked(project_id, upload, is_for_item=is_for_item) for key, upload in uploads.items()}
    left = (media for media in claim(project_id, wishes) if media.public_id in uploads)
    # In steps, so that other requests get their turn at the threads.
    while sent := list(islice(left, _FILES_PER_STEP)):
        if not (step := list(compress(sent, _writers.map(is_lacking, sent)))):
            continue
        _wait_for_sweep(step)
        list(_writers.map(lambda one: storage.write(project_id, one.public_id, uploads[one.public_id].data), step))
        rows = [
            {"id": one.pk, "content_type": upload.content_type, "size": len(upload.data)}
            for one in step
            for upload in [uploads[one.public_id]]
        ]
        with write_transaction(project_id, MEDIA, timeout=_WAIT_SECONDS):
            update_rows(Media, rows, shared={"uploaded_at": timezone.now()})


def is_lacking(media: Media) -> bool:
    """The storage is asked too, so that a file which it has lost is written again when it is sent again."""
    return not media.uploaded_at or not storage.has(media.project_id, media.public_id)


def claim(project_id: int, wishes: Iterable[Wish]) -> list[Media]:
    """Keep the files from being swept, and return their rows."""
    claimed: dict[str, Media] = {}
    left = iter(set(wishes))
    while step := list(islice(left, _ROWS_PER_STEP)):
        with write_transaction(project_id, MEDIA, timeout=_WAIT_SECONDS):
            rows, now = _rows(project_id, {wish.media_id for wish in step}), timezone.now()
            Claim.objects.bulk_create(
                [
                    Claim(project_id=project_id, media=rows[media_id], trace_id=trace_id, part=part, made_at=now)
                    for media_id, trace_id, part in step
                ],
                update_conflicts=True,
                unique_fields=["media", "trace_id", "part"],
                update_fields=["made_at"],
            )
        claimed |= rows
    return list(claimed.values())


def keep_for_items(project_id: int, uses: Collection[tuple[int, str, str]]) -> None:
    """Each use is an item's row, its key and a file's id. Call this in the transaction that writes the items."""
    left = iter(uses)
    while step := list(islice(left, _ROWS_PER_STEP)):
        with write_transaction(project_id, MEDIA):
            rows = _rows(project_id, {media_id for _, _, media_id in step})
            insert_rows(ItemUse, [{"item_id": item, "media_id": rows[media_id].pk} for item, _, media_id in step])
            keys = {key for _, key, _ in step}
            Claim.objects.filter(media__in=rows.values(), trace_id="", part__in=keys).delete()


def _rows(project_id: int, media_ids: set[str]) -> dict[str, Media]:
    """A reference may arrive before its upload, so it too makes a row."""
    shared = {"project_id": project_id, "check_at": timezone.now() + GRACE}
    insert_missing_rows(Media, [{"public_id": media_id} for media_id in media_ids], shared=shared)
    return {row.public_id: row for row in Media.objects.filter(project_id=project_id, public_id__in=media_ids)}


def _wait_for_sweep(files: list[Media]) -> None:
    """A sweep that began before the claim would delete what is written now."""
    deadline = time.monotonic() + _WAIT_SECONDS
    swept = [one.pk for one in files if one.deleting_until]
    while swept and Media.objects.filter(among("pk", swept), deleting_until__gt=timezone.now()).exists():
        if time.monotonic() > deadline:
            raise StorageError("An earlier copy of a file is being deleted.")
        time.sleep(0.05)
