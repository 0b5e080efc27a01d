"""Experiments and dataset runs as Langfuse's clients read them, and the addresses that the SDKs print."""

import json
from datetime import UTC, datetime

import pytest
from django.contrib.auth.models import User
from django.test import Client

from evalhub.projects.models import Role
from tests.support.experiments import item_span, make_dataset
from tests.support.spans import span, where

RUNS, RESULTS, LINKS = "/api/public/experiments", "/api/public/experiment-items", "/api/public/dataset-run-items"
START = 1_767_225_600


def at(seconds):
    return datetime.fromtimestamp(START + seconds, UTC).isoformat().replace("+00:00", "Z")


@pytest.fixture
def dataset(api, work):
    dataset = make_dataset(api, 2)
    results = [(dataset, "one", "quiz-1", 10), (dataset, "one", "quiz-0", 0), ("", "local", "x", 5)]
    api.ingest(*(item_span(of, run, item, "a", start=START + second) for of, run, item, second in results))
    work()
    return dataset


def test_experiments_and_their_items_honour_each_parameter(api, dataset):
    def found(path, key, *conditions, **params):
        return [row[key] for row in api.rows(path, limit=1, filter=json.dumps(conditions), **params)]

    assert found(RUNS, "id", where("datasetId", "any of", [dataset])) == ["one"]
    assert found(RUNS, "id", where("datasetId", "is null", type="null")) == ["local"]
    assert found(RUNS, "id", where("name", "starts with", "lo"), name="one") == ["local"]
    assert found(RUNS, "id", where("name", "starts with", "lo"), id="one") == []
    assert found(RUNS, "id", fromStartTime=at(1), toStartTime=at(10)) == ["local"]
    [run] = api.rows(RUNS, fromStartTime=at(6))
    assert (run["startTime"], run["endTime"], run["itemCount"], "metadata" in run) == (at(10), at(11), 1, False)
    assert found(RESULTS, "experimentItemId") == ["quiz-1", "x", "quiz-0"]
    assert found(RESULTS, "experimentItemId", datasetId=dataset, toStartTime=at(10)) == ["quiz-0"]
    assert found(RESULTS, "experimentItemId", where("experimentId", "=", "local"), experimentId="one") == ["x"]
    assert found(RESULTS, "experimentName", where("experimentItemId", "none of", ["x", "quiz-0"])) == ["one"]
    assert "no column “level”" in api.refusal("GET", RESULTS, filter=json.dumps([where("level", "=", "ERROR")]))


def test_a_link_keeps_its_date_and_its_ids_and_metadata_is_read_as_an_object(api, dataset):
    body = {"runName": "linked", "datasetItemId": "quiz-0", "traceId": "Trace-1", "metadata": [1], "createdAt": at(0)}

    link = api.call("POST", LINKS, body)

    assert (link["createdAt"], link["traceId"]) == (at(0), "Trace-1")
    assert api.call("GET", LINKS, datasetId=dataset, runName="linked")["data"] == [link]
    assert api.rows(RUNS, name="linked", fields="metadata")[0]["metadata"] == {"metadata": [1]}
    assert "800 bytes" in api.refusal("POST", LINKS, body | {"traceId": "😀" * 201})


def test_an_item_has_a_version_only_if_its_run_asked_for_one(api, dataset, work):
    later = at(10**9)
    of_run = {"id": "pinned", "dataset.id": dataset, "item.root_observation_id": "1" * 16, "item.version": later}
    pinned = span(id="1" * 16, attributes={f"langfuse.experiment.{key}": value for key, value in of_run.items()})
    api.ingest(pinned, span(trace="a" * 32))
    link = {"runName": "linked", "datasetItemId": "quiz-0", "traceId": "a" * 32, "datasetVersion": later}
    api.call("POST", LINKS, link)
    work()

    written = api.call("GET", "/api/public/dataset-items/quiz-0")["updatedAt"]
    versions = {row["experimentName"]: row["experimentItemVersion"] for row in api.rows(RESULTS)}
    assert versions == {"one": None, "local": None, "pinned": later, "linked": written}


def test_the_printed_addresses_open_their_pages_after_signing_in(api, project, dataset):
    project.memberships.create(user=User.objects.create_user("ann", password="secret"), role=Role.VIEWER)
    trace_id = api.rows(RESULTS)[0]["traceId"]
    shown = {
        f"traces/{trace_id}": "traces/trace.html",
        "experiments/results?baseline=one": "experiments/results.html",
        f"datasets/{dataset}/runs/one": "experiments/results.html",
        f"datasets/{dataset}/items/quiz-1": None,
    }

    for address, template in shown.items():
        browser = Client(headers={"Accept": "text/html"})
        sign_in = browser.get(f"/project/{api.call('GET', '/api/public/projects')['data'][0]['id']}/{address}").url
        page = browser.post(sign_in, {"username": "ann", "password": "secret"}, follow=True)
        assert page.templates[0].name == template if template else page.context["original"].item_id == "quiz-1"
