"""Modules and parameters in a folder, and pushes that are refused."""

import pytest

from evalhub.site.cli.comparison import fingerprint
from evalhub.site.cli.synced_resources import Evaluators, Rules
from evaluators.models import Evaluator
from evaluators.services import block_evaluator
from tests.support.api import EVALUATORS, IS_OK, RULES, eventually
from tests.support.folders import contents, runner, write
from tests.support.spans import span

from .test_folder import evalhub

MODULES = "/api/v1/modules"
SHORT = """from lib.words import count

def evaluate(ctx):
    return {"scores": [{"name": "short", "value": count(ctx.observation.output) <= ctx.parameters["limit"]}]}
"""
SETTINGS = '[parameters]\nlimit = 2\n\n[[cases]]\ntitle = "Two"\nobservation.output = "a b"\nexpect.short = true\n'
RULE = '[replies]\nevaluators = ["short"]\nparameters.short.limit = 5\n'
FILES = {
    "lib/words.py": "from lib.a_split import split\n\ndef count(text):\n    return len(split(text))\n",
    "lib/a_split.py": "from lib.z_space import SPACE\n\ndef split(text):\n    return text.split(SPACE)\n",
    "lib/z_space.py": "SPACE = ' '\n",
    "short.py": SHORT,
    "short.toml": SETTINGS,
    "rules.toml": RULE,
}
JUDGE = '[judge]\nprompt = "{{a}}"\noutputDefinition.dataType = "BOOLEAN"\n'

pytestmark = pytest.mark.without_database


@pytest.fixture
def run(api, tmp_path):
    write(tmp_path, FILES)
    run = runner(api, tmp_path)
    status, output = run("push")
    assert status == 0, output
    return run


def stored(api):
    return [api.rows(path) for path in (MODULES, EVALUATORS, RULES)]


def test_a_dry_run_gives_the_refusal_of_a_push_and_neither_changes_anything(api, provider, run, tmp_path):
    provider.connect(api, customModels=["home-made"])
    both = '[new]\nevaluators = ["new", "short"]\n'
    refusals = [
        ({"short.py": "def evaluate(:"}, "SyntaxError"),
        ({"short.toml": SETTINGS.replace("true", "false")}, "add --allow-failing-cases"),
        ({"short.py": None, "short.toml": JUDGE, "rules.toml": ""}, "type cannot change"),
        ({"short.py": SHORT.replace("limit", "most"), "short.toml": "parameters.most = 1"}, "sets “limit”"),
        ({"short.toml": 'name = "new"\n' + SETTINGS}, "would both be named “new”"),
        ({"judge.toml": "daily_budget = 1\n" + JUDGE}, "has no price"),
        ({"lib/z_space.py": "SPACE = 1 / 0"}, "ZeroDivisionError"),
        ({"lib/z_space.py": "SPACE = ''"}, "breaks the evaluator “short”"),
        ({"lib/z_space.py": None}, "the module a_split.py imports it"),
        ({"rules.toml": RULE.replace("limit", "limt")}, "Did you mean “limit”?"),
        ({"rules.toml": RULE.replace("5", '"5"')}, "must be a number"),
        ({"rules.toml": RULE + 'target = "trace"'}, "target cannot change"),
        ({"rules.toml": RULE + '[new]\nevaluators = ["new"]\nfilter = [{ column = "nmae" }]'}, "filter"),
        ({"rules.toml": RULE + both + 'target = "request"\nsampling = 0.5'}, "takes no filter, sampling rate"),
        ({"rules.toml": RULE + both + 'gates.new.evaluator = "short"\ngates.short.evaluator = "new"'}, "cycle"),
        ({"rules.toml": RULE + both + 'gates.new = { evaluator = "short", when = "ok" }'}, '"passed" or "failed"'),
        ({"rules.toml": RULE + both + 'mappings.new = [{ variable = "a" }]'}, "no variables to map"),
    ]
    before = stored(api)
    for files, cause in refusals:
        write(tmp_path, FILES | {"new.py": IS_OK, "judge.toml": JUDGE} | files)

        status, output = run("push", "--prune", "--dry-run")

        assert (status, cause in output) == (1, True), output
        assert run("push", "--prune") == (status, output)
    assert stored(api) == before


def test_modules_an_evaluator_and_its_rule_change_together(api, run, tmp_path):
    write(
        tmp_path,
        {
            "lib/z_space.py": None,
            "lib/a_split.py": None,
            "lib/words.py": "from lib.zz import size\n",
            "lib/zz.py": "size = len\n",
            "short.py": SHORT.replace("count", "size").replace("limit", "most"),
            "short.toml": SETTINGS.replace("limit = 2", "most = 3"),
            "rules.toml": RULE.replace("limit", "most"),
        },
    )
    before = stored(api)
    assert (run("push", "--prune", "--dry-run")[0], stored(api)) == (0, before)

    status, output = run("push", "--prune")

    assert status == 0, output
    modules, [evaluator], [rule] = stored(api)
    assert {row["name"] for row in modules} == {"words", "zz"}
    assert (evaluator["version"], rule["evaluatorAssignments"][0]["parameters"]) == (2, {"most": 5})
    assert run("push") == (0, "Nothing to push.\n")


def test_a_changed_module_moves_its_evaluator_which_can_be_edited_in_the_same_push(api, run, tmp_path):
    write(tmp_path, {"lib/z_space.py": "SPACE = None\n", "short.toml": 'description = """\nNew\n"""\n' + SETTINGS})

    assert "Moved evaluator short to that text, now at version 2." in run("push")[1]
    assert [(row["version"], row["description"]) for row in api.rows(EVALUATORS)] == [(2, "New")]
    assert run("push") == (0, "Nothing to push.\n")


def test_modules_that_import_one_another_are_created_and_deleted(api, tmp_path):
    run = runner(api, tmp_path)
    files = {"lib/a.py": "from lib.b import b", "lib/b.py": "def b():\n    import lib.a", "lib/a.ts": "export {};"}
    write(tmp_path, files)

    assert run("push")[0] == 0
    assert sorted(row["sourceCode"] for row in api.rows(MODULES)) == sorted(files.values())

    write(tmp_path, dict.fromkeys(files))
    assert (run("push", "--prune")[0], api.rows(MODULES)) == (0, [])


def test_a_judge_that_stays_blocked_does_not_stop_a_push(api, tmp_path):
    run = runner(api, tmp_path)
    write(tmp_path, {"judge.toml": JUDGE})
    run("push")
    block_evaluator(Evaluator.objects.get(), "The key is wrong.")
    write(tmp_path, {"judge.toml": JUDGE.replace("{{a}}", "{{b}}"), "rules.toml": '[r]\nevaluators = ["judge"]'})

    status, output = run("push")

    assert (status, "stays blocked" in output, len(api.rows(RULES))) == (0, True, 1)
    assert run("push") == (0, "Nothing to push.\n")


def test_a_pull_brings_modules_and_tells_of_an_evaluator_that_was_left_behind(api, run, tmp_path):
    api.call("PUT", f"{MODULES}/z_space", {"language": "PYTHON", "sourceCode": "SPACE = ''", "force": True})

    assert "“short” still runs an earlier text of module z_space.py" in run("pull")[1]
    assert (tmp_path / "lib/z_space.py").read_text() == "SPACE = ''"


def test_removing_the_last_parameter_needs_leave_while_a_rule_that_is_not_pushed_sets_it(api, run, tmp_path):
    write(tmp_path, {"short.py": IS_OK, "short.toml": ""})

    assert "add --allow-lost-overrides" in run("push")[1]
    assert run("push", "--allow-lost-overrides")[0] == 0
    assert api.rows(EVALUATORS)[0]["parameters"] == {}


@pytest.mark.parametrize(
    ("files", "causes"),
    [
        ({"lib/z_space.py": "from evalhub_types import Score\n\n1 / 0"}, ["FAIL lib/z_space.py", "line 3"]),
        ({"lib/a_split.py": "def split(text):\n    return 1 / 0"}, ["FAIL short.py", "lib/a_split.py", "line 2"]),
        ({"short.py": SHORT.replace("words", "wrods")}, ["FAIL short.py", "“wrods”", "a_split, words, z_space"]),
        ({"lib/my-words.py": ""}, ["lib/my-words.py: A module's name has"]),
        ({"rules.toml": RULE.replace("limit", "limt")}, ["rules.toml, [replies]", "no parameter “limt”"]),
        ({"rules.toml": RULE.replace("5", "true")}, ["“limit” must be a number"]),
    ],
)
def test_check_names_the_file_and_the_fault(tmp_path, files, causes):
    write(tmp_path, FILES | files)

    status, output = runner(None, tmp_path)("check")

    assert (status, [cause for cause in causes if cause not in output]) == (1, []), output


def test_the_lock_file_of_version_0_1_0_still_agrees(tmp_path):
    write(tmp_path, {"a.py": IS_OK, "rules.toml": '[r]\nevaluators = ["a"]'})

    assert [fingerprint(*kind.read_folder(tmp_path).values()) for kind in (Evaluators, Rules)] == [
        "31d47ae6c2de3dbd",
        "2a5d0ba2ff31dbe0",
    ]


def test_a_folder_with_a_module_a_library_and_two_rules_scores_live_traffic(server, tmp_path):
    folder, packages = tmp_path / "evals", {"EVALHUB_SANDBOX_PACKAGES": "sqlglot"}
    rule = """[{0}]
evaluators = ["tables"]
parameters.tables.allowed = ["{0}"]
filter = [{{ type = "stringOptions", column = "name", operator = "any of", value = ["{0}"] }}]
"""
    files = {
        "lib/sql.py": """import sqlglot

def tables(query):
    return {table.name for table in sqlglot.parse_one(query).find_all(sqlglot.exp.Table)}
""",
        "tables.py": """from lib.sql import tables

def evaluate(ctx):
    allowed = tables(ctx.observation.output) <= set(ctx.parameters["allowed"])
    return EvaluationResult(scores=[Score(name="allowed", value=allowed)])
""",
        "tables.toml": """parameters.allowed = ["public"]

[[cases]]
title = "A join"
parameters.allowed = ["a", "b"]
observation.output = "SELECT * FROM a JOIN b ON a.id = b.id"
expect.allowed = true
""",
        "rules.toml": rule.format("orders") + rule.format("staff"),
    }
    write(folder, files)
    server.environment |= packages
    api, environment = server.start().api, server.client_environment | packages

    assert evalhub(environment, "check", folder) == (0, "ok   lib/sql.py\nok   tables.py\n1 passed, 0 failed.\n")
    assert evalhub(environment, "push", folder)[0] == evalhub(environment, "pull", tmp_path / "copy")[0] == 0
    assert contents(tmp_path / "copy")["lib/sql.py"] == files["lib/sql.py"].encode()
    assert evalhub(environment, "push", tmp_path / "copy") == (0, "Nothing to push.\n")

    pairs = [(name, table) for name in ("orders", "staff") for table in ("orders", "staff", "public")]
    spans = [span(name=name, output=f"SELECT 1 FROM {table}") for name, table in pairs]
    api.ingest(*spans)
    eventually(lambda: len(api.scores()) == len(spans))
    assert api.verdicts() == sorted((one["spanId"], a == b) for one, (a, b) in zip(spans, pairs, strict=True))
