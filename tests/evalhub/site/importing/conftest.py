import re
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from evalhub.projects.services import issue_key
from evalhub.site.cli import startup
from evalhub.site.cli.importing import import_
from evalhub.site.importing import remote


@pytest.fixture
def source(live_server, project):
    """The address and the keys of the project, served from this process."""
    issued = issue_key(project, "moving", "full")
    return live_server.url.replace("localhost", "127.0.0.1"), (issued.key.public_key, issued.secret)


@pytest.fixture
def pauses(monkeypatch):
    """The seconds that an import has waited. It does not really wait."""
    monkeypatch.setattr(remote, "sleep", (waited := []).append)
    return waited


@pytest.fixture
def counts_in():
    """The report's table: for each kind, the count at the source and the count here."""

    def read(output):
        rows = re.findall(r"^([A-Z][a-z ]+?) {2,}([\d,]+) +([\d,]+)", output, re.MULTILINE)
        return {name: tuple(int(number.replace(",", "")) for number in numbers) for name, *numbers in rows}

    return read


@pytest.fixture
def run_import(monkeypatch, pauses, counts_in, settings, tmp_path):
    """Runs the command in this process, against a server on this machine."""
    monkeypatch.setattr(startup, "set_up", lambda: None)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    settings.DATA_DIR = tmp_path

    def run(source, address, *options, keys=("pk", "sk"), status=0):
        assert address.startswith("http://127.0.0.1:")
        variables = {"LANGFUSE_BASE_URL": None, "LANGFUSE_HOST": address, "LANGSMITH_ENDPOINT": address}
        variables |= {"LANGFUSE_PUBLIC_KEY": keys[0], "LANGFUSE_SECRET_KEY": keys[1], "LANGSMITH_API_KEY": keys[1]}
        done = CliRunner().invoke(import_, [source, *options], env=variables, catch_exceptions=False)
        assert done.exit_code == status, done.output
        written = re.findall(r"^([A-Z][a-z ]+?) {2,}[\d,]+ +[\d,]+ +([1-9][\d,]*)$", done.output, re.MULTILINE)
        return SimpleNamespace(output=done.output, counts=counts_in(done.output), written=dict(written))

    return run
