import subprocess
import sys

import pytest

from evaluators import sandbox
from evaluators.sandbox import Language, Program, SandboxUnavailableError, importable, runner
from tests.support import needs

pytestmark = pytest.mark.without_database

SETTING = "EVALHUB_SANDBOX_PACKAGES"
ITEM = [{"observation": {}}]


def values(source, count=1):
    return [one.failure or one.value for one in sandbox.run(Program(Language.PYTHON, source, 20), [ITEM] * count)]


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Installs a package of one file, in a folder of its own."""

    def install(name, code, requires=""):
        (about := tmp_path / f"{name}_kit-1.0.dist-info").mkdir()
        (about / "METADATA").write_text(f"Name: {name}-kit\nVersion: 1.0\n{requires and 'Requires-Dist: '}{requires}")
        (about / "RECORD").write_text(f"{name}.py,,\n{about.name}/METADATA,,")
        (tmp_path / f"{name}.py").write_text(code)
        monkeypatch.syspath_prepend(tmp_path)

    return install


@pytest.mark.parametrize(
    ("top_level", "expression", "value"),
    [
        ("import pydantic\nclass A(pydantic.BaseModel):\n    n: int", "A(n='1').n", 1),
        ("import regex\nHAN = regex.compile(r'\\p{Han}+')", "HAN.findall('a日本')", ["日本"]),
        ("from rapidfuzz.fuzz import ratio", "ratio('a', 'a')", 100),
        ("import yaml", "yaml.safe_load('a: [é]')", {"a": ["é"]}),
        ("import sqlglot", "sqlglot.parse_one('select 1', read='postgres').sql()", "SELECT 1"),
    ],
)
def test_typical_use_of_a_library_keeps_its_process(with_landlock, monkeypatch, top_level, expression, value):
    monkeypatch.setenv(SETTING, "sqlglot")
    source = f"import os\n{top_level}\ndef evaluate(ctx): return [{expression}, os.getpid()]"

    first, *others = values(source, 4)

    assert (first[0], others) == (value, [first] * 3)


@pytest.mark.parametrize(
    "source",
    [
        "import yaml\ndef evaluate(ctx):\n    had = '!a' in yaml.SafeLoader.yaml_constructors\n    yaml.SafeLoader.add_constructor('!a', str)\n    return had",
        "import yaml\ndef evaluate(ctx):\n    had = '!a' in yaml.FullLoader.yaml_constructors\n    yaml.add_constructor('!a', str)\n    return had",
        "import pydantic\nclass A(pydantic.BaseModel):\n    n: list = []\na = A()\ndef evaluate(ctx):\n    a.n.append(1)\n    return len(a.n) > 1",
        "import pydantic\nclass A(pydantic.BaseModel):\n    n: int = 0\na = A()\ndef evaluate(ctx):\n    a.n += 1\n    return a.n > 1",
        "import regex\nFOUND = regex.finditer('.', 'ab')\ndef evaluate(ctx): return next(FOUND)[0] == 'b'",
    ],
)  # fmt: skip
def test_a_change_through_a_library_does_not_outlive_its_item(with_landlock, source):
    assert values(source, 3) == [False] * 3


def test_an_added_package_has_its_dependencies_and_is_confined_from_its_first_line(
    with_landlock, install, monkeypatch, tmp_path
):
    (tmp_path / ".env").write_text("secret")
    install("inner", "from importlib.metadata import version\nVERSION = version('inner-kit')")
    attempts = [f"found.append(open({str(path)!r}).read())" for path in (tmp_path / ".env", needs.ROOT / "README.md")]
    code = "from contextlib import suppress\nfrom inner import VERSION\nfound = []\n"
    code += "".join(f"with suppress(PermissionError): {attempt}\n" for attempt in attempts)
    install("outer", code + "with suppress(ImportError): import django; found.append('django')", "inner-kit")
    source = "import outer\ndef evaluate(ctx): return [outer.VERSION, outer.found]"
    monkeypatch.setattr(runner, "_pool", runner.Pool())

    assert SETTING in values(source + " ")[0].message
    monkeypatch.setenv(SETTING, " outer, PyYAML,")
    assert values(source) == [["1.0", []]]
    assert {"outer", "yaml", "pydantic"} <= set(importable(Language.PYTHON))


@pytest.mark.parametrize("name", ["absent", "django-evalhub", "evalhub", "evaluators", "plugin-kit", "../x", "os"])
def test_the_setting_refuses_what_is_not_installed_and_evalhub_itself(install, monkeypatch, name):
    install("plugin", "", "django-evalhub")
    monkeypatch.setenv(SETTING, f"sqlglot,{name}")

    with pytest.raises(SandboxUnavailableError, match=f"{SETTING} names “{name}”"):
        importable(Language.PYTHON)


def test_a_wrong_setting_stops_a_command_with_its_cause(monkeypatch, tmp_path):
    monkeypatch.setenv(SETTING, "absent")
    monkeypatch.setenv("EVALHUB_DATA_DIR", str(tmp_path))
    command = [sys.executable, "-c", "from evalhub.site.cli import main; main()", "doctor"]

    done = subprocess.run(command, capture_output=True, text=True)

    assert done.returncode == 1
    assert f"{SETTING} names “absent”, which is not installed" in done.stderr
