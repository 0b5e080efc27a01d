import pytest

from evaluators.contract.run_reads import RUN_FIELDS, run_fields_read
from evaluators.kinds import load_program

pytestmark = pytest.mark.without_database
PY, TS = "def perform_eval(run, example):\n    ", "function performEval(run: Run, example: Example) {\n  "


def read_by(source):
    return run_fields_read(load_program("PYTHON" if "def " in source else "TYPESCRIPT", source))


@pytest.mark.parametrize(
    "source",
    [
        *(PY + f"return {use}" for use in ("json.dumps(run)", "run.items()", "run[key]", "f'{run}'", "{**run}")),
        *(PY + f"return {use}" for use in ("run.get('total_' + 'cost')", "locals()", "run['child_runs']")),
        PY + "other = run\n    return other[key]",
        PY + "return '#' + size(run)\ndef size(r):\n    return len(str(r))",
        "@logged\n" + PY + "return 1",
        "def perform_eval(*given):\n    return 1",
        "def perform_eval(ход):\n    return str(ход)",
        *(TS + f"return {use}; }}" for use in ("JSON.stringify(run)", "{...run}", "run[key]", "arguments[0]")),
        "const performEval = ({ inputs, ...rest }) => rest;",
    ],
)
def test_a_source_that_may_reach_any_field_gets_them_all(source):
    assert read_by(source) == RUN_FIELDS


@pytest.mark.parametrize(
    ("source", "fields"),
    [
        (PY + '"""Scores a run."""\n    return run["outputs"] == example.get("outputs")  # of the run', set()),
        (PY + "return size(run) if example else 0\ndef size(r):\n    return f\"{r['name']}\"", set()),
        (PY + "return run.get('total_tokens', 0)", {"totals"}),
        (PY + "return str(example)", {"attachments"}),
        (TS + "// Scores a run.\n return run.outputs?.call.arguments === run['name'] && example?.outputs; }", set()),
        ("const performEval = async (run) => run.feedback_stats;", {"feedback"}),
    ],
)
def test_a_source_that_takes_fields_by_name_gets_no_others(source, fields):
    assert read_by(source) == fields
