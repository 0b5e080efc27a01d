from datetime import timedelta

import pytest
from django.db import connection
from django.utils import timezone

from evalhub.db.space import forget_deleted
from evalhub.search import grams, indexing, tidying
from evalhub.search.models import Backlog, Change, Occurrence, Passage
from evalhub.search.pacing import Pace
from evalhub.traces.services import delete_traces
from tests.support.spans import span, with_output


def stored(text):
    return Passage.objects.filter(text__contains=text).count()


def test_a_history_is_stored_once_and_goes_with_its_last_trace(api, project, index, found):
    history = [{"role": "user", "content": f"question {number}?"} for number in range(3)]
    api.ingest(*(span(f"call{number}", input=history[: number + 1]) for number in range(3)))
    index()
    assert (stored("question"), found("question 1")) == (3, ["call1", "call2"])

    delete_traces(project, project.observations.filter(name="call2"))
    assert (stored("question"), found("question 1")) == (2, ["call1"])
    delete_traces(project, project.observations.all())
    assert not Passage.objects.exists()
    assert not Occurrence.objects.exists()
    assert grams.holders(project.pk, "question", 9) == []


def test_a_document_and_a_traces_ids_are_stored_once(api, index, found):
    documents = [f"document {number} " + "text " * 50 for number in range(3)]
    root = span("root", user="ann", output=documents)
    api.ingest(root, *(span(f"child{number}", parent=root, output=documents[number:]) for number in (1, 2)))
    index()

    assert (stored("document"), stored(root["traceId"])) == (3, 1)
    assert (found("document 1"), found("ann")) == (["child1", "root"], ["child1", "child2", "root"])


def test_a_flood_is_noticed_despite_gaps_in_the_ids_and_one_old_span_is_none(api, project, monkeypatch):
    monkeypatch.setattr(indexing, "_FLOOD_SPANS", 4)
    monkeypatch.setattr(indexing, "_FLOOD_SAMPLE", 3)
    monkeypatch.setattr(indexing, "_FLOOD_SECONDS", 600)
    api.ingest(*(span(name) for name in "abcdefgh"))
    delete_traces(project, project.observations.filter(name="d"))
    assert indexing._is_flooded()

    project.observations.exclude(name="c").update(received_at=timezone.now() - timedelta(hours=1))
    assert not indexing._is_flooded()


def test_a_changed_span_and_an_heir_are_found_by_their_new_text_only(api, index, found):
    root = span("root", user="newcomer")
    api.ingest(child := span("child", parent=root, output="first draft"))
    index()
    api.ingest(with_output(child, "final answer"))
    assert (found("first draft"), found("final answer")) == ([], ["child"])
    index()
    assert (stored("first draft"), found("final answer")) == (0, ["child"])
    api.ingest(root)
    assert found("newcomer") == ["child", "root"]


def test_what_happens_while_a_worker_reads_is_not_lost(api, project, index, found, monkeypatch):
    api.ingest(changed := span("changed", output="early"), span("deleted", output="secret"))
    read = indexing.read_passages

    def interrupted(ids):
        monkeypatch.setattr(indexing, "read_passages", read)
        passages = read(ids)
        api.ingest(with_output(changed, "later"))
        delete_traces(project, project.observations.filter(name="deleted"))
        return passages

    monkeypatch.setattr(indexing, "read_passages", interrupted)
    index()
    assert (stored("secret"), stored("early"), found("later")) == (0, 0, ["changed"])


def test_what_is_older_than_the_index_is_found_and_then_indexed(api, project, index, found, monkeypatch):
    monkeypatch.setattr(indexing, "_BACKLOG_STEP", 2)
    monkeypatch.setattr(indexing, "choose_pace", lambda **_: Pace(500, 200, 0))
    api.ingest(*(span(name, output=f"old {name}") for name in "abcde"))
    Change.objects.all().delete()
    Backlog.objects.create(last_id=project.observations.latest("pk").pk)

    assert found("old") == list("abcde")
    index()
    assert (Backlog.objects.count(), len(grams.holders(project.pk, "old", 9))) == (0, 5)


@pytest.mark.skipif(connection.vendor != "sqlite", reason="It is about SQLite's file.")
@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize(("small", "levels"), [(10**6, 99), (100, 99), (100, 0)], ids=["anew", "merged", "emptied"])
def test_no_gram_outlasts_an_erasure(api, project, index, found, monkeypatch, small, levels):
    monkeypatch.setattr(tidying, "_SMALL_INDEX", small)
    monkeypatch.setattr(tidying, "_MOST_LEVELS", levels)
    monkeypatch.setattr(tidying, "_PAGES_PER_MERGE", 2)
    api.ingest(span("erased", output="龘齉"), span("kept", output=" ".join(f"{n * 7919:x}" for n in range(3000))))
    index()

    def has_scraps():
        with connection.cursor() as cursor:
            blocks = cursor.execute("SELECT block FROM search_grams_data UNION ALL SELECT term FROM search_grams_idx")
            return any("齉".encode() in block for (block,) in blocks.fetchall())

    delete_traces(project, project.observations.filter(name="erased"))
    assert has_scraps()
    assert forget_deleted()
    assert (has_scraps(), found(f"{2999 * 7919:x}")) == (False, ["kept"])
    index()
    assert len(grams.holders(project.pk, f"{2999 * 7919:x}", 9)) == 1
