"""An imported experiment keeps the items that it ran on, whatever became of them at the source."""

import json
import time
from types import SimpleNamespace
from uuid import UUID, uuid4

import pytest
from django.test import Client
from django.utils import timezone

from evalhub.projects.services import create_project
from tests.support.experiments import ITEMS, compare, items_of

SMITH = "/api/langsmith"
IDS = [str(UUID(int=2**100 + n)) for n in range(5)]


def put(api, n, **fields):
    api.call("POST", ITEMS, {"datasetName": "quiz", "id": IDS[n]} | fields)


@pytest.fixture
def evaluate(source, work):
    """Makes the calls of LangSmith's `evaluate`. Returns the experiment's id and the version that it names."""
    client = Client(headers={"X-API-Key": source[1][1]})

    def smith(method, path, body=None, **query):
        answer = client.generic(method, SMITH + path, json.dumps(body), "application/json", query_params=query)
        assert answer.status_code < 300, answer.text
        return answer.json()

    def run(name):
        # Langfuse's API gives times in milliseconds.
        time.sleep(0.002)
        dataset = smith("GET", "/datasets", name="quiz")[0]["id"]
        examples = smith("GET", "/examples", dataset=dataset)
        version = max(one["modified_at"] for one in examples)
        session = {"name": name, "reference_dataset_id": dataset, "extra": {"metadata": {"dataset_version": version}}}
        id, now = smith("POST", "/sessions", session)["id"], timezone.now().isoformat()
        shared = {"name": "app", "run_type": "chain", "session_name": name, "start_time": now, "end_time": now}
        for one in examples:
            sent = shared | {"id": str(uuid4()), "inputs": one["inputs"], "reference_example_id": one["id"]}
            smith("POST", "/runs", sent)
            smith("POST", "/feedback", {"key": "right", "score": 1, "run_id": sent["id"]})
        work()
        return SimpleNamespace(id=id, version=version)

    return run


def contents(api, **query):
    return [(one["id"], one["input"], one["expectedOutput"]) for one in items_of(api, "quiz", **query)]


def pairs(api, baseline, candidate):
    return [score["paired"] for score in compare(api, baseline.id, candidate.id)["scores"]]


@pytest.fixture(params=["langfuse", "langsmith"])
def moving(request, api, api_of, source, run_import):
    """A source with four items, the API of an empty project, and the import into it."""
    address, keys = source
    address += SMITH if request.param == "langsmith" else ""
    api.call("POST", "/api/public/v2/datasets", {"name": "quiz"})
    for n in range(4):
        put(api, n, input={"q": n}, expectedOutput={"a": n})
    here = api_of(create_project("Other", None))
    return here, lambda: run_import(request.param, address, "--project", "other", keys=keys)


@pytest.mark.parametrize("is_repeated", [False, True])
def test_items_that_changed_between_two_experiments_are_not_compared(api, evaluate, moving, is_repeated):
    here, run = moving
    first = evaluate("first")
    if is_repeated:
        run()
    put(api, 0, expectedOutput={"a": "new"})
    put(api, 1, input={"q": "new"})
    put(api, 4, input={"q": 4}, expectedOutput={"a": 4})
    second = evaluate("second")
    put(api, 2, expectedOutput={"a": "newer"})
    api.call("DELETE", f"{ITEMS}/{IDS[3]}")

    done = run()

    assert all(there == copied for there, copied in done.counts.values()), done.output
    assert pairs(here, first, second) == pairs(api, first, second) == [2]
    for query in ({"version": first.version}, {"version": second.version}, {}):
        assert contents(here, **query) == contents(api, **query) != []
    assert not run().written


def test_an_item_is_archived_and_restored_as_at_the_source_unless_it_was_edited_here(api, moving):
    here, run = moving
    run()
    put(here, 1, input={"q": "ours"})
    put(here, 4, input={"q": "ours too"})
    for n in (0, 1):
        put(api, n, status="ARCHIVED")

    assert "It was edited here" in run().output
    assert [one[0] for one in contents(here)] == IDS[1:]
    put(api, 0, status="ACTIVE")
    run()
    assert contents(here)[0] == (IDS[0], {"q": 0}, {"a": 0})


def test_an_edit_that_was_undone_at_the_source_leaves_the_version_s_time(api, evaluate, moving):
    here, run = moving
    first = evaluate("first")
    run()
    put(api, 0, expectedOutput={"a": "new"})
    put(api, 0, expectedOutput={"a": 0})

    run()

    assert contents(here, version=first.version) == contents(api, version=first.version) != []
