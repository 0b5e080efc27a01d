"""Upgrades what release 0.1.0 stored."""

import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.support.needs import ROOT
from tests.support.server import COMMAND, Server

from ..steps import Figure, seconds

_FIRST_RELEASE = "3957176"


def install_first_release(folder: Path) -> Path:
    """Install 0.1.0 from this repository's history into the folder, and return its command."""
    source, environment = folder / "source", folder / "venv"
    with tempfile.TemporaryFile() as archive:
        subprocess.run(["git", "archive", _FIRST_RELEASE], cwd=ROOT, stdout=archive, check=True)
        archive.seek(0)
        with tarfile.open(fileobj=archive) as tar:
            tar.extractall(source, filter="data")
    subprocess.run(["uv", "venv", "--quiet", "--python", sys.executable, environment], check=True)
    subprocess.run(["uv", "pip", "install", "--quiet", "--python", environment / "bin/python", source], check=True)
    return environment / "bin/evalhub"


def upgrade(server: Server, *options: str) -> Iterator[Figure]:
    """Start today's code on a stopped server's data, and leave it running. The options are those of `serve`.

    The disk is measured as a whole, since temporary files have no name. PostgreSQL must be on the same one.
    """
    server.command = COMMAND
    before = least = shutil.disk_usage(server.folder).free
    with ThreadPoolExecutor(1) as thread:
        start = thread.submit(_seconds_to_first_answer, server, *options)
        while not start.done():
            least = min(least, shutil.disk_usage(server.folder).free)
            time.sleep(0.1)
    yield Figure("Upgrade from 0.1.0, until the first answer", start.result(), "s")
    yield Figure("Upgrade from 0.1.0, most extra disk", (before - least) / 2**20, "MB")


def _seconds_to_first_answer(server: Server, *options: str) -> float:
    return seconds(lambda: server.start(*options).api.call("GET", "/api/public/v2/observations", limit=1))
