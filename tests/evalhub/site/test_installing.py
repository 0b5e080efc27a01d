"""Installed as people install it, outside the checkout."""

import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import pytest

from tests.support.api import eventually
from tests.support.needs import ROOT, program
from tests.support.pages import signed_in
from tests.support.server import Server, clean_environment
from tests.support.spans import span

SCRIPT = "function evaluate(ctx: EvaluationContext) { return { scores: [{ name: 'ts', value: true }] }; }"
pytestmark = pytest.mark.without_database


@pytest.fixture
def folder():
    """Unlike pytest's own, any user can enter it."""
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o755)
        yield Path(name)


def run(*command):
    subprocess.run(command, cwd=ROOT, env=clean_environment(), check=True)


def repository(folder):
    """Of the files as they are now, committed or not."""
    git, clone = program("git", "git"), folder / "clone"
    run(git, "init", "-q", clone)
    for step in (
        ["add", "."],
        ["-c", "user.name=tests", "-c", "user.email=tests@example.com", "commit", "-qm", "Snapshot"],
    ):
        run(git, f"--git-dir={clone}/.git", f"--work-tree={ROOT}", *step)
    return f"git+{clone.as_uri()}"


def wheel(source, folder):
    run(sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "--wheel-dir", folder, source)
    return next(folder.glob("*.whl"))


def contents(path):
    with zipfile.ZipFile(path) as archive:
        return {entry.filename: entry.CRC for entry in archive.infolist()}


def test_an_installation_serves_its_pages_and_scores_in_both_languages(folder):
    built = wheel(ROOT, folder / "from-files")
    # pip installs a git URL by building this wheel, so what follows holds for both.
    assert contents(wheel(repository(folder), folder / "from-git")) == contents(built)
    user = "nobody" if os.geteuid() == 0 else None
    # Root's own Python may lie in its home.
    run(
        program("/usr/bin/python3", "python3") if user else sys.executable,
        "-m",
        "venv",
        "--without-pip",
        folder / "new",
    )
    run(
        sys.executable,
        "-m",
        "pip",
        "--python",
        folder / "new/bin/python",
        "install",
        "-q",
        "--no-compile",
        "-c",
        ROOT / "constraints.txt",
        built,
    )
    (home := folder / "home").mkdir()
    shutil.chown(home, user or os.geteuid())

    with Server(home, folder / "new/bin/evalhub", user, HOME=str(home)).start("--demo") as server:
        api, pages = server.api, signed_in(server, "demo")
        api.rule(api.evaluator(), api.evaluator(SCRIPT))
        api.ingest(span(output="ok"))

        eventually(lambda: len(api.executions()) == 2 and not api.executions(status="PENDING"))
        assert [score["value"] for score in api.scores()] == [True, True], api.executions()
        assert all(name in pages.get("evaluators/evaluator/add/").text for name in ("Exact match", "Groundedness"))
        assert {
            api.get(path).status_code
            for path in ("/static/evalhub/editor.js", "/static/unfold/css/styles.css", "/api/docs")
        } == {200}
        assert "`science` extra" in api.try_out("import pandas\ndef evaluate(ctx): pass")["error"]["message"]
