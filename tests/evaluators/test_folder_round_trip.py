"""Pull, then push, changes nothing, and a pulled folder makes the same things in another project."""

import json
import re

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from evalhub.projects.services import create_project
from evaluators.drafts import Draft
from evaluators.files.folder import read_definition, write_definition
from evaluators.gallery import templates
from evaluators.services import create_evaluator
from tests.support.api import EVALUATORS, IS_OK, RULES, judge_body
from tests.support.folders import contents, runner, write
from tests.support.spans import where

MODULES = "/api/v1/modules"
AWKWARD = ["\r", "\n", "\r\n", '"""', "'''", "\\", "\\r", "\t", "\x7f", "\x1b", "\u2028", "\ufeff", " ", "x" * 80, "Hi"]
AWKWARD += [
    "質問",
    "سؤال",
    "प्रश्न",
    "👩‍👩‍👧",
    "[cases]",
    "\n[[cases]]\n",
    "from_json",
    "null",
    "true",
    '"a"',
    '{"a": null}',
]
letters = st.characters(exclude_characters="\0", exclude_categories=["Cs"])
texts = st.lists(st.sampled_from(AWKWARD) | letters, max_size=4).map("".join)
titles = texts.map("t{}t".format)
numbers = st.integers() | st.sampled_from([2**63, -(10**40), 1e22, 1e-7, 5.0, -0.0])
data = st.recursive(
    st.none() | numbers | st.booleans() | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=5,
)
parameters = st.dictionaries(st.sampled_from(["limit", "schema", "from_json", "語", "cases"]), data, max_size=3)
calls = st.lists(st.fixed_dictionaries({"name": titles, "arguments": data}), max_size=2)
observations = st.fixed_dictionaries(
    {}, optional={"input": data, "output": texts, "metadata": data, "toolCalls": calls, "tags": st.lists(texts)}
)
cases = st.fixed_dictionaries(
    {"title": titles, "expect": st.just("skipped") | st.dictionaries(titles, data, min_size=1, max_size=2)},
    optional={
        "observation": observations,
        "experiment": st.fixed_dictionaries({"itemExpectedOutput": data, "itemMetadata": data}),
        "trace": st.lists(observations, max_size=2),
    },
)
comments = st.builds(
    lambda text, end: f"{json.dumps(text)};{end}", texts, st.sampled_from(["\n", "\r\n", "\r", "\n\n"])
)


@st.composite
def evaluators(draw, language):
    values = draw(parameters)
    own_cases = [
        case | {"parameters": draw(st.sampled_from([{}, values]))} for case in draw(st.lists(cases, max_size=3))
    ]
    body = {"name": language + draw(titles), "description": draw(texts), "active": draw(st.booleans())}
    body |= {"parameters": values, "testCases": own_cases}
    if language == "JUDGE":
        prompt = [{"role": "system", "content": draw(titles)}, {"role": "user", "content": "{{z}} {{a}}" + draw(texts)}]
        mapping = [{"variable": name, "source": "output"} for name in "za"]
        output = {"dataType": "CATEGORICAL", "categories": ["a", draw(titles)], "scoreValueInstructions": draw(texts)}
        return judge_body(**body, prompt=prompt, variableMapping=mapping, outputDefinition=output)
    source = f"from lib import shared\n{IS_OK}" if language == "PYTHON" else "function evaluate() {}\n"
    return body | {"type": "code", "sourceCodeLanguage": language, "sourceCode": draw(comments) + source}


@pytest.mark.without_database
@settings(max_examples=60, phases=[Phase.generate])
@given(evaluators("JUDGE") | evaluators("PYTHON") | evaluators("TYPESCRIPT"))
def test_any_definition_comes_back_from_its_files(tmp_path_factory, body):
    folder, written = tmp_path_factory.mktemp("folder"), Draft.from_json(body)

    write_definition(folder, "a", written)

    read = read_definition(min(folder.iterdir(), key=_is_toml))
    assert json.dumps(read.program.parameters, sort_keys=True) == json.dumps(body["parameters"], sort_keys=True)
    source = {"sourceCode": re.sub("\r\n?", "\n", body["sourceCode"])} if "sourceCode" in body else {}
    assert read.to_json() == written.to_json() | source


@settings(max_examples=5, phases=[Phase.generate])
@given(st.tuples(*map(evaluators, ["PYTHON", "JUDGE"])), comments, titles, st.sampled_from(["trace", "request"]))
def test_pull_then_push_changes_nothing(db, api_of, tmp_path_factory, bodies, module, text, target):
    first, second = (api_of(create_project("Shop", None)) for _ in range(2))
    first.call("PUT", f"{MODULES}/shared", {"language": "PYTHON", "sourceCode": module + "kind = Score"})
    code, judge = (first.call("POST", EVALUATORS, body | {"allowFailingCases": True})["id"] for body in bodies)
    assignments = [
        {"evaluatorId": code, "parameters": bodies[0]["parameters"]},
        {
            "evaluatorId": judge,
            "parameters": bodies[1]["parameters"],
            "gate": {"evaluatorId": code, "scoreName": text},
            "variableMapping": [{"variable": name, "source": "input", "jsonPath": "$['\"']"} for name in "za"],
        },
    ]
    own = {"timeLimitSeconds": 2} if target == "request" else {"filter": [where("name", "any of", [text])]}
    first.rule(name=text, target=target, evaluatorAssignments=assignments, **own)
    folder, copy = tmp_path_factory.mktemp("folder"), tmp_path_factory.mktemp("copy")

    assert runner(first, folder)("pull")[0] == 0
    assert runner(first, folder)("push") == (0, "Nothing to push.\n")

    write(folder, {"evalhub.lock": None})
    status, output = runner(second, folder)("push", "--allow-failing-cases")
    assert status == 0, output
    assert runner(second, folder)("push") == (0, "Nothing to push.\n")
    assert runner(second, copy)("pull")[0] == 0
    assert contents(copy) | {"evalhub.lock": b""} == contents(folder) | {"evalhub.lock": b""}
    values = [one.get("parameters", {}) for one in second.rows(RULES)[0]["evaluatorAssignments"]]
    assert values[::-1] == [body["parameters"] for body in bodies]


def test_the_whole_gallery_comes_back_unchanged(project, api, tmp_path):
    drafts = {}
    for key, template in templates().items():
        for language, draft in template.definitions.items():
            name = f"{key} {language}".lower().replace("_", "-").replace(" ", "-")
            drafts[name] = Draft.from_json(draft.to_json() | {"name": name})
            create_evaluator(project.pk, drafts[name])
    run = runner(api, tmp_path)

    assert run("pull")[0] == 0

    assert run("push") == (0, "Nothing to push.\n")
    assert {name: read_definition(min(tmp_path.glob(f"{name}.*"), key=_is_toml)) for name in drafts} == drafts


def _is_toml(path):
    return path.suffix == ".toml"


@pytest.mark.without_database
def test_the_cases_that_version_0_1_0_wrote_into_one_another_are_read_apart(tmp_path):
    long = '[[cases]]\ntitle = "Long"\n\n[cases.expect]\nok = false\n\n[cases.observation]\nmetadata = \'{"a":null}\'\n'
    short = 'cases = [\n    { title = "Hi", expect = { ok = true }, observation = { output = "Hi" } },\n]\n'
    write(tmp_path, {"a.py": IS_OK, "a.toml": "\n".join(['name = "a"\n', short, long, short, short])})

    read = read_definition(tmp_path / "a.py").cases

    assert [(case.title, case.sample.output, case.sample.metadata) for case in read] == [
        ("Hi", "Hi", {}),
        ("Long", None, {"a": None}),
        ("Hi", "Hi", {}),
        ("Hi", "Hi", {}),
    ]
