"""A request with too many files is refused before any of them is stored."""

from uuid import uuid4

import pytest
from django.test import Client

from evalhub.media import services
from evalhub.media.models import Media
from evalhub.projects.services import issue_key
from tests.support.api import TRACES
from tests.support.experiments import DATASETS, ITEMS
from tests.support.media import png, reference, uri
from tests.support.spans import export, span


@pytest.fixture(autouse=True)
def _low_limits(monkeypatch):
    monkeypatch.setattr(services, "MAX_FILES", 2)
    monkeypatch.setattr(services, "MAX_USES", 4)


def test_spans_are_limited_by_their_different_files_and_by_their_uses(api, project):
    images = [uri(png()) for _ in range(3)]

    assert "more than 2 different files" in api.refusal("POST", TRACES, export(span(input=images)), 413)
    assert "more than 4 times" in api.refusal("POST", TRACES, export(*(span(input=images[0]) for _ in range(5))), 413)
    assert (Media.objects.count(), project.observations.count()) == (0, 0)
    api.ingest(*(span(input=images[:2] * 9) for _ in range(2)))
    assert (Media.objects.stored().count(), project.observations.count()) == (2, 2)


@pytest.mark.parametrize("is_example", [False, True])
def test_langsmiths_attachments_are_limited(project, is_example):
    http, id = Client(headers={"X-API-Key": issue_key(project, "tests", "full").secret}), uuid4()
    dataset = http.post("/api/langsmith/datasets", {"name": "d"}, "application/json").json()["id"]
    path = f"platform/datasets/{dataset}/examples" if is_example else "runs/multipart"
    name = f"{id}.attachment" if is_example else f"attachment.{id}"

    answer = http.post(f"/api/langsmith/{path}", {f"{name}.{n}": str(n) for n in range(3)})

    assert (answer.status_code, Media.objects.count()) == (413, 0)


def test_an_item_refers_to_at_most_a_thousand_files(api):
    api.call("POST", DATASETS, {"name": "d"})
    item = {"datasetName": "d", "input": [reference(b"%d" % n) for n in range(1001)]}

    assert "more than 1,000 files" in api.refusal("POST", ITEMS, item)
