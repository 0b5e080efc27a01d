import json

import pytest
from django.db.models.functions import Length

from evalhub.media.models import Media
from evalhub.projects.models import Role
from evalhub.projects.services import create_project
from evalhub.traces.models import Content
from evalhub.traces.services import delete_traces
from tests.support import bucket as s3
from tests.support.api import TRACES
from tests.support.media import MEDIA, announcement, asking_about, download, media_id, png, upload, uri, wav
from tests.support.spans import export, span


def test_an_upload_is_stored_once_and_only_for_its_project(api, api_of, project):
    picture, sender = png(), api_of(project, "ingestion")
    asked = sender.call("POST", MEDIA, announcement(picture))
    address = f"{MEDIA}/{asked['mediaId']}"
    assert asked["mediaId"] == media_id(picture)
    # A report of success makes no file.
    assert "has not been uploaded" in sender.refusal("PATCH", address, {"uploadHttpStatus": 200}, 404)
    sender.call("PATCH", address, {"uploadHttpStatus": 500, "uploadHttpError": "Lost"})

    upload(sender, picture)
    sender.call("PATCH", address, {"uploadedAt": "2026-01-01T00:00:00Z", "uploadHttpStatus": 200})

    assert sender.call("POST", MEDIA, announcement(picture))["uploadUrl"] is None
    assert api.call("GET", address).items() >= {"contentType": "image/png", "contentLength": len(picture)}.items()
    assert download(api, picture) == picture
    sender.refusal("GET", address, status=403)
    other = api_of(create_project("Other", None))
    assert download(other, picture) is None
    assert other.call("POST", MEDIA, announcement(picture))["uploadUrl"]


def test_what_differs_from_its_announcement_is_refused(api):
    picture = png()
    url = api.call("POST", MEDIA, announcement(picture))["uploadUrl"]

    for sent, cause in ((picture[:-1], "bytes"), (picture + b"!", "bytes"), (b"", "bytes"), (picture[::-1], "hash")):
        answer = api.put(url, content=sent, auth=None)
        assert (answer.status_code, cause in answer.text) == (400, True)

    assert download(api, picture) is None
    assert "50 MiB" in api.refusal("POST", MEDIA, announcement(picture, contentLength=50 * 2**20 + 1), 413)
    assert "base64" in api.refusal("POST", MEDIA, announcement(picture, sha256Hash="ab" * 32))


def test_an_address_serves_one_purpose_for_an_hour(api, later):
    picture = png()
    to_upload = api.call("POST", MEDIA, announcement(picture))["uploadUrl"]
    upload(api, picture)
    to_download = api.call("GET", f"{MEDIA}/{media_id(picture)}")["url"]

    assert "only for PUT" in api.refusal("GET", to_upload, status=403)
    assert "only for GET" in api.refusal("PUT", to_download, status=403)
    assert "not one that the server gave" in api.refusal("GET", to_download[:-2], status=403)
    later(3601)
    assert "expired" in api.refusal("GET", to_download, status=403)
    assert "expired" in api.refusal("PUT", to_upload, status=403)


def test_base64_in_a_span_joins_the_uploads_and_is_read_as_it_was_sent(api, project):
    picture = png(100_000)
    sent = span(input=asking_about(uri(picture)), output=uri(picture), metadata={"seen": [uri(picture)]})

    api.ingest(sent)
    api.ingest(sent)

    [read] = api.observations()
    assert (read["input"], read["output"]) == (json.dumps(asking_about(uri(picture))), uri(picture))
    assert read["metadata"] == {"seen": [uri(picture)]}
    assert project.observations.get().revision == 1
    assert Content.objects.values_list(Length("input") + Length("output") + Length("metadata")).get()[0] < 600
    assert api.call("POST", MEDIA, announcement(picture))["uploadUrl"] is None
    assert (Media.objects.count(), download(api, picture)) == (1, picture)


def test_pages_show_files_to_members_and_nothing_in_them_runs(api, member, client):
    picture, sound, script = png(), wav(), b"<svg xmlns='http://www.w3.org/2000/svg'><script>alert(1)</script></svg>"
    page_as_picture = b"<script>alert(2)</script>"
    files = {"logo": upload(api, script, "image/svg+xml"), "odd": upload(api, page_as_picture)}
    sent = span(
        input=asking_about(uri(picture)), output=f"<b>Hear</b> {upload(api, sound, 'audio/wav')}", metadata=files
    )
    api.ingest(sent)
    viewer = member(Role.VIEWER)

    def address(data):
        return f"/project/shop/media/{media_id(data)}"

    page = viewer.get(f"/project/shop/traces/{sent['traceId']}").text
    assert f'<img src="{address(picture)}"' in page
    assert f'<audio src="{address(sound)}"' in page
    assert f'href="{address(script)}" download' in page
    assert "<b>Hear" not in page
    for data, content_type, how in (
        (picture, "image/png", "inline"),
        (page_as_picture, "image/png", "inline"),
        (script, "application/octet-stream", "attachment"),
    ):
        answer = viewer.get(address(data))
        assert (answer.getvalue(), answer["Content-Type"]) == (data, content_type)
        assert answer["Content-Disposition"].startswith(how)
        assert answer["X-Content-Type-Options"] == "nosniff"
        assert answer["Content-Security-Policy"].startswith("sandbox; default-src 'none'")
    stranger = member(Role.OWNER, create_project("Other", None))
    assert stranger.get(address(picture)).status_code == 404
    assert stranger.get(address(picture).replace("shop", "other")).status_code == 404
    assert client.get(address(picture), headers={"Accept": "text/html"}).url.startswith("/login/")


def test_a_player_gets_the_range_that_it_asks_for(api):
    sound = bytes(range(256)) * 2000
    upload(api, sound, "audio/wav")
    url = api.call("GET", f"{MEDIA}/{media_id(sound)}")["url"]

    for asked, status, part, stated in (
        ("bytes=0-0", 206, sound[:1], "0-0"),
        ("bytes=7-", 206, sound[7:], "7-511999"),
        ("bytes=-10", 206, sound[-10:], "511990-511999"),
        ("bytes=511000-999999", 206, sound[511000:], "511000-511999"),
        ("bytes=512000-", 416, b"", "*"),
        ("bytes=9-2", 200, sound, None),
        ("bytes=0-1,5-6", 200, sound, None),
    ):
        answer = api.get(url, headers={"Range": asked})
        assert (answer.status_code, answer.content) == (status, part)
        assert answer.headers.get("Content-Range") == (stated and f"bytes {stated}/512000")


@pytest.fixture
def bucket(settings, monkeypatch):
    with s3.Bucket() as bucket:
        for name, value in bucket.environment.items():
            monkeypatch.setenv(name, value)
        options = {"bucket_name": s3.NAME, "location": "media", "endpoint_url": bucket.url}
        own = {"BACKEND": "evalhub.media.s3.BucketStorage", "OPTIONS": options}
        settings.STORAGES = settings.STORAGES | {"default": own}
        yield bucket


def test_a_bucket_holds_the_files_and_its_refusal_loses_no_span(api, project, bucket, work):
    picture = png()
    sent = span(input=uri(picture))
    bucket.is_refusing = True
    assert "AccessDenied" in api.refusal("POST", TRACES, export(sent), 503)
    assert (api.observations(), download(api, picture)) == ([], None)

    bucket.is_refusing = False
    api.ingest(sent)
    assert bucket.objects == {f"media/{project.pk}/{media_id(picture)[:2]}/{media_id(picture)}": picture}
    assert (api.observations()[0]["input"], download(api, picture)) == (uri(picture), picture)

    delete_traces(project, project.observations.all())
    work()
    assert bucket.objects == {}
