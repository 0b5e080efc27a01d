"""The manual's examples, as they stand there."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from evaluators.contract.results import evaluate
from evaluators.contract.samples import Sample
from evaluators.sandbox import Language, Program
from tests.support.api import RULES, eventually
from tests.support.experiments import MATCHES, attach, upload
from tests.support.needs import ROOT

pytestmark = pytest.mark.without_database


def blocks(page, language=r"\w+"):
    return re.findall(rf"^```{language}\n(.*?)^```$", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)


def shell(server, script, **environment):
    path = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    return subprocess.run(
        ["bash", "-ec", script],
        cwd=server.folder,
        env=server.client_environment | path | environment,
        capture_output=True,
        text=True,
    )


@pytest.mark.parametrize(("language", "count"), [(Language.PYTHON, 2), (Language.TYPESCRIPT, 1)])
def test_the_contracts_evaluators_score(language, count):
    samples = [Sample(output='{"answer": 1}'), Sample(output="{}")]
    results = [
        evaluate(Program(language, source), "example", samples)
        for source in blocks("docs/contract.md", language.lower())
    ]

    assert [[result.scores[0].value for result in pair] for pair in results] == [[True, False]] * count


def test_the_folder_of_the_git_page_is_checked_pushed_and_pulled(server):
    commands, *files = blocks("docs/git.md")
    folder = server.start("--no-worker").folder / "evals"
    (folder / "lib").mkdir(parents=True)
    for name, text in zip(["short.py", "lib/words.py", "short.toml", "polite.toml", "rules.toml"], files, strict=True):
        (folder / name).write_text(text)

    done = shell(server, commands)

    assert (done.returncode, "1 passed" in done.stdout) == (0, True), done.stderr
    gated = [[bool(one["gate"]) for one in rule["evaluatorAssignments"]] for rule in server.api.rows(RULES)]
    assert sorted(gated) == [[False], [True, False]]


def test_the_ci_recipe_passes_a_good_change_and_fails_a_bad_one(server):
    script, commands = blocks("docs/ci.md")
    upload(server.start().api, "a.csv", "input,output\n" + "".join(f"q{n},Q{n}\n" for n in range(8)), "questions")
    attach(server.api, "questions", server.api.evaluator(MATCHES))
    (server.folder / "experiment.py").write_text(script)
    (server.folder / "my_app.py").write_text("import os\nanswer = getattr(str, os.environ['WAY'])")

    assert shell(server, "python experiment.py main", WAY="upper").returncode == 0
    assert [shell(server, commands, RUN=way, WAY=way).returncode for way in ("title", "lower")] == [0, 1]


def test_the_readme_gets_from_a_running_server_to_a_score(server):
    server.start().api.rule(server.api.evaluator())
    (server.folder / "app.py").write_text(blocks("README.md", "python")[0])

    assert shell(server, "python app.py").returncode == 0
    assert eventually(server.api.scores)[0]["name"] == "ok"


def test_every_link_between_pages_leads_somewhere():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for path, anchor in re.findall(r"\]\((?!https:)([^)#]+)#?([^)]*)\)", page.read_text()):
            target = page.parent / path
            assert target.exists(), (page, path)
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else []
            assert not anchor or anchor in [
                re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
            ], (page, anchor)
