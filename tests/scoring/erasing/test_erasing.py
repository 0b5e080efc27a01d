import base64

import pytest
from pytest_django.asserts import assertContains

from evalhub.masking.models import DeletedSource, Erasure
from evalhub.media.models import Media
from evalhub.projects.models import Role
from evalhub.projects.services import create_project
from evalhub.traces.ingest.assembling import store_pieces
from evalhub.traces.ingest.otlp import Event, Span
from evalhub.traces.ingest.pieces import Piece
from evalhub.traces.models import Assembly
from evalhub.work.scheduler import stopping
from scoring.erasing import worker
from scoring.experiments.models import RunItem
from scoring.tasks import eraser
from tests.support.api import EVALUATORS
from tests.support.experiments import DATASETS, ITEMS
from tests.support.masking import ERASE, set_masking, tables_with
from tests.support.spans import span

ERASURES = "/api/v1/erasures"
QUOTING = """def evaluate(ctx):
    print(said := str([one.output for one in ctx.trace or [ctx.observation]]))
    return EvaluationResult(scores=[Score(name="said", value=True, comment=said)])
"""


def erase(api, work, user):
    ordered = api.call("POST", ERASURES, {"userId": user})
    work()
    return api.call("GET", f"{ERASURES}/{ordered['id']}")


def test_all_of_a_user_goes_and_all_of_the_others_stays(api, project, provider, editor, work, later):
    provider.connect(api)
    code, judge = api.evaluator(QUOTING), api.judge()
    api.rule(code, judge)
    api.rule(code, name="sessions", target="session")
    dataset = api.call("POST", DATASETS, {"name": "d"})["id"]
    for user in ("annika", "bertil"):
        said = f"{user} said"
        image = f"data:image/png;base64,{base64.b64encode(said.encode() * 200).decode()}"
        root = span(input=image, output=said, session=f"{user} talks", tags=[user])
        api.ingest(root, span(parent=root, user=user, output=said), span(user=user, session="shared", output=said))
        for target in ({"traceId": root["traceId"]}, {"sessionId": f"{user} talks"}):
            api.call("POST", "/api/public/scores", {"name": "n", "value": 1, "comment": said} | target)
            kind, identity = next(iter(target.items()))
            comment = {"projectId": "shop", "objectType": kind[:-2].upper(), "objectId": identity, "content": said}
            api.call("POST", "/api/public/comments", comment)
        for expected in ("first", "second"):
            item = {"datasetName": "d", "id": f"item {user[0]}", "input": said, "expectedOutput": expected}
            api.call("POST", ITEMS, item | {"sourceTraceId": root["traceId"]})
        api.call("POST", "/api/v1/test-runs", {"evaluatorId": judge, "observationId": root["spanId"]})
        api.try_out(QUOTING, {"observation": {"userId": user, "output": said}})
    cases = [
        {"title": user, "observation": {"userId": user}, "expect": {"said": True}} for user in ("annika", "bertil")
    ]
    api.call("PATCH", f"{EVALUATORS}/{code}", {"testCases": cases})
    prompt = api.call("POST", "/api/public/v2/prompts", {"name": "p", "prompt": "{{input}}"})["id"]
    editor.post("/project/shop/experiments/experiment/add/", {"dataset": dataset, "kind": "prompt", "prompt": prompt, "name": "r"})  # fmt: skip
    work()
    later(3600)
    work()
    api.call("DELETE", f"{ITEMS}/item a")
    kept = tables_with("bertil")
    assert {"scoring_judgecall", "scoring_execution", "analytics_rollup", "datasets_item"} <= set(kept)
    counts = api.call("POST", f"{ERASURES}/preview", {"userId": "annika"})["counts"]

    erase(api, work, "annika")
    later(10)
    work()

    [erasure] = api.rows(ERASURES)
    assert (erasure["status"], erasure["counts"]) == ("COMPLETED", counts)
    wanted = {"traces": 2, "observations": 4, "comments": 2, "files": 1, "testRuns": 2, "testCases": 1}
    assert counts | wanted | {"datasetItems": 1, "experimentResults": 1} == counts
    assert tables_with("annika") == []
    assert set(kept) - set(tables_with("bertil")) == set()
    assert (project.observations.count(), project.comments.count(), project.test_runs.count()) == (4, 2, 2)
    assert Media.objects.count() == 1
    assert api.call("POST", f"{ERASURES}/preview", {"userId": "bertil"})["counts"]["files"] == 1


def test_a_masked_user_is_found_by_the_id_that_was_sent_whatever_is_masked_now(api, api_of, project, work):
    other = api_of(create_project("Other", None))
    other.ingest(span(user="ann@example.com"))
    api.ingest(span(user="ann@example.com"))
    for setting in ({"kinds": ["email"]}, {"kinds": [], "patterns": ["ann"]}):
        set_masking(project, **setting)
        api.ingest(span(user="ann@example.com"), span(user="Ann@example.com"))
    set_masking(project, kinds=[], patterns=[])

    assert erase(api, work, "ann@example.com")["counts"]["traces"] == 3
    assert (project.observations.count(), len(other.observations())) == (2, 1)


def add_item(api, key, **source):
    api.call("POST", ITEMS, {"datasetName": "d", "id": key, "input": "?", "expectedOutput": f"{key} wanted"} | source)


def send_events(api, *events):
    batch = [
        {"id": str(number), "type": kind, "timestamp": "2026-03-14T09:30:00Z", "body": body}
        for number, (kind, body) in enumerate(events)
    ]
    assert api.call("POST", "/api/public/ingestion", {"batch": batch})["errors"] == []


def test_another_users_trace_that_is_linked_to_their_item_only_loses_the_link(api, project, work):
    api.ingest(own := span(user="annika"), other := span(user="bertil"), nobodys := span())
    api.call("POST", DATASETS, {"name": "d"})
    add_item(api, "hers", sourceTraceId=own["traceId"])
    add_item(api, "his")
    for item, one in (("hers", other), ("hers", nobodys), ("his", other)):
        link = {"runName": "r", "datasetItemId": item, "traceId": one["traceId"]}
        api.call("POST", "/api/public/dataset-run-items", link)
        work()
    api.call("POST", "/api/public/scores", {"name": "n", "value": 1, "traceId": other["traceId"]})

    counts = erase(api, work, "annika")["counts"]

    assert (counts["experimentResults"], counts["links"]) == (1, 1)
    assert ([one.user_id for one in project.observations.all()], project.scores.count()) == (["bertil"], 1)
    assert [one.item_id for one in RunItem.objects.all()] == ["his"]
    assert (project.observations.get().content.expected_output, tables_with("hers wanted")) == ("his wanted", [])


@pytest.mark.parametrize("is_deleted_first", [False, True])
def test_items_are_found_by_their_trace_or_their_span_alone_even_once_that_is_gone(api, project, work, is_deleted_first):  # fmt: skip
    api.call("POST", DATASETS, {"name": "d"})
    for user in ("annika", "bertil"):
        sent = [span(user=user), span(user=user)]
        add_item(api, f"{user[0]} trace", sourceTraceId=sent[0]["traceId"])
        add_item(api, f"{user[0]} span", sourceObservationId=sent[1]["spanId"].upper())
        add_item(api, f"{user[0]} event", sourceTraceId=user[0])
        api.ingest(*sent)
        send_events(api, ("span-create", {"id": "same", "traceId": user[0]}))
        send_events(api, ("trace-create", {"id": user[0], "userId": user}))
    add_item(api, "unclear", sourceObservationId="same")
    if is_deleted_first:
        for trace_id in set(project.observations.filter(user_id="annika").values_list("trace_id", flat=True)):
            api.call("DELETE", f"/api/public/traces/{trace_id}")
        assert tables_with("annika") == []

    assert erase(api, work, "annika")["counts"]["datasetItems"] == 3
    assert {item.key for item in project.dataset_items.all()} == {"b trace", "b span", "b event", "unclear"}
    assert not DeletedSource.objects.exists()


def test_pieces_that_name_the_user_go_although_their_trace_never_came(api, project, work):
    for user in ("annika", "bertil"):
        named = Span("", user[0], attributes={"user.id": user})
        child = Span("", f"{user[0]} child", parent_id=user[0], name="said")
        logged = Span(user[0], f"{user[0]} log", events=[Event(name="said", time_ns=1, attributes={"user.id": user})])
        pieces = [Piece(named, Piece.Kind.UPDATE), Piece(child, Piece.Kind.UPDATE), Piece(logged, Piece.Kind.LOG)]
        assert store_pieces(project, pieces) == [None] * 3

    assert erase(api, work, "annika")["counts"]["pieces"] == 3
    assert {one.span_id for one in Assembly.objects.all()} == {"b", "b child", "b log"}


def test_a_shared_file_is_not_counted_and_ordering_twice_makes_one_order(api):
    image = f"data:image/png;base64,{base64.b64encode(b'image' * 300).decode()}"
    api.ingest(span(user="annika", input=image), span(user="bertil", input=image))

    first, second, other = (api.call("POST", ERASURES, {"userId": user}) for user in ("annika", "annika", "bertil"))

    assert first["id"] == second["id"] != other["id"]
    assert first["counts"]["files"] == 0


def test_an_erasure_that_is_cut_off_goes_on_later(api, project, work, monkeypatch):
    monkeypatch.setattr(worker, "_PER_STEP", 2)
    api.ingest(*(span(user="ann") for _ in range(5)))
    pk = int(api.call("POST", ERASURES, {"userId": "ann"})["id"])
    with monkeypatch.context() as patch:
        patch.setattr(stopping, "is_set", lambda: True)
        worker.run_erasure(pk)
    assert (project.observations.count(), Erasure.objects.get().status) == (3, "RUNNING")

    work(eraser)

    assert (project.observations.count(), Erasure.objects.get().status, Erasure.objects.get().secrets) == (0, "COMPLETED", "")  # fmt: skip


def test_an_owner_sees_the_counts_and_confirms_and_the_audit_log_has_no_id(api, member, project, work):
    api.ingest(span(user="annika"), span(user="bertil"))
    owner, page = member(Role.OWNER), f"/project/shop/{ERASE}"

    assertContains(owner.post(page, {"user_id": "nobody"}), "nothing of a user with this id")
    assertContains(owner.post(page, {"user_id": "annika"}), "<dt>Traces</dt><dd>1</dd>")
    assert not Erasure.objects.exists()
    owner.post(page, {"user_id": "annika", "confirmed": ""})
    work()

    assert [one.user_id for one in project.observations.all()] == ["bertil"]
    assert project.audit_entries.filter(change__contains="erasure").count() == 2
    assert tables_with("annika") == []


@pytest.mark.parametrize("body", [{}, {"userId": ""}, {"userId": None}])
def test_an_empty_id_does_not_erase_the_traces_without_a_user(api, body):
    assert "userId" in api.refusal("POST", ERASURES, body)
