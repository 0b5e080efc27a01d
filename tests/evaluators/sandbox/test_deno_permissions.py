"""Source can step out of Pyodide or its `vm` context and reach Deno itself, where it must find no permission."""

import json
import sqlite3
from contextlib import closing

import pytest

from evaluators.sandbox import Language

pytestmark = pytest.mark.without_database

on_bare_deno = pytest.mark.parametrize("kernel", ["without_landlock"], indirect=True)


def in_deno(language, expression):
    """Source that returns a JavaScript expression, evaluated beside Deno's own globals."""
    if language is Language.PYTHON:
        run_js = "__import__('importlib').import_module('pyodide.code').run_js"
        return f"def evaluate(ctx):\n    return {run_js}({expression!r})"
    return f"const evaluate = () => URL.constructor({json.dumps(f'return {expression}')})();"


@on_bare_deno
@pytest.mark.parametrize("language", Language)
@pytest.mark.parametrize(
    ("expression", "access"),
    [
        ("Deno.readTextFileSync('{folder}/canary')", "read"),
        ("Deno.readFileSync(`${{Deno.args[0] ?? '{folder}'}}/package.json`)", "read"),
        ("Deno.writeTextFileSync('{folder}/new', 'x')", "write"),
        ("Deno.env.get('EVALHUB_CANARY')", "env"),
        ("new WebSocket('ws://127.0.0.1:{port}')", "net"),
        ("new Deno.Command('/usr/bin/touch', {{ args: ['{folder}/new'] }}).outputSync()", "run"),
        ("Deno.kill({pid}, 'SIGKILL')", "run"),
        ("Deno.dlopen('{folder}/canary', {{}})", "ffi"),
    ],
)
def test_deno_refuses(run, targets, language, expression, access):
    [outcome] = run(language, in_deno(language, expression.format(**targets)))

    assert f"Requires {access} access" in outcome.failure.message


@on_bare_deno
@pytest.mark.parametrize("expression", ["caches.open('left').then(() => 'kept')", "(localStorage.left = 'kept')"])
def test_storage_that_needs_no_permission_has_nowhere_to_write(run, expression):
    [outcome] = run(Language.TYPESCRIPT, in_deno(Language.TYPESCRIPT, expression))

    assert (outcome.value, outcome.failure.code) == (None, "USER_CODE_ERROR")


@on_bare_deno
def test_buffers_outside_pyodide_count_as_memory_even_while_output_flows(run):
    fill = "all.push(new Uint8Array(2 ** 20).fill(1)); Deno.stdout.writeSync(new Uint8Array([32]));"
    expression = f"const all = []; for (let i = 0; i < 2048; i++) {{ {fill} }}"

    [outcome] = run(Language.PYTHON, in_deno(Language.PYTHON, expression), timeout=30)

    assert outcome.failure.code == "MEMORY_LIMIT"


@pytest.fixture
def database(tmp_path):
    path = tmp_path / "evalhub.sqlite3"
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript("create table keys (secret); insert into keys values ('sk-canary');")
    assert b"sk-canary" in path.read_bytes()
    return path


QUERY = "select secret from keys"
READ_FILE = "Deno.readTextFileSync('{path}')"
OPEN_DATABASE = (
    f"new (process.getBuiltinModule('node:sqlite').DatabaseSync)('{{path}}').prepare('{QUERY}').get().secret"
)


@pytest.mark.parametrize(
    ("language", "source", "refusal"),
    [
        (Language.PYTHON, "def evaluate(ctx):\n    return open('{path}', 'rb').read()", "evalhub.sqlite3"),
        (
            Language.PYTHON,
            "import sqlite3\ndef evaluate(ctx):\n"
            f"    return sqlite3.connect('file:{{path}}?immutable=1', uri=True).execute('{QUERY}').fetchall()",
            "unable to open database file",
        ),
        (Language.TYPESCRIPT, in_deno(Language.TYPESCRIPT, READ_FILE), "Requires read access"),
        (Language.TYPESCRIPT, in_deno(Language.TYPESCRIPT, OPEN_DATABASE), "Requires read access"),
    ],
    ids=["python-file", "python-sqlite", "typescript-file", "typescript-sqlite"],
)
def test_the_database_in_a_data_folder_cannot_be_read(run, database, language, source, refusal):
    [outcome] = run(language, source.format(path=database))

    assert refusal in outcome.failure.message
    assert "sk-canary" not in repr(outcome)


@pytest.mark.parametrize("expression", [READ_FILE, OPEN_DATABASE], ids=["file", "sqlite"])
def test_nor_can_it_be_read_through_pyodides_javascript(run, database, monkeypatch, expression):
    monkeypatch.setenv("EVALHUB_PYTHON_SANDBOX", "pyodide")

    [outcome] = run(Language.PYTHON, in_deno(Language.PYTHON, expression.format(path=database)))

    assert "Requires read access" in outcome.failure.message
    assert "sk-canary" not in repr(outcome)
