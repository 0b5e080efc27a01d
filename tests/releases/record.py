"""Keeps what this release writes, for every later one to open: `python -m tests.releases.record`."""

import json
import tempfile
from importlib.metadata import version
from pathlib import Path

from tests.support.everything import fill_server, read_back
from tests.support.listener import Provider
from tests.support.server import Server

if __name__ == "__main__":
    stem = Path(__file__).with_name(version("django-evalhub"))
    with tempfile.TemporaryDirectory() as folder, Server(folder).start() as server, Provider() as provider:
        ids = fill_server(server, provider)
        code, output = server.run("backup", f"{stem}.zip")
        assert code == 0, output
        Path(f"{stem}.json").write_text(
            json.dumps({"ids": ids, "api": read_back(server.api)}, indent=1, ensure_ascii=False) + "\n"
        )
