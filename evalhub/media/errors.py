class StorageError(Exception):
    """A file cannot be written or read now. A later attempt may succeed."""


class MissingMediaError(StorageError):
    def __init__(self, media_id: str) -> None:
        super().__init__(
            f"The file {media_id} is not in the media storage. Its upload has not arrived, or this host does not "
            "share the storage of the one that took it."
        )
