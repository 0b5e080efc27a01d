import random
from unittest.mock import ANY

import pytest
from pytest_django.asserts import assertContains

from tests.support.api import EVALUATORS
from tests.support.experiments import ITEMS, MATCHES, attach, compare, item_span, make_dataset, run_named, send_run
from tests.support.spans import span

PAGE = "/project/shop/experiments/results"
SCORES, LINKS = "/api/public/scores", "/api/public/dataset-run-items"


@pytest.fixture
def right(api):
    return api.evaluator(MATCHES, name="Matches")


@pytest.mark.parametrize("seed", range(4))
def test_spans_links_and_scores_may_arrive_in_any_order(api, editor, work, right, seed):
    dataset, chance = make_dataset(api, 7, right), random.Random(seed)
    events = []
    for n in range(7):
        one = span(output=f"a{n}")
        link = {
            "runName": "run",
            "datasetItemId": f"quiz-{n}",
            "traceId": one["traceId"],
            "observationId": one["spanId"] if n % 2 else None,
        }
        score = {"name": "sent", "value": n, "traceId": one["traceId"]}
        events.append(
            [
                lambda one=one: api.ingest(one),
                lambda link=link: api.call("POST", LINKS, link),
                lambda score=score: api.call("POST", SCORES, score),
            ]
        )

    for part, reads in ((events[:2], "2 of 7 scored"), (events[2:], "7 of 7 scored")):
        for event in chance.sample(steps := [step for item in part for step in item], len(steps)):
            event()
            work() if chance.random() < 0.5 else None
        work()
        assertContains(editor.get(f"/project/shop/datasets/dataset/{dataset}/runs/"), reads)

    assert [(score["name"], score["n"], score["mean"]) for score in run_named(api, "run")["scores"]] == [
        ("right", 7, 1),
        ("sent", 7, 3),
    ]
    assert len(api.executions()) == 7


def test_list_chart_comparison_and_api_agree_over_sixty_runs(api, editor, work):
    dataset = make_dataset(api, 4)
    for number in range(60):
        spans = send_run(api, dataset, f"run{number}", "1111")
        on_trace = [{"name": "on trace", "value": number + n, "traceId": one["traceId"]} for n, one in enumerate(spans)]
        on_root = [
            {"name": "on root", "value": number, "traceId": one["traceId"], "observationId": one["spanId"]}
            for one in spans[:3]
        ]
        api.call("POST", SCORES, [*on_trace, *on_root, on_root[0] | {"observationId": "1" * 16, "value": -99}])
    work()
    expected = {f"run{n}": [("on root", 3, n), ("on trace", 4, n + 1.5)] for n in range(60)}

    page = editor.get(f"/project/shop/datasets/dataset/{dataset}/runs/").context
    assert {run.experiment.name: [(s.name, s.n, s.mean) for s in scores] for run, scores in page["rows"]} == expected
    assert {
        run["name"]: [(s["name"], s["n"], s["mean"]) for s in run["scores"]] for run in api.rows("/api/v1/experiments")
    } == expected
    assert [point.value for point in page["charts"][1].series["on trace"]] == [n + 1.5 for n in range(60)]
    assert [(s["name"], s["paired"], s["candidateMean"]) for s in compare(api, "run0", "run59")["scores"]] == expected[
        "run59"
    ]


def test_failed_missing_and_edited_items_are_counted_and_not_paired(api, editor, work, right):
    dataset = make_dataset(api, 6, right)
    send_run(api, dataset, "a", "110011")
    work()
    api.call("POST", ITEMS, {"datasetName": "quiz", "id": "quiz-0", "expectedOutput": "new"})
    send_run(api, dataset, "b", "1011F-")
    work()

    found = compare(api, "a", "b")
    [score] = found["scores"]
    assert (score["paired"], score["improved"], score["regressed"], score["verdict"]) == (
        3,
        2,
        1,
        "no detectable difference",
    )
    assert (
        found["edited"],
        found["onlyInBaseline"],
        found["candidate"]["items"]["failed"],
        found["candidate"]["items"]["missing"],
    ) == (1, 1, 1, 1)
    assert found["baseline"]["scores"][0]["mean"] == pytest.approx(4 / 6)
    for view, item in {"regressed": 1, "failed": 4, "edited": 0, "missing": 5}.items():
        assert [
            row.id for row in editor.get(PAGE, {"baseline": "a", "candidate": "b", "show": view}).context["rows"]
        ] == [f"quiz-{item}"]


def test_a_breakdown_and_the_direction_of_a_score(api, editor, work, right):
    dataset = make_dataset(api, 16, right)
    send_run(api, dataset, "a", "00" * 8)
    send_run(api, dataset, "b", "10" * 8)
    work()

    rows = editor.get(PAGE, {"baseline": "a", "candidate": "b", "by": "parity"}).context["group_rows"]
    assert [(row.group, row.cells[1][1].verdict) for row in rows] == [
        ("even", "better"),
        ("odd", "no detectable difference"),
    ]
    editor.post("/project/shop/experiments/experiment/direction/", {"direction": "lower:right"})
    assert [(score["verdict"], score["regressed"]) for score in compare(api, "a", "b")["scores"]] == [("worse", 8)]


def test_runs_scored_by_different_versions_are_not_compared_until_scored_again(api, editor, work, right):
    dataset = make_dataset(api, 8, right)
    send_run(api, dataset, "a", "1" * 8)
    work()
    api.call("PATCH", f"{EVALUATORS}/{right}", {"sourceCode": MATCHES.replace("==", "!=")})
    send_run(api, dataset, "b", "1" * 8)
    work()

    assert compare(api, "a", "b")["scores"][0]["verdict"] == "cannot tell"
    assertContains(editor.get(PAGE, {"baseline": "a", "candidate": "b"}), "Score them again")
    api.batch(right, experimentIds=["a", "b"])
    work()
    assert compare(api, "a", "b")["scores"][0]["verdict"] == "no detectable difference"


def test_attached_evaluators_keep_to_their_state_and_gates(api, work, right):
    inactive, gated = api.evaluator(active=False), api.evaluator()
    dataset = make_dataset(api, 2)
    attach(api, "quiz", right, inactive, {"evaluatorId": gated, "gate": {"evaluatorId": right}})
    send_run(api, dataset, "a", "10")
    work()

    assert [sorted(row["status"] for row in api.executions(evaluatorId=one)) for one in (inactive, gated)] == [
        [],
        ["COMPLETED", "SKIPPED"],
    ]


def test_an_item_that_is_run_again_under_the_same_name_counts_once(api, work, right):
    dataset = make_dataset(api, 1, right)
    for output, start in (("no", 1e9), ("a0", 1.2e9), ("late, but older", 1.1e9)):
        api.ingest(item_span(dataset, "a", "quiz-0", output, start=start))
        work()

    assert [(score["n"], score["mean"]) for score in run_named(api, "a")["scores"]] == [(1, 1)]


def test_a_comparison_names_the_items_that_changed_most_with_the_traces_that_show_it(api, work):
    dataset = make_dataset(api, 3, api.evaluator(MATCHES))
    old, new = send_run(api, dataset, "a", "110"), send_run(api, dataset, "b", "101", "001")
    work()

    assert [tuple(one.values()) for one in compare(api, "a", "b")["changedItems"]][:2] == [
        ("right", "regressed", "quiz-1", 1, 0, old[1]["traceId"], ANY),
        ("right", "regressed", "quiz-0", 1, 0.5, old[0]["traceId"], new[3]["traceId"]),
    ]
    assert [one["change"] for one in compare(api, "b", "a")["changedItems"]] == ["regressed", "improved", "improved"]
