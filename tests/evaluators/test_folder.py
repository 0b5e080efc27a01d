"""`evalhub check`, `pull` and `push`, as commands."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from deno import find_deno_bin

from evaluators.files.folder import write_definition
from evaluators.gallery import templates
from tests.support.api import EVALUATORS, IS_OK, RULES
from tests.support.folders import contents, runner, write
from tests.support.server import COMMAND, clean_environment
from tests.support.spans import where

CASES = '[[cases]]\ntitle = "Says ok"\nobservation.output = "ok"\nexpect = { ok = true }\n'
SCRIPT = "function evaluate(ctx: EvaluationContext): EvaluationResult {\n  return { scores: [{ name: 'n', value: 1 }] };\n}\n"


def evalhub(environment, *arguments):
    done = subprocess.run([COMMAND, *map(str, arguments)], env=environment, capture_output=True, text=True)
    assert "Traceback" not in done.stderr
    return done.returncode, done.stdout + done.stderr


def check(folder, files):
    write(folder, files)
    return evalhub(clean_environment() | {"EVALHUB_DATA_DIR": str(folder / "data")}, "check", folder)


@pytest.mark.without_database
@pytest.mark.parametrize("save", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")])
def test_check_runs_the_cases_with_no_server_and_no_data_folder(tmp_path, save):
    assert check(tmp_path, {"a.py": save(IS_OK), "a.toml": save(CASES)}) == (0, "ok   a.py\n1 passed, 0 failed.\n")
    assert not (tmp_path / "data").exists()


@pytest.mark.without_database
@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"a.py": IS_OK.replace("==", "!="), "a.toml": CASES}, "“Says ok”: ok: expected true, got false"),
        (
            {"a.py": f"from evalhub_types import Score\n\n\n{IS_OK}1 / 0"},
            "ZeroDivisionError: division by zero (line 6)",
        ),
        ({"a.py": IS_OK, "a.toml": "name = "}, "a.toml is not valid TOML"),
        ({"a.py": IS_OK, "a.toml": "active =\xa0true"}, "a no-break space"),
        ({"a.py": IS_OK, "a.toml": "case = []"}, "there is no setting “case”"),
        ({"a.py": IS_OK, "a.toml": 'active = "no"'}, "active must be true or false"),
        (
            {"a.py": IS_OK, "a.toml": CASES.replace("output", "ouput")},
            "Test case “Says ok”: observation has no field “ouput”",
        ),
        ({"a.py": IS_OK, "b.toml": CASES}, "b.toml has no b.py or b.ts"),
        ({"a.py": IS_OK.encode("utf-16")}, "a.py is not UTF-8"),
        ({"a.py": IS_OK, "rules.toml": '[r]\nevaluators = ["b"]'}, "no evaluator file “b”"),
        ({"a.py": IS_OK, "a.toml": "daily_budget = -1"}, "a.toml: The daily budget must be 0 or more."),
        ({"a.py": IS_OK, "b.py": IS_OK, "b.toml": 'name = "a"'}, "a and b would both be named “a”"),
        ({}, "has no evaluators"),
    ],
)
def test_check_fails_and_names_the_cause(tmp_path, files, cause):
    write(tmp_path, files)

    code, output = runner(None, tmp_path)("check")

    assert code == 1
    assert cause in output


@pytest.fixture
def synced(api, tmp_path):
    """A project with two evaluators on a rule, pulled into a folder, and a way to run commands on that."""
    folder = tmp_path / "evals"
    case = {
        "title": "Big",
        "observation": {"output": "ok", "metadata": {"id": 2**70, "n": None}},
        "expect": {"ok": True},
    }
    ids = [api.evaluator(name="Is OK?", testCases=[case]), api.evaluator(SCRIPT, name="Is OK!", active=False)]
    api.rule(*ids, name="Replies", sampling=0.5, filter=[where("name", "any of", ["reply"])])
    run = runner(api, folder)
    assert run("pull")[0] == 0
    return api, folder, run, ids


def edit(path, old, new):
    path.write_text(path.read_text().replace(old, new))


def test_pull_push_pull_gives_the_same_files_and_no_new_version(synced):
    api, folder, run, _ = synced
    files, stored = contents(folder), api.rows(EVALUATORS) + api.rows(RULES)

    assert run("push") == (0, "Nothing to push.\n")
    assert run("pull")[0] == run("check")[0] == 0

    assert contents(folder) == files
    assert api.rows(EVALUATORS) + api.rows(RULES) == stored
    assert {"is-ok.py", "is-ok.toml", "is-ok-2.ts", "is-ok-2.toml", "rules.toml"} < files.keys()


def test_a_push_shows_its_diff_and_a_dry_run_stops_there(synced):
    api, folder, run, ids = synced
    edit(folder / "is-ok.py", '== "ok"', 'in ("ok", "OK")')
    edit(folder / "rules.toml", "0.5", "0.25")
    (folder / "new.ts").write_text(SCRIPT)
    edit(folder / "rules.toml", '"is-ok-2"', '"new"')

    output = run("push", "--dry-run")[1]
    assert re.search(r'^-.*== "ok".*\n\+.*in \("ok", "OK"\)', output, re.MULTILINE)
    assert [row["version"] for row in api.rows(EVALUATORS)] == [1, 1]

    assert run("push", "-m", "Any case")[0] == 0
    newest = api.rows(f"{EVALUATORS}/{ids[0]}/versions")[0]
    assert (newest["version"], newest["note"], newest["sourceCode"]) == (
        2,
        "Any case",
        IS_OK.replace('== "ok"', 'in ("ok", "OK")'),
    )
    [rule] = api.rows(RULES)
    assert (rule["sampling"], [a["evaluatorId"] for a in rule["evaluatorAssignments"]]) == (
        0.25,
        [ids[0], api.rows(EVALUATORS)[0]["id"]],
    )
    assert run("push") == (0, "Nothing to push.\n")


def test_neither_side_overwrites_the_others_edit(synced):
    api, folder, run, ids = synced
    api.call("PATCH", f"{EVALUATORS}/{ids[0]}", {"sourceCode": f"# theirs\n{IS_OK}"})
    assert "Left evaluator is-ok alone" in run("push")[1]
    edit(folder / "is-ok.py", "def ", "# mine\ndef ")
    edit(folder / "rules.toml", "0.5", "0.25")
    files = contents(folder)

    for command in ("push", "pull"):
        code, output = run(command)
        assert code == 1 and "both the folder and the server have changed evaluator is-ok" in output

    assert contents(folder) == files
    assert api.call("GET", f"{EVALUATORS}/{ids[0]}")["sourceCode"].startswith("# theirs")
    assert api.rows(RULES)[0]["sampling"] == 0.5
    assert run("push", "--force")[0] == 0
    assert api.call("GET", f"{EVALUATORS}/{ids[0]}")["sourceCode"].startswith("# mine")


def test_a_push_deletes_only_when_asked_and_only_what_the_folder_had(synced):
    api, folder, run, ids = synced
    made_since = api.evaluator(name="made in the browser")
    (folder / "is-ok-2.ts").unlink()
    (folder / "is-ok-2.toml").unlink()
    edit(folder / "rules.toml", '"is-ok-2",', "")

    assert "--prune deletes it" in run("push")[1]
    assert len(api.rows(EVALUATORS)) == 3
    assert run("push", "--prune")[0] == 0
    assert [row["id"] for row in api.rows(EVALUATORS)] == [made_since, ids[0]]


def test_a_renamed_file_is_still_the_same_evaluator(synced):
    api, folder, run, ids = synced
    for suffix in (".py", ".toml"):
        (folder / f"is-ok{suffix}").rename(folder / f"better{suffix}")
    edit(folder / "rules.toml", '"is-ok",', '"better",')

    assert run("push", "--prune") == (0, "Nothing to push.\n")
    assert [row["id"] for row in api.rows(EVALUATORS)] == ids[::-1]


@pytest.mark.without_database
def test_the_pulled_files_have_working_types(synced):
    _, folder, _, _ = synced
    for language, definition in [
        *templates()["exact_match"].definitions.items(),
        *templates()["langsmith"].definitions.items(),
    ]:
        write_definition(folder, f"{language.lower()}_{definition.program.entry_point}", definition)

    def type_errors():
        mypy = [
            Path(sys.executable).parent / "mypy",
            "--check-untyped-defs",
            "--cache-dir",
            folder.parent / "mypy",
            ".",
        ]
        deno = [find_deno_bin(), "check", "--quiet", "."]
        environment = clean_environment() | {"DENO_DIR": str(folder.parent / "deno"), "DENO_NO_UPDATE_CHECK": "1"}
        runs = [
            subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
            for command in (mypy, deno)
        ]
        return [done.stdout + done.stderr if done.returncode else "" for done in runs]

    assert type_errors() == ["", ""]
    edit(folder / "python_evaluate.py", "ctx.reply", "ctx.ouput")
    edit(folder / "typescript_evaluate.ts", "ctx.reply", "ctx.ouput")
    assert all("ouput" in errors for errors in type_errors())


def test_judges_gates_and_mappings_travel_through_the_folder(synced):
    api, folder, run, ids = synced
    judge = api.judge(dailyBudget=2, prompt="Two\nlines: {{output}}", modelConfig={"temperature": 0})
    gated = {
        "evaluatorId": judge,
        "gate": {"evaluatorId": ids[0], "scoreName": "ok"},
        "variableMapping": [{"variable": "output", "source": "input"}],
    }
    rule = api.rule(evaluatorAssignments=[{"evaluatorId": ids[0]}, gated], name="Staged")
    run("pull")
    assert run("push") == (0, "Nothing to push.\n")
    assert run("check")[0] == 0

    edit(folder / "judge.toml", "lines:", "new lines:")
    edit(folder / "rules.toml", '"passed"', '"failed"')
    assert run("push")[0] == 0

    stored = api.call("GET", f"{EVALUATORS}/{judge}")
    assert (stored["prompt"][0]["content"], stored["dailyBudget"], stored["modelOptions"]) == (
        "Two\nnew lines: {{output}}",
        2,
        {"temperature": 0},
    )
    assert api.call("GET", f"{RULES}/{rule}")["evaluatorAssignments"][1] == gated | {
        "gate": gated["gate"] | {"when": "failed"}
    }


def test_a_push_can_swap_two_names_and_refuses_namesakes_before_it_changes_anything(synced):
    api, folder, run, _ = synced
    edit(folder / "is-ok.toml", "Is OK?", "Is OK!")

    status, output = run("push")
    assert (status, "would both be named “Is OK!”" in output) == (1, True)

    edit(folder / "is-ok-2.toml", "Is OK!", "Is OK?")
    assert run("push")[0] == 0
    assert [row["name"] for row in api.rows(EVALUATORS)] == ["Is OK?", "Is OK!"]
