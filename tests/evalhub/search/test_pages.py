from evalhub.search import finding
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
    monkeypatch.setattr(finding, "_READ", 1)
    api.ingest(span(output="word"), span(output="word"))

    assert "wait for a worker to index them" in editor.get(LIST, {"q": "word"}).text
    index()
    assert "wait for a worker to index them" not in editor.get(LIST, {"q": "word"}).text
