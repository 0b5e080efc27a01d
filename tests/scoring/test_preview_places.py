"""The editor opens as an experiment, a dataset or a rule of checks runs the evaluator."""

import pytest
from pytest_django.asserts import assertContains

from tests.support.experiments import make_dataset, send_run
from tests.support.spans import span

PAGES = "/project/shop/evaluators/evaluator"
NEEDS = """def evaluate(ctx):
    expected = ctx.experiment.item_expected_output if ctx.experiment else None
    if ctx.observation.output != (expected or "ok"):
        raise ValueError(f"{ctx.parameters['word']} wanted {expected}")
    return EvaluationResult(scores=[Score(name="word", value=ctx.parameters["word"] == "own")])
"""


@pytest.fixture
def evaluator(api):
    return api.evaluator(NEEDS, name="Needs", parameters={"word": "default"})


@pytest.fixture
def experiment(api, editor, work, evaluator):
    """A run of two items with the dataset's own value, of which one fails, beside other traffic."""
    dataset = make_dataset(api, 2)
    form = {"_seen": "{}", "evaluators": evaluator, f"parameter_{evaluator}-word": "own"}
    assert editor.post(f"/project/shop/datasets/dataset/{dataset}/evaluators/", form).status_code == 302
    send_run(api, dataset, "first", "10")
    api.ingest(span(output="ok"))
    work()


def use_panel(editor, evaluator, panel, source=NEEDS, **query):
    """Open the editor, and send what it then holds to one of its panels."""
    page = editor.get(f"{PAGES}/{evaluator}/change/", query).context
    place, sample = page["place"], page["sample_form"].initial
    form = {"name": "Needs", "language": "PYTHON", "source": source, "evaluator": evaluator}
    form |= {"parameter_name": "word", "parameter_shown": '"default"', "parameter_value": "default"}
    form |= {"place": place.key, "filter": place.filter_json} | {name: value for name, value in sample.items() if value}
    return editor.post(f"{PAGES}/{panel}/", form)


def test_an_experiments_failure_opens_with_the_same_error(api, editor, evaluator, experiment):
    [failed] = api.executions(status="ERROR")

    assert failed["error"]["message"].endswith("own wanted a1")
    assertContains(use_panel(editor, evaluator, "test", execution=failed["id"]), "own wanted a1")


def test_a_datasets_preview_has_its_items_and_its_values(editor, evaluator, experiment):
    impact = use_panel(editor, evaluator, "impact", NEEDS.replace('== "own"', '!= "own"')).context["impact"]

    assert impact.evaluated == 2
    assert [(change.before, change.after) for change in impact.changes] == [({"word": True}, {"word": False})]


def test_a_rule_of_checks_is_previewed_on_observations_with_its_values(api, editor, evaluator):
    api.rule(target="request", evaluatorAssignments=[{"evaluatorId": evaluator, "parameters": {"word": "own"}}])
    api.ingest(root := span(output="ok"), span(output="ok", parent=root))

    impact = use_panel(editor, evaluator, "impact", NEEDS.replace('== "own"', '!= "own"')).context["impact"]

    assert [(change.before, change.after) for change in impact.changes] == [({"word": True}, {"word": False})] * 2
