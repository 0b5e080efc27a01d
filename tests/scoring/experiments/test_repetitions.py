"""Repetitions, and runs that are made again."""

import time
from importlib import import_module
from types import SimpleNamespace

import pytest
from django.apps import apps
from django.db import connection
from pytest_django.asserts import assertContains

from tests.support.api import EVALUATORS
from tests.support.experiments import ITEMS, MATCHES, attach, compare, item_span, make_dataset, run_named, send_run
from tests.support.spans import as_attributes, span

PAGE = "/project/shop/experiments/results"
NOW = time.time() - 60


@pytest.fixture
def right(api):
    return api.evaluator(MATCHES, name="Matches")


def summary(api, name="a"):
    run = run_named(api, name)
    return run["items"]["total"], run["replaced"], run["scores"][0]["mean"]


def test_every_repetition_is_kept_and_the_item_is_the_unit(api, editor, work, right):
    dataset = make_dataset(api, 4, right)
    send_run(api, dataset, "a", "1100", "1000", "1010", "1---", process="one")
    send_run(api, dataset, "b", *["0000"] * 5, process="two")
    work()

    [score] = (run := run_named(api, "a"))["scores"]
    assert (run["repetitions"], run["flaky"], score["n"], score["items"]) == (3, 2, 13, 4)
    assert [score[key] for key in ("mean", "k", "passAtK", "passAllK")] == pytest.approx([5 / 12, 3, 0.75, 0.25])
    [difference] = compare(api, "a", "b")["scores"]
    assert (difference["paired"], difference["regressed"], difference["pValue"]) == (4, 3, 0.25)
    for view, items in {"flaky": [1, 2], "failing": [1, 2, 3]}.items():
        page = editor.get(PAGE, {"baseline": "a", "show": view, "score": "right"})
        assert [row.id for row in page.context["rows"]] == [f"quiz-{n}" for n in items]
    assert [one.span.content.output for one in page.context["rows"][0].cells[0].repetitions] == ["a1", "no", "no"]
    assertContains(page, "pass^3</span> <strong>25 %")


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (3, 2, 1, 0), (1, 0, 3, 2)])
def test_a_later_process_replaces_an_items_results_in_whatever_order_they_arrive(api, work, right, order):
    dataset = make_dataset(api, 2, right)
    requests = [("old", "00", 0), ("new", "1-", 10), ("new", "1-", 11), ("old", "00", 1)]
    for process, marks, start in (requests[n] for n in order):
        send_run(api, dataset, "a", marks, process=process, start=NOW + start)
        work()

    assert summary(api) == (4, 2, 0.5)


@pytest.mark.parametrize(
    ("first", "second", "pause", "expected"),
    [
        (None, None, 0.1, (3, 0, pytest.approx(1 / 3))),
        (None, None, 2, (1, 2, 1)),
        (
            {"host.name": "ci", "process.pid": 7},
            {"host.name": "ci", "process.pid": 7},
            20,
            (3, 0, pytest.approx(1 / 3)),
        ),
        ({"host.name": "ci", "process.pid": 7}, {"host.name": "ci", "process.pid": 8}, 0, (1, 2, 1)),
    ],
)
def test_a_sender_without_an_instance_id(api, work, right, first, second, pause, expected):
    dataset = make_dataset(api, 1, right)
    send_run(api, dataset, "a", "0", "0", process=first, start=NOW)
    work()
    send_run(api, dataset, "a", "1", process=second, start=NOW + 1 + pause)
    work()

    assert summary(api) == expected


def test_linked_traces_repeat_and_replace_too(api, work, right):
    make_dataset(api, 1, right)
    for output, start in (("no", 0), ("no", 0), ("a0", 20)):
        one = span(output=output, start=NOW + start)
        link = {"runName": "a", "datasetItemId": "quiz-0", "traceId": one["traceId"]}
        api.call("POST", "/api/public/dataset-run-items", link)
        api.ingest(one)
        work()

    assert summary(api) == (1, 2, 1)


@pytest.mark.parametrize("processes", [("one", "two"), ("one", "one"), (None, None)])
def test_a_run_made_again_uses_the_dataset_as_it_is_now(api, work, right, processes):
    dataset = make_dataset(api, 8, right)
    send_run(api, dataset, "main", "1111111F", process=processes[0], start=NOW)
    work()
    api.call("PATCH", f"{EVALUATORS}/{right}", {"sourceCode": MATCHES + "\n"})
    attach(api, "quiz", right, api.evaluator())
    api.call("POST", ITEMS, {"datasetName": "quiz", "id": "quiz-7", "status": "ARCHIVED"})
    send_run(api, dataset, "main", "1" * 7, process=processes[1], start=NOW + 10)
    send_run(api, dataset, "change", "1" * 7, process="three")
    work()

    found = compare(api, "main", "change")
    assert (found["verdict"], [(one["name"], one["paired"]) for one in found["scores"]]) == (
        "passed",
        [("ok", 7), ("right", 7)],
    )


def test_one_version_scores_a_run_that_only_goes_on(api, work, right):
    dataset = make_dataset(api, 2, right)
    send_run(api, dataset, "a", "1-", start=NOW)
    work()
    api.call("PATCH", f"{EVALUATORS}/{right}", {"sourceCode": MATCHES.replace("==", "!=")})
    send_run(api, dataset, "a", "-1", start=NOW + 10)
    work()

    assert summary(api) == (2, 0, 1)


def test_local_items_with_one_input_and_two_expected_outputs_are_two_items(api, work):
    for expected in ("x", "x", "y"):
        one = span(
            id=(id := span()["spanId"]),
            attributes={
                f"langfuse.experiment.{key}": value
                for key, value in {
                    "id": "a",
                    "item.id": "same",
                    "item.root_observation_id": id,
                    "item.expected_output": expected,
                }.items()
            },
        )
        api.ingest(one)
        api.call(
            "POST", "/api/public/scores", {"name": "right", "value": int(expected == "y"), "traceId": one["traceId"]}
        )
    work()

    assert summary(api) == (3, 0, 0.5)


def test_a_run_is_on_the_version_that_its_sender_names(api, project, work, right):
    dataset = make_dataset(api, 3, right)
    moment = project.datasets.get().changes.get(number=2).created_at.isoformat()
    api.call("POST", ITEMS, {"datasetName": "quiz", "id": "quiz-0", "expectedOutput": "edited"})
    spans = [item_span(dataset, "a", f"quiz-{n}", f"a{n}") for n in range(2)]
    for one in spans:
        one["attributes"] += as_attributes({"langfuse.experiment.item.version": moment})
    api.ingest(*spans)
    work()

    assert (run_named(api, "a")["datasetVersion"], summary(api)) == (2, (2, 0, 1))


def test_rare_failures_that_only_repetitions_show_are_no_regression(api, work, right):
    dataset = make_dataset(api, 7, right)
    send_run(api, dataset, "a", "1" * 7)
    send_run(api, dataset, "b", "0" * 7, *["1" * 7] * 4)
    work()

    assert compare(api, "a", "b")["scores"][0]["verdict"] == "no detectable difference"


def test_results_from_before_an_upgrade_pair_with_new_ones(api, project, work, right):
    dataset = make_dataset(api, 2, right)
    send_run(api, dataset, "a", "11")
    work()
    project.run_items.update(fingerprint="of the metadata")
    migration = import_module("scoring.experiments.migrations.0006_pair_by_input")
    migration.take_fingerprints(apps, SimpleNamespace(connection=connection))
    send_run(api, dataset, "b", "11")
    work()

    assert compare(api, "a", "b")["scores"][0]["paired"] == 2
