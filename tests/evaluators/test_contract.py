"""What evaluator code gets and may return, through the API's test runs."""

import pytest

from evalhub.traces.models import Observation
from evaluators.sandbox.guest import landlock
from tests.support import needs
from tests.support.spans import span

native_only = pytest.mark.parametrize("sandbox", ["native"], indirect=True)


@pytest.fixture(autouse=True, params=["native", pytest.param("pyodide", marks=pytest.mark.without_database)])
def sandbox(request, monkeypatch):
    if request.param == "native" and not landlock.abi_version():
        needs.missing("This kernel has no Landlock.")
    monkeypatch.setenv("EVALHUB_PYTHON_SANDBOX", request.param)


def python(expression, before=""):
    return f"{before}\ndef evaluate(ctx):\n    return {expression}\n".lstrip("\n")


def script(expression, before=""):
    return f"{before}\nfunction evaluate(ctx: EvaluationContext) {{\n  return {expression};\n}}\n".lstrip("\n")


def values(run):
    assert run["error"] is None
    return {score["name"]: (score["value"], score["dataType"]) for score in run["scores"]}


def logged(api, expression, context):
    return api.try_out(f"def evaluate(ctx):\n    print(repr({expression}), end='')", context)["logs"]


@pytest.mark.parametrize(
    ("sent", "seen"),
    [
        ({"a": "true"}, "{'a': 'true'}"),
        ('{"a": 1}', "{'a': 1}"),
        (21, "'21'"),
        ("true", "True"),
        ('"hi"', "'hi'"),
        (False, "False"),
        ("", "''"),
        (None, "None"),
    ],
)
def test_input_output_and_expected_output_are_decoded_alike(api, sent, seen):
    context = {"observation": {"input": sent, "output": sent}, "experiment": {"itemExpectedOutput": sent}}
    fields = "[ctx.observation.input, ctx.observation.output, ctx.experiment.item_expected_output]"

    assert logged(api, fields, context) == f"[{seen}, {seen}, {seen}]"


def test_a_stored_observation_gives_every_field(api):
    call = {"tool_calls": [{"id": "c", "function": {"name": "book", "arguments": '{"seat": "4A"}'}}]}
    sent = span(
        type="generation",
        input="Hi",
        output=call,
        metadata={"a": {"b": 2}},
        model="m",
        usage={"input": 3},
        cost={"total": 0.5},
        user="u",
        session="s",
        tags=["t"],
    )
    api.ingest(sent)
    source = "import dataclasses\n" + python("{'scores': [{'name': 'n', 'value': 1}]}, print(dataclasses.astuple(ctx))")

    run = api.call("POST", "/api/v1/test-runs", {"evaluatorId": api.evaluator(source), "observationId": sent["spanId"]})

    text = next(a["value"]["stringValue"] for a in sent["attributes"] if a["key"].endswith("output"))
    observation = (
        "Hi",
        call,
        {"a": {"b": 2}},
        [("c", "book", {"seat": "4A"}, "function", 0)],
        "Hi",
        text,
        sent["spanId"],
        sent["traceId"],
    )
    observation += ("reply", "GENERATION", "m", "DEFAULT", 1000.0, {"input": 3, "total": 3}, 0.5, "u", "s", ["t"])
    messages = [("user", "Hi", []), ("assistant", "", observation[3])]
    observation += (None, Observation.objects.get().start_time.isoformat(), None, "", "Hi", messages)
    trajectory = [("book", {"seat": "4A"}, None, None)]
    assert run["logs"] == f"{(observation, None, None, messages, trajectory, '', 'Hi', {})}\n"
    assert api.scores() == []


def test_typescript_has_no_experiment_outside_one(api):
    run = api.try_out(
        script("{ scores: [{ name: 'n', value: typeof ctx.experiment + ctx.observation.toolCalls.length }] }")
    )

    assert values(run) == {"n": ("undefined0", "CATEGORICAL")}


@pytest.mark.parametrize(
    "source",
    [
        python(
            "{'scores': [{'name': 'same', 'value': ctx.observation.output['order'] == ctx.experiment.item_expected_output['order'], 'comment': str(ctx.observation.output['order'])}]}"
        ),
        script(
            "{ scores: [{ name: 'same', value: ctx.observation.output.order === ctx.experiment!.itemExpectedOutput.order, comment: JSON.stringify(ctx.observation.output.order) }] }"
        ),
    ],
)
def test_large_integers_that_differ_are_unequal(api, source):
    context = {
        "observation": {"output": {"order": 90071992547409931}},
        "experiment": {"itemExpectedOutput": {"order": 90071992547409932}},
    }

    [score] = api.try_out(source, context)["scores"]

    assert (score["value"], score["comment"]) == (False, "90071992547409931")


@pytest.mark.parametrize(
    ("score", "stored"),
    [
        ("value=True", (True, "BOOLEAN")),
        ("value=3", (3, "NUMERIC")),
        ("value=''", ("", "CATEGORICAL")),
        ("value=' FALSE ', data_type='BOOLEAN'", (False, "BOOLEAN")),
        ("value=1, data_type='BOOLEAN'", (True, "BOOLEAN")),
        ("value='a\\0\\ud83c', data_type='TEXT'", ("a\ufffd\ufffd", "TEXT")),
        ("value=__import__('decimal').Decimal('0.5')", (0.5, "NUMERIC")),
        ("value=0.5, metadata={'n': float('nan')}", (0.5, "NUMERIC")),
    ],
)
def test_a_score_gets_its_type_from_its_value_unless_it_states_one(api, score, stored):
    assert values(api.try_out(python(f"EvaluationResult(scores=[Score(name='s', {score})])"))) == {"s": stored}


@native_only
def test_numpy_scalars_count_as_what_they_are(api):
    scores = "[Score(name='b', value=numpy.bool_(True)), Score(name='f', value=numpy.float32(0.5))]"

    run = api.try_out(python(f"EvaluationResult(scores={scores})", "import numpy"))

    assert values(run) == {"b": (True, "BOOLEAN"), "f": (0.5, "NUMERIC")}


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (python("{'scores': [{'name': 's', 'value': float('nan')}]}"), "must be a finite number, not NaN"),
        (python("{'scores': [{'name': 's', 'value': 10**400}]}"), "must be a finite number"),
        (script("{ scores: [{ name: 's', value: 1 / 0 }] }"), "must be a finite number, not NaN or Infinity"),
        (script("{ scores: [{ name: 's', value: NaN }] }"), "must be a finite number, not NaN"),
        (
            python("{'scores': [{'name': 's', 'value': '1', 'data_type': 'NUMERIC'}]}"),
            "must be a finite number, not “1”",
        ),
        (python("{'scores': [{'name': 's', 'value': 2, 'dataType': 'BOOLEAN'}]}"), "true, false, 1 or 0, not 2"),
        (python("{'scores': [{'name': 's', 'value': None}]}"), "not nothing"),
        (python("{'scores': [{'name': '', 'value': 1}]}"), "name must be text"),
        (python("{'scores': [{'name': 's', 'value': 1, 'config_id': '9'}]}"), "no score config “9”"),
        (python("EvaluationResult(scores=[])"), 'EvaluationResult(scores=[], skipped="why")'),
        (script("{ scores: [] }"), '{ scores: [], skipped: "why" }'),
        (python("True"), "evaluate returned True"),
        (script("undefined"), "evaluate returned nothing"),
    ],
)
def test_a_result_of_the_wrong_shape_says_what_is_wrong(api, source, message):
    run = api.try_out(source)

    assert (run["status"], run["scores"], run["error"]["code"]) == ("ERROR", [], "INVALID_RESULT")
    assert message in run["error"]["message"]


@pytest.mark.parametrize(
    ("source", "code", "line", "message"),
    [
        ("def evaluate(ctx):\n    return (", "INVALID_SOURCE", 2, "SyntaxError"),
        ("def other(ctx): pass", "INVALID_SOURCE", None, "must define evaluate"),
        (python("1", "import django"), "INVALID_SOURCE", 1, "numpy"),
        (python("{}['k']", "x = 1"), "USER_CODE_ERROR", 3, "KeyError: 'k'"),
        (python("exit(3)"), "USER_CODE_ERROR", 2, "exit(3)"),
        (python("Score('a', 'b')"), "USER_CODE_ERROR", 2, "keywords only"),
        (python("'x' * 300_000"), "RESULT_TOO_LARGE", None, "256 KiB"),
        (python("1", "#" * 300_000), "SOURCE_TOO_LARGE", None, "256 KiB"),
        (script("(;", "const a = 1;"), "INVALID_SOURCE", 3, ""),
        (script("1", "\nenum A { B }\n").replace("enum", "const b = 1;\nenum"), "INVALID_SOURCE", 2, "enum"),
        (script("1", "namespace A { export const b = 1 }"), "INVALID_SOURCE", 1, "namespace"),
        (script("1", "class A { constructor(private b: number) {} }"), "INVALID_SOURCE", 1, "parameter propert"),
        (script("1", "@sealed class A {}"), "INVALID_SOURCE", 1, "ecorator"),
        (script("ctx.observation.output.a.b", "const a = 1;"), "USER_CODE_ERROR", 3, "TypeError"),
        (script("'x'.repeat(300_000)"), "RESULT_TOO_LARGE", None, "256 KiB"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_an_error_has_its_code_message_and_line(api, source, code, line, message):
    error = api.try_out(source)["error"]

    assert (error["code"], error["line"]) == (code, line)
    assert message in error["message"]


def test_the_payload_limit_counts_an_output_once(api):
    source = python("{'scores': [{'name': 'n', 'value': len(ctx.observation.output)}]}")

    assert values(api.try_out(source, {"observation": {"output": "x" * 5_000_000}})) == {"n": (5_000_000, "NUMERIC")}
    assert api.try_out(source, {"observation": {"output": "x" * 6_000_000}})["error"]["code"] == "PAYLOAD_TOO_LARGE"


OLD_FILE = """from __future__ import annotations
from dataclasses import dataclass

@dataclass
class Score:
    value: float
    name: str

@dataclass
class EvaluationResult:
    scores: list[Score]

async def evaluate(ctx: EvaluationContext) -> EvaluationResult:
    return EvaluationResult([Score(1, "s")])
"""


@pytest.mark.parametrize(
    "source",
    [
        OLD_FILE,
        "import asyncio\nasync def evaluate(ctx):\n    await asyncio.sleep(0)\n    return {'scores': [Score(name='s', value=1)]}",
        "type Score = { name: string };\nexport async function evaluate() { return { scores: [{ name: 's', value: 1 }] } }",
        "const evaluate = (ctx: any) => ({ scores: [{ name: 's', value: 1 }] });",
    ],
)
def test_whole_files_and_async_code_run_as_they_are(api, source):
    assert values(api.try_out(source)) == {"s": (1, "NUMERIC")}


def test_a_skip_is_neither_a_score_nor_an_error(api):
    run = api.try_out(python("EvaluationResult(scores=[], skipped='Not a reply')"))

    assert (run["status"], run["skipReason"], run["scores"], run["error"]) == ("SKIPPED", "Not a reply", [], None)


@pytest.mark.parametrize(
    ("returned", "scores"),
    [
        ('{"correctness": 1, "tone": "kind"}', {"correctness": (1, "NUMERIC"), "tone": ("kind", "CATEGORICAL")}),
        ('{"score": 0.5}', {"trial": (0.5, "NUMERIC")}),
        ('{"key": "k", "score": 1, "comment": "why"}', {"k": (1, "NUMERIC")}),
        ('{"score": 1, "other": 2}', {"score": (1, "NUMERIC"), "other": (2, "NUMERIC")}),
        ("{}", {}),
    ],
)
@pytest.mark.parametrize(
    "form", ["def perform_eval(run):\n    return {}", "function performEval(run, example) {{ return {} }}"]
)
def test_langsmiths_form_returns_one_score_per_key(api, form, returned, scores):
    run = api.try_out(form.format(returned))

    assert values(run) == scores
    assert run["status"] == ("COMPLETED" if scores else "SKIPPED")


def test_langsmiths_form_gets_a_run_and_an_example(api):
    source = "def perform_eval(run, example):\n    print(run['inputs'], run['outputs'], run['extra'], run['run_type'], example)"
    observation = {"input": {"q": 1}, "output": "A", "metadata": {"m": 1}, "type": "GENERATION"}
    run = "{'q': 1} {'output': 'A'} {'metadata': {'m': 1}} llm"

    assert api.try_out(source, {"observation": observation})["logs"] == f"{run} None\n"
    assert api.try_out(source, {"observation": observation, "experiment": {"itemExpectedOutput": "B"}})["logs"] == (
        f"{run} {{'inputs': {{'q': 1}}, 'outputs': {{'output': 'B'}}, 'metadata': {{}}, 'attachments': {{}}}}\n"
    )


@native_only
def test_the_science_libraries_work_and_their_import_is_not_timed(api):
    imports = "import jsonschema, numpy, pandas\nfrom scipy import stats\nfrom sklearn.metrics import f1_score"
    value = "f1_score([1, 1], [1, 1]) + pandas.Series(numpy.arange(3)).sum() + stats.norm.cdf(0) + jsonschema.Draft7Validator({}).is_valid(1)"

    run = api.try_out(python(f"{{'scores': [{{'name': 's', 'value': {value}}}]}}", imports), timeoutSeconds=0.5)

    assert values(run) == {"s": (5.5, "NUMERIC")}


def test_mimetypes_needs_no_file_of_the_system(api):
    run = api.try_out(
        python("{'scores': [{'name': 's', 'value': mimetypes.guess_type('a.png')[0]}]}", "import mimetypes")
    )

    assert values(run) == {"s": ("image/png", "CATEGORICAL")}


def test_a_misspelt_context_is_refused_with_the_right_spelling(api):
    body = {"evaluatorId": api.evaluator(), "context": {"experiment": {"item_expected_output": 1}}}

    assert "It has itemExpectedOutput, itemMetadata" in api.refusal("POST", "/api/v1/test-runs", body)
