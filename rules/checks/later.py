"""Writes that a check leaves to another thread, so that it need not wait for the database."""

import logging
import threading
from collections.abc import Callable

from django.db import InterfaceError, OperationalError, connection

logger = logging.getLogger(__name__)


class Later:
    """Calls a function shortly after it was asked for, however often, and again while the database is busy."""

    def __init__(self, write: Callable[[], None], seconds: float) -> None:
        self._write, self._seconds = write, seconds
        self._asked = threading.Lock()
        self._writing = threading.Lock()

    def ask(self) -> None:
        if connection.in_atomic_block:
            # The caller has its turn already, and another thread would not see what it has written.
            self._write()
        elif threading.main_thread().is_alive() and self._asked.acquire(blocking=False):
            timer = threading.Timer(self._seconds, self._run)
            # A process that is stopping waits for it.
            timer.daemon = False
            timer.start()

    def _run(self) -> None:
        with self._writing:
            self._asked.release()
            try:
                self._write()
            except (OperationalError, InterfaceError) as error:
                logger.warning("What checks left to write has to wait: %s", error)
                self.ask()
            finally:
                connection.close()
