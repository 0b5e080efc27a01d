"""The manual's examples, as they stand there."""

import os
import re
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from textwrap import dedent

import pytest
import yaml

from evaluators.contract.results import evaluate
from evaluators.contract.samples import Sample
from evaluators.sandbox import Language, Program
from tests.support.api import RULES, eventually
from tests.support.experiments import attach
from tests.support.needs import ROOT
from tests.support.pages import signed_in
from tests.support.server import KEYS
from tests.support.spans import span

pytestmark = pytest.mark.without_database

GUIDES = ROOT / "docs/guides"
PAGES = [ROOT / "README.md", *(ROOT / "docs").rglob("*.md")]


def blocks(page, language=r"\w+"):
    found = re.findall(rf"^ *```{language}\n(.*?)^ *```$", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)
    return [dedent(block) for block in found]


def shell(server, script, **environment):
    path = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    return subprocess.run(
        ["bash", "-ec", script],
        cwd=server.folder,
        env=server.client_environment | path | environment,
        capture_output=True,
        text=True,
    )


def save_files(server, page):
    for name, text in re.findall(r"[Ss]ave this as `(\w+\.\w+)`.*?```\w+\n(.*?)```", page.read_text(), re.DOTALL):
        (server.folder / name).write_text(text)


def follow(server, transcript, exit_code=0, **environment):
    """Run the lines that start with "$". They must print the other lines, where "..." stands for any text."""
    commands = re.findall(r"^\$ (.*)", transcript, re.MULTILINE)
    shown = re.sub(r"^\$ .*\n", "", transcript, flags=re.MULTILINE)
    settings = {name: value for name, value in server.environment.items() if name.startswith(("EVALHUB_", "DATABASE_"))}
    done = shell(server, "\n".join(["exec 2>&1", *commands]), **settings, **environment)
    assert done.returncode == exit_code, done.stdout
    assert re.fullmatch(".*".join(map(re.escape, shown.split("...\n"))), done.stdout, re.DOTALL), done.stdout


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


def test_the_guide_to_live_scoring_finds_the_long_reply(server):
    page, api = GUIDES / "score-live-traffic.md", server.start().api
    save_files(server, page)
    (sending,) = blocks(page, "console")

    api.rule(api.evaluator(blocks(page, "python")[1]))
    follow(server, sending)

    eventually(lambda: len(api.scores()) == 3)
    assert [score["comment"] for score in api.scores() if not score["value"]] == ["33 words"]


def test_the_guide_to_the_gate_fails_a_bad_change_and_its_job_passes_a_good_one(server):
    page, api = GUIDES / "gate-a-pull-request.md", server.start().api
    save_files(server, page)
    importing, baseline, gating = blocks(page, "console")
    job = yaml.safe_load(blocks(page, "yaml")[0])["jobs"]["evaluate"]["steps"]
    application, summary = server.folder / "my_app.py", server.folder / "summary.md"
    good = application.read_text()

    follow(server, importing)
    attach(api, "tickets", api.evaluator((ROOT / "evaluators/gallery/expected/exact_match.py").read_text()))
    assert baseline == f"$ {job[-2]['run']}\n"
    follow(server, baseline)
    application.write_text(good.replace("ticket.lower()", "ticket"))
    follow(server, gating, exit_code=1)
    application.write_text(good)
    done = shell(server, job[-1]["run"], GITHUB_SHA="abc123", GITHUB_STEP_SUMMARY=str(summary))

    assert done.returncode == 0, done.stderr
    assert summary.read_text().startswith("### Passed: abc123 against main")


def test_the_guide_to_moving_in_imports_a_project_and_receives_from_langsmiths_sdk(server):
    page, api = GUIDES / "move-in.md", server.start("--no-worker").api
    save_files(server, page)
    importing, _, tracing, refused = blocks(page, "console")
    api.ingest(span())
    with closing(signed_in(server)) as pages:
        pages.submit("projects/project/new/", name="Shop")
    source = {"SOURCE_URL": server.url, "SOURCE_PUBLIC_KEY": KEYS[0], "SOURCE_SECRET_KEY": KEYS[1]}

    # The guide's source is the Demo, and this one has a single span.
    follow(server, re.sub(r"^(Traces|Observations|Scores) .*\n", "", importing, flags=re.MULTILINE), **source)
    follow(server, tracing)
    follow(server, refused.replace("shop", "default").replace("Shop", "Default"), exit_code=1)

    assert len(api.observations()) == 2
    with closing(signed_in(server, "shop")) as pages:
        assert "1 observation" in " ".join(pages.get("traces/observation/").text.split())


def test_the_readme_gets_from_a_running_server_to_a_score(server):
    server.start().api.rule(server.api.evaluator())
    (server.folder / "app.py").write_text(blocks("README.md", "python")[0])

    assert shell(server, "python app.py").returncode == 0
    assert eventually(server.api.scores)[0]["name"] == "ok"


def test_every_link_between_pages_leads_somewhere():
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!https:)([^)#]+)#?([^)]*)\)", page.read_text()):
            target = page.parent / path
            assert target.exists(), (page, path)
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else []
            assert not anchor or anchor in [
                re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
            ], (page, anchor)


def test_every_image_is_shown_and_small_and_every_guide_has_one():
    shown = {page: re.findall(r"!\[[^]]+\]\(([^)]+)\)", page.read_text()) for page in PAGES}
    images = {(page.parent / path).resolve() for page, paths in shown.items() for path in paths}

    assert images == set((ROOT / "docs/images").resolve().iterdir())
    assert [image.name for image in images if image.stat().st_size > 150_000] == []
    assert [page.name for page in GUIDES.iterdir() if not shown[page]] == []
