import pytest
from pytest_django.asserts import assertContains

from rules.models import RuleAssignment
from scoring.scores import renaming
from tests.support.api import EVALUATORS
from tests.support.spans import span, where

SCORES, CONFIGS = "/api/public/scores", "/api/public/score-configs"
PAGES = "/project/shop/scoring/scoreconfig"


def make(api, name):
    return api.call("POST", CONFIGS, {"name": name, "dataType": "BOOLEAN"})["id"]


@pytest.mark.parametrize("twin", ["qualité", "qualite\u0301"])
def test_two_active_configs_cannot_have_one_name(api, editor, project, twin):
    archived = make(api, twin)
    api.call("PATCH", f"{CONFIGS}/{archived}", {"isArchived": True})
    make(api, "qualité")
    other, form = make(api, "other"), {"name": twin, "data_type": "BOOLEAN"}

    for message in (
        api.refusal("POST", CONFIGS, {"name": twin, "dataType": "TEXT"}),
        api.refusal("PATCH", f"{CONFIGS}/{other}", {"name": twin}),
        api.refusal("PATCH", f"{CONFIGS}/{archived}", {"isArchived": False}),
    ):
        assert "There is an active score config" in message
    for page in ("add", f"{other}/change", f"{archived}/change"):
        assertContains(editor.post(f"{PAGES}/{page}/", form), "There is an active score config")
    assert sorted(project.score_configs.filter(is_archived=False).values_list("name", flat=True)) == [
        "other",
        "qualité",
    ]


def test_stored_twins_can_be_edited_and_are_told_apart(api, editor, project):
    one, other = make(api, "ok"), make(api, "twin")
    project.score_configs.update(name="ok")
    api.ingest(span())

    api.call("PATCH", f"{CONFIGS}/{one}", {"name": "ok", "description": "Fine?"})
    assert editor.post(f"{PAGES}/{other}/change/", {"name": "ok", "description": "Good?"}).status_code == 302
    panel = editor.get(f"/project/shop/review/queue/annotate/?observation={project.observations.get().pk}")
    assertContains(panel, f"ok (boolean, config {other})")
    both = {"name": "Q", "configs": [one, other], "random_share": 0}
    assertContains(editor.post("/project/shop/review/queue/add/", both), "Two of these are named")


@pytest.fixture
def references(project):
    """Makes an alert, a pin and a queue's filter that name the score "ok". Returns a function that reads the names."""
    alert = project.alerts.create(name="A", measure="score", score="ok")
    board = project.dashboards.create(name="D", pins=[{"name": "ok"}, {"name": "ok", "source": "API"}])
    queue = project.queues.create(name="Q", filter=[where("scores", "=", 0, key="ok")])

    def read():
        for row in (alert, board, queue):
            row.refresh_from_db()
        return [alert.score, queue.filter[0]["key"], *(pin["name"] for pin in board.pins)]

    return read


def test_a_renamed_config_takes_along_its_scores_and_what_names_them(api, editor, work, references, monkeypatch):
    monkeypatch.setattr(renaming, "_PER_TRANSACTION", 2)
    config = make(api, "ok")
    source = f'def evaluate(ctx):\n    return {{"scores": [{{"name": "ok", "value": True, "config_id": "{config}"}}]}}'
    gate = api.evaluator(source, testCases=[{"title": "T", "expect": {"ok": True}, "observation": {"output": "x"}}])
    api.rule(gate)
    api.ingest(span())
    work()
    RuleAssignment.objects.update(gate=gate, gate_score="ok")
    api.call("POST", SCORES, [{"name": "ok", "value": 1, "traceId": f"t{n}", "configId": config} for n in range(4)])

    editor.post(f"{PAGES}/{config}/change/", {"name": "良い"})

    assert [score["name"] for score in api.scores()] == ["良い"] * 5
    assert [*references(), RuleAssignment.objects.get().gate_score] == ["良い"] * 5
    assert api.call("GET", f"{EVALUATORS}/{gate}")["testCases"][0]["expect"] == {"良い": True}


def test_scores_that_only_share_the_name_keep_it_with_what_counts_them(api, references):
    config = make(api, "ok")
    body = {"name": "ok", "value": 1, "traceId": "t"}
    api.call("POST", SCORES, [body | {"configId": config}, body | {"source": "ANNOTATION"}])

    api.call("PATCH", f"{CONFIGS}/{config}", {"name": "good"})

    assert {score["source"]: score["name"] for score in api.scores()} == {"API": "good", "ANNOTATION": "ok"}
    assert references() == ["ok", "ok", "ok", "good"]
