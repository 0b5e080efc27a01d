"""How Pyodide is chosen and fetched, and what it does differently."""

import socket

import pytest

from evaluators.sandbox import Language, Program, SandboxUnavailableError, check, python_sandbox
from evaluators.sandbox.guest import landlock
from evaluators.sandbox.pool import Pool

pytestmark = pytest.mark.without_database

on_pyodide = pytest.mark.parametrize("kernel", ["without_landlock"], indirect=True)
PLATFORM = "import sys\ndef evaluate(ctx):\n    return sys.platform"


@pytest.mark.parametrize(
    ("kernel", "setting", "chosen", "platform"),
    [
        ("with_landlock", "", "native", "linux"),
        ("with_landlock", "auto", "native", "linux"),
        ("with_landlock", "native", "native", "linux"),
        ("with_landlock", "pyodide", "pyodide", "emscripten"),
        ("without_landlock", "auto", "pyodide", "emscripten"),
    ],
    indirect=["kernel"],
)
def test_the_sandbox_that_is_named_is_the_one_that_runs(kernel, run, monkeypatch, setting, chosen, platform):
    monkeypatch.setenv("EVALHUB_PYTHON_SANDBOX", setting)

    assert (kernel(python_sandbox), run(Language.PYTHON, PLATFORM)[0].value) == (chosen, platform)


def test_macos_gets_pyodide(monkeypatch):
    monkeypatch.setattr(landlock.sys, "platform", "darwin")

    assert python_sandbox() == "pyodide"


@on_pyodide
@pytest.mark.parametrize(
    ("setting", "message"),
    [("native", "needs Linux 5.13 or later with Landlock"), ("none", "must be auto, native or pyodide, not “none”")],
)
def test_a_setting_that_cannot_be_met_stops_python_only(kernel, run, monkeypatch, setting, message):
    monkeypatch.setenv("EVALHUB_PYTHON_SANDBOX", setting)

    [python], [script] = run(Language.PYTHON, PLATFORM), run(Language.TYPESCRIPT, "const evaluate = () => 1")

    assert (python.failure.code, script.value) == ("SANDBOX_UNAVAILABLE", 1)
    assert message in python.failure.message
    with pytest.raises(SandboxUnavailableError, match=message):
        kernel(python_sandbox)


@pytest.fixture
def failure_with_cache(monkeypatch):
    """What a first run comes to with this cache folder, and a registry that refuses connections."""

    def attempt(folder):
        monkeypatch.setenv("XDG_CACHE_HOME", str(folder))
        return check(Program(Language.PYTHON, PLATFORM))

    monkeypatch.setenv("EVALHUB_PYTHON_SANDBOX", "pyodide")
    monkeypatch.setattr("evaluators.sandbox.runner._pool", Pool())
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("NPM_CONFIG_REGISTRY", f"http://127.0.0.1:{closed.getsockname()[1]}")
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        yield attempt


def test_a_failed_download_says_so_and_leaves_nothing_behind(failure_with_cache, tmp_path, caplog):
    failure = failure_with_cache(tmp_path)

    assert failure.code == "SANDBOX_UNAVAILABLE"
    assert "from the npm registry, failed" in failure.message
    assert "127.0.0.1" in caplog.text
    assert "127.0.0.1" not in failure.message
    assert list((tmp_path / "evalhub").iterdir()) == []


@pytest.mark.parametrize(("name", "message"), [("file", "could not be set up in"), ("a,b", "without a comma")])
def test_a_cache_folder_that_cannot_be_used_is_named(failure_with_cache, tmp_path, name, message):
    (tmp_path / "file").touch()

    failure = failure_with_cache(tmp_path / name)

    assert message in failure.message
    assert str(tmp_path / name) in failure.message


@on_pyodide
def test_a_science_library_is_refused_with_the_reason(run):
    [outcome] = run(Language.PYTHON, "import json\nfrom scipy import stats\ndef evaluate(ctx): pass")

    assert (outcome.failure.code, outcome.failure.line) == ("INVALID_SOURCE", 2)
    assert "runs Python on Pyodide, which has the standard library, jsonschema" in outcome.failure.message


PORTABLE = """import jsonschema, phonenumbers, yaml
assert yaml.safe_load("a: [é]") == {"a": ["é"]}
from stdnum import iban
def evaluate(ctx):
    schema = {"$defs": {"n": {"$anchor": "n", "type": "integer"}}, "items": {"$ref": "#n"}}
    jsonschema.Draft202012Validator.check_schema(schema)
    errors = [error.json_path for error in jsonschema.Draft202012Validator(schema).iter_errors([1, "a"])]
    region = phonenumbers.region_code_for_number(phonenumbers.parse("+351912345678"))
    return [errors, region, iban.is_valid("BE32123456789002")]
"""


def test_schemas_phone_numbers_and_checksums_work_alike(run):
    [outcome] = run(Language.PYTHON, PORTABLE, timeout=30)

    assert (outcome.failure, outcome.value) == (None, [["$[1]"], "PT", True])


def test_each_process_draws_its_own_random_numbers(run):
    first, second = run(Language.PYTHON, "import random\ndef evaluate(ctx):\n    return random.random()", [1, 2])

    assert first.value != second.value


ALIKE = """import asyncio, datetime, functools, zoneinfo
@functools.cache
def depth(n):
    return n and depth(n - 1) + 1
async def evaluate(ctx):
    print("é😀")
    try:
        depth(100_000)
    except RecursionError:
        print("too deep")
    summer = datetime.datetime(2024, 7, 1, tzinfo=zoneinfo.ZoneInfo("Europe/Paris"))
    return [str(summer), len(bytearray(450 << 20)), *await asyncio.gather(asyncio.sleep(0.01, "slept"))]
"""


def test_timers_time_zones_recursion_and_most_of_the_memory_work_alike(run):
    [outcome] = run(Language.PYTHON, ALIKE, timeout=30)

    assert (outcome.value, outcome.logs) == (["2024-07-01 00:00:00+02:00", 450 << 20, "slept"], "é😀\ntoo deep\n")
