import json

import pytest
from pytest_django.asserts import assertContains
from sklearn import metrics

from tests.support.api import EVALUATORS, judge_body
from tests.support.listener import verdict
from tests.support.needs import shared
from tests.support.spans import span

SCORES, PAGE = "/api/public/scores", "/project/shop/analytics/calibration/"
EXACT = """def evaluate(ctx):
    final = lambda text: text.rpartition("A:")[2].strip().replace(",", "") if "A:" in text else None
    return {"scores": [{"name": "exact", "value": final(ctx.observation.output_text) == ctx.observation.metadata["answer"][2:]}]}
"""
WEAK = """def evaluate(ctx):
    return {"scores": [{"name": "weak", "value": ctx.observation.metadata["answer"][2:] in ctx.observation.output_text}]}
"""


def calibration(api, reference, candidate):
    return api.call("GET", "/api/v1/calibration", reference=reference, candidate=candidate)


def label(one, value, name="truth", **fields):
    return {"name": name, "value": value, "traceId": one["traceId"], "observationId": one["spanId"]} | fields


@pytest.mark.without_database
def test_gsm8ks_labels_agree_fully_with_the_right_check_and_as_scikit_learn_says_with_a_weak_one(api, work):
    rows = [json.loads(line) for line in next(shared("data/gsm8k").glob("*.jsonl")).read_text().splitlines()]
    cases = [
        (row["ground_truth"].rpartition("A:")[2].strip().replace(",", ""), model)
        for row in rows
        for model in row.values()
        if isinstance(model, dict)
    ]
    spans = [span(output=model["solution"], metadata={"answer": f"= {answer}"}) for answer, model in cases]
    truth, guess = [model["is_correct"] for _, model in cases], [answer in model["solution"] for answer, model in cases]
    api.ingest(*spans)
    api.call(
        "POST", SCORES, [label(one, int(flag), dataType="BOOLEAN") for one, flag in zip(spans, truth, strict=True)]
    )
    api.batch(api.evaluator(EXACT), api.evaluator(WEAK))
    work()

    exact, weak = (calibration(api, "truth", name) for name in ("exact", "weak"))
    assert (exact["n"], exact["kappa"]) == (5276, 1)
    scorers = {
        "kappa": metrics.cohen_kappa_score,
        "precision": metrics.precision_score,
        "recall": metrics.recall_score,
        "f1": metrics.f1_score,
    }
    assert {key: weak[key] for key in scorers} == pytest.approx(
        {key: scorer(truth, guess) for key, scorer in scorers.items()}
    )
    assert [cell["count"] for cell in weak["confusion"]] == [
        count for count in metrics.confusion_matrix(truth, guess).flat if count
    ]
    assert weak["kappa"] < 0.9


def test_a_traces_score_pairs_with_its_only_scored_observation_or_else_its_root(api):
    roots = [span(), span()]
    children = [span(parent=root) for root in roots]
    api.ingest(*roots, *children)
    scores = [label(root, 4, observationId=None) for root in roots] + [label(child, 1, "judge") for child in children]
    api.call("POST", SCORES, [*scores, label(roots[1], 3, "judge"), label(span(), 5, "judge")])

    assert (
        calibration(api, "truth", "judge")
        == calibration(api, "API:judge", "truth")
        == {"n": 2, "pearson": None, "spearman": None, "meanAbsoluteError": 2}
    )


def test_a_judge_shows_its_agreement_per_version_and_tries_an_edit_without_storing(api, provider, editor, work):
    provider.connect(api)
    provider.respond = lambda request: verdict(
        (text := request.body["messages"][0]["content"]).startswith("Good?") or text.endswith("fine")
    )
    api.ingest(*(spans := [span(output=text) for text in ("fine", "fine", "rude", "rude")]))
    api.call("POST", SCORES, [label(one, n < 2) for n, one in enumerate(spans)])
    judge = api.judge()
    for prompt in ("Good? {{output}}", "Polite? {{output}}"):
        api.call("PATCH", f"{EVALUATORS}/{judge}", {"prompt": prompt})
        api.batch(judge)
        work()

    form = {
        "evaluator": judge,
        "name": "judge",
        "language": "JUDGE",
        "source": json.dumps(judge_body(prompt="{{output}}, or fine")),
        "try": "1",
    }
    answer = editor.post("/project/shop/evaluators/evaluator/agreement/", form)
    assert [(name, n, figures[1][1]) for name, n, figures in answer.context["versions"]] == [
        ("As it is now", 4, "0"),
        ("Version 2", 4, "1"),
        ("Version 1", 4, "0"),
    ]
    assertContains(answer, "it says True, the truth is False", count=2)
    assert len(api.executions()) == 8


@pytest.mark.parametrize("values", [(True, False), ("καλό", "κακό")])
def test_a_tie_between_reviewers_is_left_out_and_counted(api, editor, values):
    spans, (good, bad) = [span(), span(), span()], values
    given = [label(one, value, source="ANNOTATION") for one, value in zip(spans, (good, bad, good), strict=True)]
    given += [label(one, value) for one, value in zip(spans, (good, bad, good), strict=True)]
    api.call("POST", SCORES, [*given, label(spans[2], bad, source="ANNOTATION")])

    found = calibration(api, "truth", "truth")

    assert (found["n"], found["ties"], found["f1"], len(found["labels"])) == (2, 1, 1, 2)
    page = editor.get(PAGE, {"reference": "ANNOTATION:truth", "candidate": "API:truth", "ties": 1})
    assert [row.key[1] for row in page.context["rows"]] == [spans[2]["spanId"]]


def test_variants_are_compared_one_at_a_time(api, editor, project):
    api.call("POST", SCORES, [label(one := span(), True), label(one, True, "judge"), label(one, False, "judge")])
    project.scores.filter(name="judge", number=0).update(variant="max_words=50")

    sides = {"reference": "truth", "candidate": "judge"}
    for chosen, agreement in (({}, 1), ({"variant": "max_words=50"}, 0)):
        assert api.call("GET", "/api/v1/calibration", **sides, **chosen)["agreement"] == agreement
        assert editor.get(PAGE, sides | chosen).context["figures"][0] == ("Agreement", f"{agreement * 100}.0 %")
