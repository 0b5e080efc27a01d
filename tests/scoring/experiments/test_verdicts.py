"""The verdict, its limits, and the rulers that it compares by."""

import pytest
from pytest_django.asserts import assertContains

from evalhub.datasets.services import delete_dataset
from tests.support.experiments import ITEMS, MATCHES, attach, compare, make_dataset, run_named, send_run
from tests.support.listener import failure

PAGE = "/project/shop/experiments/results"
SCORES = "/api/public/scores"
LONG = """def evaluate(ctx):
    return EvaluationResult(scores=[Score(name="long", value=len(ctx.observation.output) >= ctx.parameters["least"])])
"""

pytestmark = pytest.mark.without_database


@pytest.fixture
def scored(api):
    """Sends a run whose sender also gives the score `right`."""

    def send(dataset, run, marks, name="right", **fields):
        spans = send_run(api, dataset, run, marks, **fields)
        given = zip(marks, spans, strict=True)
        api.call(
            "POST", SCORES, [{"name": name, "value": mark == "1", "traceId": one["traceId"]} for mark, one in given]
        )
        return spans

    return send


def reasons(found):
    return " ".join(found["failures"] + found["doubts"] + found["notes"])


def test_passing_needs_evidence_and_limits_make_it_stricter(api, editor, work, scored):
    dataset = make_dataset(api, 20)
    scored(dataset, "a", "1" * 20, cost={"total": 0.01})
    scored(dataset, "b", "0" * 5 + "1" * 15, seconds=1.5, cost={"total": 0.03})
    scored(dataset, "other", "1" * 20, name="polite")
    for run, value in {"a": 0.95, "b": 0.2}.items():
        api.call("POST", SCORES, {"name": "macro_f1", "value": value, "datasetRunId": run})
    work()

    [score] = compare(api, "a", "b")["scores"]
    assert (score["verdict"], score["interval"][0] < 0 < score["interval"][1]) == ("no detectable difference", True)
    for candidate, limits, verdict, words in [
        ("b", {}, "passed", "“macro_f1” went from 0.95 to 0.2"),
        ("b", {"maxDrop": "right=0.25", "maxRegressions": "right=5"}, "passed", "could have been missed"),
        ("b", {"maxDrop": "right=0.2"}, "failed", "“right” got worse by 0.25"),
        ("b", {"maxRegressions": "right=4"}, "failed", "has 5 regressions"),
        ("b", {"maxDrop": "macro_f1=0.1"}, "failed", "“macro_f1” got worse by 0.75"),
        ("b", {"min": "macro_f1=0.5"}, "failed", "“macro_f1” is 0.2"),
        ("b", {"maxDrop": "latency=400"}, "failed", "“latency” got worse by 500"),
        ("b", {"max": "cost=0.02"}, "failed", "“cost” is 0.03"),
        ("b", {"maxDrop": "right=5"}, "cannot tell", "right=5 is refused"),
        ("b", {"max": "right=90"}, "cannot tell", "right=90 is refused"),
        ("b", {"lowerIsBetter": "typo"}, "cannot tell", "no score “typo”"),
        ("b", {"lowerIsBetter": "macro_f1", "maxDrop": "macro_f1=0"}, "passed", "met: “macro_f1” got better by 0.75"),
        ("b", {"maxDrop": "typo=1"}, "cannot tell", "number for “typo”"),
        ("other", {}, "cannot tell", "“other” lacks the score “right”"),
        ("other", {"maxDrop": "cost=1"}, "cannot tell", "Only 0 of 20 items have “cost”"),
        ("a", {}, "cannot tell", "its own baseline"),
    ]:
        found = compare(api, "a", candidate, **limits)
        assert (found["verdict"], words in reasons(found)) == (verdict, True), reasons(found)
    page = editor.get(PAGE, {"baseline": "a", "candidate": "b", "maxDrop": "right=0.2"})
    assertContains(page, '<p class="problem">Limit broken: “right” got worse by 0.25')
    alone = [api.call("GET", "/api/v1/experiments/verdict", candidate="b", **one) for one in ({}, {"min": "right=0.7"})]
    assert [one["verdict"] for one in alone] == ["cannot tell", "passed"]
    assert "whole number" in api.refusal(
        "GET", "/api/v1/experiments/verdict", candidate="b", maxRegressions="right=0.5"
    )


@pytest.mark.parametrize(
    ("change", "edited", "verdict", "paired"),
    [
        ({"metadata": {"topic": "new"}}, 12, "failed", 14),
        ({"expectedOutput": "new"}, 11, "cannot tell", 3),
        ({"input": "new"}, 8, "cannot tell", 6),
    ],
)
def test_items_pair_while_input_and_expected_output_are_the_same(
    api, editor, work, scored, change, edited, verdict, paired
):
    dataset = make_dataset(api, 14)
    scored(dataset, "a", "1" * 14)
    work()
    for n in range(edited):
        api.call("POST", ITEMS, {"datasetName": "quiz", "id": f"quiz-{n}"} | change)
    scored(dataset, "b", "0" * 8 + "1" * 6)
    work()

    found = compare(api, "a", "b")
    assert (found["verdict"], found["scores"][0]["paired"]) == (verdict, paired)
    rows = editor.get(PAGE, {"baseline": "a", "candidate": "b", "by": "topic"}).context["group_rows"]
    assert [row.group for row in rows] == (["new", "(none)"] if "metadata" in change else ["(none)"])


def test_too_few_pairs_cannot_tell(api, work, scored):
    dataset = make_dataset(api, 5)
    for run in "ab":
        scored(dataset, run, "11111")
    work()

    assert compare(api, "a", "b")["doubts"] == ["“right” has 5 pairs, too few for any drop to be detected."]


def test_a_regression_fails_despite_errors_which_show_their_reason_and_can_be_retried(
    api, editor, project, provider, work
):
    provider.connect(api)
    dataset = make_dataset(api, 10, api.evaluator(MATCHES), api.judge())
    send_run(api, dataset, "a", "1" * 10)
    work()
    provider.respond, usual = lambda request: failure(400, "The judge is confused."), provider.respond
    send_run(api, dataset, "b", "F00000000" + "1")
    work()

    page = editor.get(PAGE, {"baseline": "a", "candidate": "b", "show": "errors"})
    assert (compare(api, "a", "b")["verdict"], page.context["verdicts"][0].outcome) == ("failed", "failed")
    assertContains(page, "The judge is confused.")
    provider.respond = usual
    editor.post(f"/project/shop/experiments/experiment/{project.experiments.get(name='b').pk}/retry/")
    work()
    assert run_named(api, "b")["items"]["scored"] == 9


def test_scores_of_one_name_by_different_rulers_stay_apart(api, work):
    source = MATCHES.replace("ctx.observation.output == ctx.experiment.item_expected_output", "ctx.trace is None")
    dataset = make_dataset(api, 1, evaluator := api.evaluator(source, name="Own"))
    [one] = send_run(api, dataset, "a", "1")
    work()
    api.batch(api.evaluator(source.replace("ctx.trace is None", "False"), name="Other"), target="trace")
    api.batch(evaluator, target="trace")
    api.call("POST", SCORES, {"name": "right", "value": 0.25, "traceId": one["traceId"]})
    work()

    scores = {score["name"]: (score["n"], score["scoredBy"]) for score in run_named(api, "a")["scores"]}
    assert scores == {
        "right": (1, "Own"),
        "right (sent)": (1, "sent"),
        "right (Own, whole trace)": (1, "Own, whole trace"),
        "right (Other, whole trace)": (1, "Other, whole trace"),
    }


def test_runs_scored_with_other_parameters_are_compared_only_once_scored_again(api, editor, work):
    evaluator = api.evaluator(LONG, parameters={"least": 1})
    dataset = make_dataset(api, 6, evaluator)
    send_run(api, dataset, "a", "1" * 6)
    work()
    form = {"_seen": "{}", "evaluators": evaluator, f"parameter_{evaluator}-least": "5"}
    editor.post(f"/project/shop/datasets/dataset/{dataset}/evaluators/", form)
    send_run(api, dataset, "b", "1" * 6)
    work()

    found = compare(api, "a", "b")
    assert (found["verdict"], found["scores"][0]["pValue"], found["scores"][0]["candidateMean"]) == (
        "cannot tell",
        None,
        0,
    )
    url = editor.get(PAGE, {"baseline": "a", "candidate": "b"}).context["rescore_url"]
    initial = editor.get(url).context["form"].initial
    assert [one.parameters for one in initial["evaluators"]] == [{"least": 5}]
    editor.post(url, form | {"experiment": initial["experiment"], "sampling": 100, "target": "observation"})
    work()
    found = compare(api, "a", "b")
    assert (found["verdict"], found["scores"][0]["baselineMean"]) == ("passed", 0)


def test_a_blocked_judge_does_not_let_a_run_pass(api, provider, work):
    provider.connect(api)
    provider.respond = lambda request: failure(401)
    dataset = make_dataset(api, 2)
    attach(api, "quiz", api.evaluator(MATCHES), api.judge())
    send_run(api, dataset, "blocks it", "11")
    work()
    send_run(api, dataset, "a", "11")
    work()

    found = api.call("GET", "/api/v1/experiments/verdict", candidate="a", min="right=1")
    assert (found["verdict"], "“judge” did not score 2 of 2" in reasons(found)) == ("cannot tell", True)


def test_the_older_run_is_the_baseline_swapping_works_and_a_deleted_dataset_is_named(api, editor, project, work):
    dataset = make_dataset(api, 1)
    for run, start in {"old": 1e9, "new": 1.1e9}.items():
        send_run(api, dataset, run, "1", start=start)
    work()

    assert (
        editor.get(PAGE, {"was": "new", "baseline": "new", "with": "old"}).url == f"{PAGE}?baseline=old&candidate=new"
    )
    assert (
        editor.get(PAGE, {"was": "old", "baseline": "new", "candidate": "new"}).url
        == f"{PAGE}?baseline=new&candidate=old"
    )
    delete_dataset(project.datasets.get())
    assertContains(editor.get("/project/shop/experiments/experiment/"), ">quiz (deleted dataset)<", 2)
