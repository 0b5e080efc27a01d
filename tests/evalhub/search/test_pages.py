from evalhub.search import waiting
from scoring.batches.selection import matching_observations
from scoring.models import Batch
from tests.support.spans import span

LIST = "/project/shop/traces/observation/"


def test_the_list_its_export_and_a_batch_find_the_same(api, editor, project, index):
    api.ingest(span("hit", output="Große Straße"), span("miss", output={"strasse": "none"}))
    index()

    assert [row.name for row in editor.get(LIST, {"q": "STRASSE"}).context["cl"].result_list] == ["hit"]
    exported = b"".join(editor.get(f"{LIST}export.jsonl", {"q": "STRASSE"}).streaming_content).decode()
    assert ("hit" in exported, exported.count("\n")) == (True, 1)
    assert [row.name for row in matching_observations(Batch(project=project, search="STRASSE", filter=[]))] == ["hit"]


def test_the_list_says_when_the_index_is_behind(api, editor, index, monkeypatch):
    monkeypatch.setattr(waiting, "_READ", 1)
    api.ingest(span(output="word"), span(output="word"))

    assert "wait for a worker to index them" in editor.get(LIST, {"q": "word"}).text
    index()
    assert "wait for a worker to index them" not in editor.get(LIST, {"q": "word"}).text


def test_an_export_is_complete_or_refused(api, editor, monkeypatch):
    monkeypatch.setattr(waiting, "_READ", 1)
    api.ingest(*(span(output="café") for _ in range(3)))
    assert editor.get(f"{LIST}export.jsonl", {"q": "cafe"}).getvalue().count(b"\n") == 3

    monkeypatch.setattr(waiting, "_MOST", 2)
    editor.raise_request_exception = False
    refused = editor.get(f"{LIST}export.jsonl", {"q": "cafe"})
    assert (refused.status_code, "wait for the search index" in refused.text) == (413, True)
