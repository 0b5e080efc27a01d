"""Tables without rows, to be copied. Migrating from nothing takes ten seconds, and a copy none."""

import fcntl
import hashlib
import shutil
import sqlite3
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from django.core.management import call_command
from django.db import connection

from . import postgres
from .needs import ROOT
from .server import Server

_PACKAGES = ("evalhub", "evaluators", "rules", "scoring")


def fingerprint():
    """Changes with the migrations, ours and the libraries', and with the list of apps."""
    files = sorted(path for package in _PACKAGES for path in (ROOT / package).rglob("migrations/0*.py"))
    files += [ROOT / "constraints.txt", ROOT / "evalhub/settings.py"]
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()[:16]


@dataclass
class Migrated:
    folder: Path
    url: str

    @classmethod
    def at(cls, folder):
        """The first of pytest's workers makes it, while the others wait."""
        folder.mkdir(exist_ok=True)
        with (folder / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (done := folder / "address").exists():
                shutil.rmtree(folder / "data", ignore_errors=True)
                template = Server(folder)
                assert template.run("manage", "migrate")[0] == 0
                done.write_text(template.environment.get("DATABASE_URL", ""))
        return cls(folder, done.read_text())

    def server(self, folder, **settings):
        """On a copy, and not started yet."""
        if postgres.WANTED:
            settings["DATABASE_URL"] = self._new_database()
        else:
            shutil.copytree(self.folder / "data", folder / "data")
        return Server(folder, **settings)

    def connect(self):
        """Point this process's Django at a copy."""
        connection.close()
        if postgres.WANTED:
            connection.settings_dict["NAME"] = self._new_database().rpartition("/")[2]
        else:
            name = Path(connection.settings_dict["NAME"]).name
            connection.settings_dict["NAME"] = "file:tests?mode=memory&cache=shared"
            connection.ensure_connection()
            with closing(sqlite3.connect(self.folder / "data" / name)) as template:
                template.backup(connection.connection)
        # This applies nothing, but it installs today's triggers and the planner's statistics.
        call_command("migrate", verbosity=0, skip_checks=True)

    def _new_database(self):
        address, _, name = self.url.rpartition("/")
        return postgres.new_database(address, name)
