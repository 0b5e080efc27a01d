from uuid import uuid4

import pytest
from langsmith.utils import LangSmithError, LangSmithNotFoundError

from tests.scoring.langsmith.conftest import run, send


def said(feedback):
    return {
        name: value
        for name in ("score", "value", "comment", "correction")
        if (value := getattr(feedback, name)) is not None
    }


def test_feedback_of_every_shape_reads_back_as_it_was_sent_and_only_values_count(smith, http, project):
    send(http, [root := run()])
    for fields, stored in [
        ({"score": 0}, ("NUMERIC", 0)),
        ({"score": False, "comment": "Falsch."}, ("BOOLEAN", False)),
        ({"value": "rude"}, ("CATEGORICAL", "rude")),
        ({"score": 0.5, "value": "half", "correction": {"answer": "No."}}, ("NUMERIC", 0.5)),
        ({"value": {"a": 1}}, ("TEXT", '{"a":1}')),
        ({"comment": "Only this."}, ("TEXT", "Only this.")),
        ({"correction": {"answer": "No."}}, ("TEXT", '{"answer":"No."}')),
        ({}, ("TEXT", "(no value)")),
    ]:
        id = smith.create_feedback(root["id"], "k", **fields).id
        score = project.scores.get(sent_id=id)
        assert (said(smith.read_feedback(id)), (score.data_type, score.value)) == (fields, stored)


def test_feedback_is_changed_listed_and_deleted(smith, http, api, work):
    api.rule(api.evaluator())
    send(http, [one := run(), other := run()])
    work()
    id = smith.create_feedback(one["id"], "thumbs", score=1, comment="Good.", source_info={"by": "me"}).id
    smith.create_feedback(other["id"], "judged", score=1, feedback_source_type="model")

    smith.update_feedback(id, score=0, correction={"answer": "No."})
    assert said(smith.read_feedback(id)) == {"score": 0, "comment": "Good.", "correction": {"answer": "No."}}
    smith.update_feedback(id, comment=None, correction=None)
    assert (said(found := smith.read_feedback(id)), found.feedback_source.metadata) == ({"score": 0}, {"by": "me"})

    assert sorted(f.key for f in smith.list_feedback(run_ids=[one["id"]])) == ["ok", "thumbs"]
    assert sorted(f.key for f in smith.list_feedback(feedback_source_type=["model"])) == ["judged", "ok", "ok"]
    [by_evaluator] = smith.list_feedback(run_ids=[one["id"]], feedback_key=["ok"])
    with pytest.raises(LangSmithError, match="evaluators gave this score"):
        smith.delete_feedback(by_evaluator.id)
    smith.delete_feedback(id)
    with pytest.raises(LangSmithNotFoundError):
        smith.read_feedback(id)


def test_feedback_that_comes_before_a_child_run_joins_it_and_sending_it_twice_doubles_nothing(smith, http, project):
    root, id = run(), uuid4()
    child = run("child", root)
    for _ in range(2):
        smith.create_feedback(child["id"], "early", score=1, feedback_id=id)

    send(http, [root, child])
    smith.create_feedback(key="whole", score=1, thread_id="t1", project_id=smith.read_project(project_name="shop").id)

    assert smith.read_run(child["id"]).feedback_stats == {"early": {"n": 1, "avg": 1, "values": {}}}
    stored = project.scores.order_by("name").values_list("trace_id", "session_id", "environment")
    assert list(stored) == [(root["id"], "", "shop"), ("", "t1", "shop")]
