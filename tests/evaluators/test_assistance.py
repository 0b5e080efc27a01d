"""Diagnostics, formatting, pasting and hints."""

import pytest

from evaluators.contract.samples import Sample
from evaluators.editor.hints import hints
from evaluators.editor.linting import UnformattableError, diagnose, reformat
from evaluators.editor.pasting import without_header
from evaluators.kinds import Code
from evaluators.sandbox import EntryPoint, Language
from evaluators.sandbox.program import header
from tests.support.api import IS_OK, language_of

pytestmark = pytest.mark.without_database

SCRIPT = "function evaluate(ctx: EvaluationContext) {\n  return { scores: [] };\n}\n"


def program(source):
    return Code(Language(language_of(source)), source)


@pytest.mark.parametrize(
    ("source", "line", "severity", "message"),
    [
        ("def evaluate(ctx):\n    return missing", 2, "error", "Undefined name `missing`"),
        ("def evaluate(ctx):\n    return 1 +\n", 2, "error", "Expected an expression"),
        ("import os\ndef evaluate(ctx): pass", 1, "warning", "unused"),
        ("import requests\ndef evaluate(ctx): requests", 1, "error", "numpy"),
        ("from datetime import datetime as d\ndef evaluate(ctx):\n    d.now()", 3, "warning", "reads the clock"),
        ("from random import choice\ndef evaluate(ctx):\n    choice([1])", 3, "warning", "not seeded"),
        ("import numpy as np\ndef evaluate(ctx):\n    np.random.default_rng()", 3, "warning", "not seeded"),
        (f"{SCRIPT}enum A {{ B }}", 4, "error", "enum"),
        (f"{SCRIPT}const a = ;", 4, "error", ""),
        (f"{SCRIPT}/* a\nb */ const a = new Date();", 5, "warning", "reads the clock"),
        (f"{SCRIPT}const a = Math.random();", 4, "warning", "not seeded"),
    ],
)
def test_a_problem_is_found_at_its_line(source, line, severity, message):
    [found] = diagnose(program(source))

    assert (found.line, found.severity) == (line, severity)
    assert message in found.message


@pytest.mark.parametrize(
    "source",
    [
        "import random\ndef evaluate(ctx):\n    random.seed(1)\n    random.random()  # time.time()",
        "import random\ndef evaluate(ctx):\n    random.Random(ctx.observation.id).random()",
        f'{SCRIPT}const a = new Date("2026-01-01"), b = "Date.now()"; // Math.random()',
    ],
)
def test_what_is_reproducible_gets_no_warning(source):
    assert diagnose(program(source)) == []


@pytest.mark.parametrize(
    ("messy", "neat"),
    [
        ("def evaluate( ctx ):\n  return 'こ'", 'def evaluate(ctx):\n    return "こ"\n'),
        ("const a:string='こ'", 'const a: string = "こ";\n'),
    ],
)
def test_formatting(messy, neat):
    assert reformat(program(messy)) == neat
    with pytest.raises(UnformattableError):
        reformat(program(f"{messy} ("))


@pytest.mark.parametrize("entry_point", EntryPoint)
@pytest.mark.parametrize(("language", "body"), [(Language.PYTHON, IS_OK), (Language.TYPESCRIPT, SCRIPT)])
def test_a_pasted_header_is_dropped(language, body, entry_point):
    assert without_header(language, f"{header(language, entry_point)}\n\n{body}") == body


OLD = 'import re\nfrom dataclasses import dataclass\n\n@dataclass\nclass Score:\n    """A score."""\n    value: float\n    name: str\n{}\n'


def test_an_older_header_is_dropped_and_the_files_own_imports_stay():
    assert without_header(Language.PYTHON, OLD.format("") + IS_OK) == f"import re\n\n{IS_OK}"


@pytest.mark.parametrize(
    "source",
    [
        OLD.format("") + "def evaluate(ctx):\n    return Score(1, 'a')",
        OLD.format("    data_type: str = 'BOOLEAN'") + IS_OK,
        OLD.format("    weight: int = 1") + IS_OK,
        OLD.format("    def __post_init__(self): self.value *= 2") + IS_OK,
    ],
)
def test_a_copy_that_would_change_something_is_kept(source):
    assert without_header(Language.PYTHON, source) == source


def test_hints_have_each_fields_meaning_and_the_samples_keys():
    observation = hints(Sample(output='{"answer": 42}'), program(IS_OK))["arguments"]["ctx"]["attributes"][
        "observation"
    ]
    output = observation["attributes"]["output"]

    assert (output["doc"], output["keys"]["answer"]["value"]) == ("Decoded if JSON, else the text", "42")
    assert "name" in observation["attributes"]["tool_calls"]["items"][0]["attributes"]


@pytest.mark.parametrize("ending", [";", ""])
@pytest.mark.parametrize(
    "types",
    [
        "type ScoreBase = {\n  /** It's a name; see } */\n  name: string;\n}¶\n\ntype Score = NumericScore | TextScore¶\n",
        'type NumericScore = ScoreBase & { dataType: "NUMERIC"; value: number }¶\ntype TextScore = ScoreBase & {\n}¶\n',
        "/**\n * A score.\n */\nexport type Score =\n  | BooleanScore\n  | CategoricalScore¶ // One of them\n",
        "interface EvaluationResult {\n  scores: Score[];\n}\ntype Score = BooleanScore |\n  TextScore¶\n",
    ],
)
def test_langfuses_typescript_header_goes_however_it_is_laid_out_and_own_types_stay(types, ending):
    own = f"type ScoreCard = {{ best: Score }};\n{SCRIPT}"

    assert without_header(Language.TYPESCRIPT, f"{types.replace('¶', ending)}\n{own}") == own
