"""A text file is masked however it comes, and other files keep every byte."""

import base64
import hashlib
import json

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import connection

from evalhub.masking.masks import ActiveMask, mask_of
from evalhub.media import storage
from evalhub.media.models import Media
from evalhub.media.references import Reference, id_of
from evalhub.media.services import store
from scoring.review.services import Subject, annotate
from tests.support.masking import set_masking, tables_with
from tests.support.spans import span

ADDRESS = "planted.person@example.com"
SAID = f"Write to {ADDRESS}. "


@pytest.fixture
def mask(project):
    set_masking(project)
    return mask_of(project.pk)


def encoded(text):
    return base64.b64encode(text.encode()).decode()


def stored(project):
    return [storage.read(project.pk, media.public_id) for media in Media.objects.stored()]


def test_text_is_masked_in_its_own_encoding_and_other_files_are_not_read(mask):
    kinds = [("text/plain", "utf-8-sig"), ("text/csv", "utf-16"), ("text/plain", "shift_jis")]
    kinds += [("application/ld+json", "utf-8"), ("application/xml", "utf-8"), ("application/octet-stream", "utf-8")]
    text = f"連絡 {SAID}"

    for content_type, codec in kinds:
        assert mask.file(text.encode(codec), content_type) == mask.text(text).encode(codec)
    for content_type, start in [("image/png", b""), ("application/pdf", b""), ("", b"%PDF"), ("", b"PK\3\4")]:
        assert mask.file(start + SAID.encode(), content_type) == start + SAID.encode()


def test_short_base64_is_masked_where_it_stands(mask):
    def parts(text):
        source = {"type": "base64", "media_type": "text/plain", "data": encoded(text)}
        return [{"type": "document", "source": source}, f"See data:text/plain;charset=utf-8;base64,{encoded(text)} now"]

    for part, masked in zip(parts(SAID), parts(mask.text(SAID)), strict=True):
        assert (mask.data(part), mask.text(json.dumps(part))) == (masked, json.dumps(masked))


def test_long_base64_and_an_attachment_are_stored_masked_under_the_hash_of_that(api, project, mask):
    api.ingest(span(input=f"data:text/plain;base64,{encoded(SAID * 40)}"))
    reference = Reference.parse(store(project, SAID.encode() * 40, "text/plain"))

    [data] = stored(project)
    assert (data.decode(), reference.media_id) == (mask.text(SAID * 40), id_of(data))
    assert f"id={id_of(data)}|source=inline|size={len(data)}|" in project.observations.get().content.input


def test_an_upload_is_stored_masked_under_the_id_that_its_sender_worked_out(api, client, project, mask):
    data = SAID.encode()
    digest = base64.b64encode(hashlib.sha256(data).digest()).decode()
    body = {"contentType": "text/plain", "contentLength": len(data), "sha256Hash": digest, "traceId": "t"}
    url = api.call("POST", "/api/public/media", body)["uploadUrl"]

    assert client.put(url, data, content_type="text/plain").status_code == 200

    download = client.get(api.call("GET", f"/api/public/media/{id_of(data)}")["url"])
    assert [download.getvalue()] == stored(project) == [mask.text(SAID).encode()]
    assert int(download["Content-Length"]) == len(mask.text(SAID))


@pytest.mark.usefixtures("mask")
def test_the_name_of_an_imported_file_is_masked(editor, project):
    file = SimpleUploadedFile(f"{ADDRESS}.csv", b"input,expected_output\na,b\n")

    editor.post("/project/shop/datasets/dataset/import/", {"file": file}).getvalue()

    assert project.dataset_items.count() == 1
    assert tables_with("planted") == []


@pytest.mark.usefixtures("mask")
def test_a_review_is_masked_before_its_transaction(api, project, admin_user, monkeypatch):
    api.ingest(span())
    api.call("POST", "/api/public/score-configs", {"name": "note", "dataType": "TEXT"})
    depths, original, outside = set(), ActiveMask.text, len(connection.atomic_blocks)
    monkeypatch.setattr(
        ActiveMask, "text", lambda *given: depths.add(len(connection.atomic_blocks)) or original(*given)
    )

    annotate(project, admin_user, Subject.of(project.observations.get()), {project.score_configs.get(): SAID}, "")

    assert (depths, project.scores.count(), tables_with("planted")) == ({outside}, 1, [])
