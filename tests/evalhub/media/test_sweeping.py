import time

import pytest
from django.core.files.storage import default_storage
from django.utils import timezone

from evalhub.datasets.services import delete_dataset
from evalhub.media import services, storage
from evalhub.media.errors import StorageError
from evalhub.media.models import GRACE, Media
from evalhub.media.sweeping import sweep
from evalhub.projects.models import Project
from evalhub.traces.services import delete_traces
from tests.support.experiments import DATASETS, ITEMS
from tests.support.media import MEDIA, announcement, download, media_id, png, reference, upload, uri
from tests.support.spans import span

LONG = GRACE.total_seconds() + 1


@pytest.fixture
def is_kept(project, api):
    def ask(data):
        sweep(project.pk)
        is_there = default_storage.exists(storage.name_of(project.pk, media_id(data)))
        assert download(api, data) == (data if is_there else None)
        return is_there

    return ask


def delete(project, sent):
    delete_traces(project, project.observations.filter(trace_id=sent["traceId"]))


def test_a_file_goes_with_the_last_trace_that_has_it(api, project, is_kept, later):
    picture = png()
    first, second = span(input=uri(picture)), span(metadata={"photo": reference(picture)})
    upload(api, picture, traceId=second["traceId"], observationId=second["spanId"])
    api.ingest(first, second)

    delete(project, first)
    assert is_kept(picture)
    later(LONG)
    assert is_kept(picture)
    delete(project, second)
    assert not is_kept(picture)
    assert not Media.objects.exists()


def test_an_upload_waits_for_its_span_but_not_for_ever(api, project, is_kept, later):
    shared, stray, in_a_case = png(), png(), png()
    api.ingest(first := span(input=uri(shared)))
    second = span(input=reference(shared))
    assert api.call("POST", MEDIA, announcement(shared, traceId=second["traceId"]))["uploadUrl"] is None
    upload(api, stray)

    delete(project, first)
    assert (is_kept(shared), is_kept(stray)) == (True, True)
    api.ingest(second)
    upload(api, in_a_case)
    later(LONG)
    sweep(project.pk, [f"A test case with {reference(in_a_case)}"])
    assert (is_kept(shared), is_kept(stray), is_kept(in_a_case)) == (True, False, True)


def test_a_dataset_keeps_its_files_in_every_version_until_it_is_deleted(api, project, is_kept):
    picture = png()
    api.call("POST", DATASETS, {"name": "d"})
    item = {"datasetName": "d", "id": "a", "input": {"photos": [upload(api, picture, datasetItemId="a")]}}

    [listed] = api.call("POST", ITEMS, item)["mediaReferences"]
    assert (listed["field"], listed["jsonPath"]) == ("input", "$['photos'][0]")
    assert api.get(listed["media"]["url"]).content == picture
    api.call("POST", ITEMS, item | {"input": "None now"})
    api.ingest(sent := span(input=reference(picture)))
    delete(project, sent)
    assert is_kept(picture)
    delete_dataset(project.datasets.get())
    assert not is_kept(picture)


def test_a_file_that_is_sent_while_it_is_swept_is_refused_and_then_stored(api, project, is_kept, monkeypatch):
    picture, real_delete, urls = png(), storage.delete, []
    api.ingest(first := span(input=uri(picture)))
    delete(project, first)
    monkeypatch.setattr(services, "_WAIT_SECONDS", 0.1)

    def delete_after_an_upload(*name):
        urls.append(api.call("POST", MEDIA, announcement(picture))["uploadUrl"])
        assert api.put(urls[0], content=picture).status_code == 503
        real_delete(*name)

    monkeypatch.setattr(storage, "delete", delete_after_an_upload)
    sweep(project.pk)

    assert api.put(urls[0], content=picture).status_code == 200
    assert is_kept(picture)


def test_a_sweep_that_cannot_delete_tries_again_later(api, project, is_kept, monkeypatch, later):
    picture = png()
    api.ingest(sent := span(input=uri(picture)))
    delete(project, sent)

    def fail(*name):
        raise StorageError("Down.")

    with monkeypatch.context() as patch:
        patch.setattr(storage, "delete", fail)
        sweep(project.pk)
    assert not Media.objects.due().exists()
    later(61)
    assert not is_kept(picture)


def test_retention_and_the_projects_deletion_take_the_files(api, project, work, later):
    old, new = png(), png()
    api.ingest(span(input=uri(old), start=time.time() - 3 * 86400), span(input=uri(new)))
    names = [storage.name_of(project.pk, media_id(data)) for data in (old, new)]

    Project.objects.update(retention_days=1)
    later(700)
    work()
    assert list(map(default_storage.exists, names)) == [False, True]
    Project.objects.update(is_deleted=True)
    later(700)
    work()
    assert list(map(default_storage.exists, names)) == [False, False]


def test_files_of_trace_events_and_of_pieces_without_a_trace_id_stay(api, project, is_kept, later):
    of_trace, of_piece, trace_id, now = png(), png(), "é" * 300, timezone.now().isoformat()
    events = {
        "trace-create": {"id": "alone", "input": uri(of_trace)},
        "span-update": {"id": "piece", "output": uri(of_piece)},
        "span-create": {"id": "piece", "traceId": trace_id, "startTime": now, "endTime": now},
    }
    for kind, body in events.items():
        batch = [{"id": kind, "type": kind, "timestamp": now, "body": body}]
        assert api.call("POST", "/api/public/ingestion", {"batch": batch})["errors"] == []

    later(LONG)
    assert (is_kept(of_trace), is_kept(of_piece)) == (True, True)
    delete(project, {"traceId": trace_id})
    assert (is_kept(of_trace), is_kept(of_piece)) == (True, False)
