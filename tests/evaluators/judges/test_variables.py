"""What counts as a variable, how parameters fill one, and the limits of a path."""

import json
from functools import reduce

import jsonpath
import pytest

from evalhub.prompts.models import Prompt
from evalhub.prompts.services import render
from evaluators.contract.samples import Sample
from evaluators.gallery import templates
from evaluators.judges import Judge, MappingError
from evaluators.judges.paths import find_all
from evaluators.judges.variables import Entry
from evaluators.models import Version
from tests.support.api import EVALUATORS, judge_body

NAMES = [
    "user-query",
    "Customer question",
    "質問",
    "प्रश्न",
    "คำถาม",
    "user's text",
    "docs[0]",
    "a.b",
    "a|upper",
    "ns:key",
]
SAMPLE = Sample("Why?", "Because.")
CONTEXT = {"observation": {"input": "Why?", "output": "Because."}}


def mapped(*names):
    return [{"variable": name, "source": "output"} for name in names]


@pytest.mark.without_database
@pytest.mark.parametrize("name", NAMES)
def test_any_name_is_filled_or_refused_by_name(name):
    prompt = "<{{NAME}}|{{ NAME\u3000}}|{{{NAME}}}>".replace("NAME", name)
    judge = Judge.from_json(judge_body(prompt=prompt, variableMapping=mapped(name)))

    assert judge.render(SAMPLE)[0]["content"] == "<Because.|Because.|{Because.}>"
    assert render(Prompt(content=prompt), {name: "x"})[0]["content"] == "<x|x|{x}>"
    with pytest.raises(ValueError, match="no value") as refusal:
        render(Prompt(content=prompt), {"other": "x"})
    assert name in str(refusal.value)


@pytest.mark.without_database
@pytest.mark.parametrize(
    "text", ['{{"score": 1}}', "{{'a':true}}", "{{score: 1}}", '{"a":{"b":{}}}', "{{}} {{ }}", '{{\n"a",\n"b"\n}}']
)
def test_json_in_a_prompt_stays_text(text):
    judge = Judge.from_json(judge_body(prompt=text + "{{output}}"))

    assert judge.render(SAMPLE)[0]["content"] == text + "Because."


def test_an_unmapped_name_is_refused_and_a_stored_one_opens_and_errs_without_a_call(api, editor, provider):
    provider.connect(api)
    assert "“user-query” is not mapped" in api.refusal(
        "POST", EVALUATORS, judge_body(prompt="{{output}}{{user-query}}")
    )
    judge = api.judge(prompt="{{output}} PLACE")
    stored = Version.objects.get()
    Version.objects.update(source=stored.source.replace("PLACE", "{{user-query}}"))

    assert api.call("PATCH", f"{EVALUATORS}/{judge}", {"name": "New"})["variables"] == ["output", "user-query"]
    assert editor.get(f"/project/shop/evaluators/evaluator/{judge}/change/").status_code == 200
    run = api.call("POST", "/api/v1/test-runs", {"evaluatorId": judge, "context": CONTEXT})
    assert "{{user-query}} is not mapped" in run["error"]["message"]
    assert provider.requests == []


@pytest.mark.without_database
def test_a_parameter_fills_its_variable_once_and_needs_no_mapping():
    body = judge_body(prompt="{{tone}} {{limit}} {{output}}", parameters={"tone": "warm", "limit": 5})
    judge = Judge.from_json(body)

    assert (judge.variables, judge.check()) == (["output"], None)
    assert judge.with_parameters({"tone": "{{output}}"}).render(SAMPLE)[0]["content"] == "{{output}} 5 Because."
    with pytest.raises(ValueError, match="“output” is both a parameter and a mapped variable"):
        Judge.from_json(body | {"parameters": {"output": "x"}})


@pytest.mark.without_database
def test_a_parameter_gives_the_categories():
    judge = templates()["topic"].about.program.with_parameters({"topics": ["配送", "other"]})

    assert judge.output.categories == ("配送", "other")
    assert '["配送","other"]' in judge.render(SAMPLE)[-1]["content"]
    with pytest.raises(MappingError, match="different categories"):
        judge.with_parameters({"topics": []}).render(SAMPLE)


DEEP = reduce(lambda inner, _: {"a": inner}, range(90), 1)
LISTS = reduce(lambda inner, _: [inner], range(60), 1)


@pytest.mark.without_database
@pytest.mark.parametrize(
    ("path", "data", "cause"),
    [
        ("$[?match(@, '(a|aa)+')]", ["a" * 60 + "!"], "matches nothing"),
        ("$[?search(@.text, @.pattern)]", [{"text": "a" * 60 + "!", "pattern": "(a|aa)+$"}], "matches nothing"),
        ("$[?match(@, '((a{999}){999}){999}')]", ["a"], "cannot be used"),
        ("$[?search(@, '[ab]*a[ab]{999}c')]", ["ab" * 100_000], "too complex"),
        ("$..a..a..a..a..a..b", DEEP, "takes too long"),
        ("$" + "[?$..a" * 8 + ".b" + "]" * 8, DEEP, "takes too long"),
        ("$[?count(@" + "[*,*]" * 50 + ")<0]", LISTS, "takes too long"),
        ("$[0,0,0,0,0,0,0,0,0,0][0,0,0,0,0,0,0,0,0,0]", [["x" * 100_000]], "larger than 5.5 MiB"),
    ],
    ids=range(8),
)
def test_a_path_that_asks_for_endless_work_ends_with_its_cause(path, data, cause):
    with pytest.raises(MappingError, match=cause):
        Entry("v", "output", path).value(Sample(output=json.dumps(data)))


@pytest.mark.without_database
@pytest.mark.parametrize(
    "path",
    [
        "$..text",
        "$.turns[?@.role == $.wanted && length(@.text) > 1].text",
        "$.turns[?match(@.text, 'a.b')]",
        r"$.turns[?search(@.text, '\\p{Lo}[.]')]",
        "$[?@[?@.role == 'user']][-1:]",
        "$.turns[?count(@.*) == 2 && !@.missing]",
    ],
)
def test_the_limits_change_no_answer(path):
    texts = ["a-b", "a\rb", "xa-b", "質問.", "質問!"]
    data = {"wanted": "user", "turns": [{"role": "user", "text": text} for text in texts]}

    assert find_all(path, data) == jsonpath.findall(path, data, strict=True) != []
