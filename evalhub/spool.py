"""Celery's broker when there is no server: one file per waiting wake-up, in the data folder.

Kombu's own filesystem transport can read a half-written message, which kills the worker.
"""

import os
import threading
from contextlib import suppress
from pathlib import Path
from queue import Empty
from typing import Any

from kombu.transport import filesystem
from kombu.utils.json import dumps, loads


class Channel(filesystem.Channel):
    @property
    def data_folder_in(self) -> Path:
        self.control_folder.mkdir(mode=0o700, exist_ok=True)
        return self.control_folder

    def _put(self, queue: str, payload: Any, **kwargs: Any) -> None:  # type: ignore[override]
        # Named after the task, so wake-ups that nobody collects replace each other instead of piling up.
        draft = self._private_file()
        draft.write_text(dumps(payload))
        draft.replace(self.control_folder / f"{payload['headers']['task']}.{queue}.msg")

    def _get(self, queue: str, timeout: float | None = None) -> Any:
        for name in os.listdir(self.control_folder):  # noqa: PTH208 (a third of the idle cost of iterdir)
            if name.endswith(f".{queue}.msg"):
                with suppress(FileNotFoundError):
                    taken = (self.control_folder / name).replace(self._private_file())
                    text = taken.read_text()
                    taken.unlink()
                    # A power cut can leave the file empty.
                    if text:
                        return loads(text)
        raise Empty

    def _private_file(self) -> Path:
        return self.control_folder / f"{os.getpid()}-{threading.get_ident()}.tmp"


class Transport(filesystem.Transport):
    Channel = Channel
