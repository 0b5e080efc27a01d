"""The endpoints that the tools need, where the whole job does not reach them."""

from evalhub.traces.conversation import limits
from evaluators import services
from evaluators.models import Evaluator
from scoring.models import Batch
from tests.support.api import EVALUATORS, IS_OK
from tests.support.spans import span


def test_a_conversation_is_read_in_parts_with_its_attachments(api, monkeypatch):
    picture = {"type": "image_url", "image_url": {"url": "https://example.com/a.png"}}
    question = [{"role": "user", "content": [{"type": "text", "text": "Что это?"}, picture]}]
    api.ingest(sent := span(type="generation", input=question, output="A cat.", session=" a/b "))
    api.ingest(span("look", parent=sent, type="tool", input={"at": None}, level="ERROR", status_message="Dark."))

    for target in ({"sessionId": " a/b "}, {"traceId": sent["traceId"]}, {"observationId": sent["spanId"]}):
        first = api.call("GET", "/api/v1/conversation", **target, limit=1)
        assert (first["total"], first["data"][0]["text"]) == (2, "Что это?")
        assert first["data"][0]["attachments"] == [{"kind": "image", "url": "https://example.com/a.png"}]
        assert api.call("GET", "/api/v1/conversation", **target, offset=9) == {"total": 2, "offset": 2, "data": []}
        assert api.call("GET", "/api/v1/target-scores", **target)["total"] == 0
    steps = api.call("GET", "/api/v1/trajectory", traceId=sent["traceId"], offset=-5)["data"]
    assert steps == [{"name": "look", "arguments": {"at": None}, "result": None, "error": "Dark."}]
    correction = {"name": "output", "value": "A dog.", "dataType": "CORRECTION", "traceId": sent["traceId"]}
    api.call("POST", "/api/public/scores", correction)
    assert api.call("GET", "/api/v1/target-scores", traceId=sent["traceId"])["data"][0]["value"] == "A dog."
    assert "Name either" in api.refusal("GET", "/api/v1/conversation")
    monkeypatch.setattr(limits, "MAX_KEPT_SIZE", 1)
    assert "one at a time" in api.refusal("GET", "/api/v1/conversation", status=413, traceId=sent["traceId"])


def test_summaries_count_the_failures_that_are_listed(api):
    api.ingest(sent := span())
    for name, values in {"tone": ["rude", "kind", "kind"], "fit": [0.1, 0.2, 0.9, 1]}.items():
        for value in values:
            api.call("POST", "/api/public/scores", {"name": name, "value": value, "traceId": sent["traceId"]})
    api.call("POST", "/api/public/scores", {"name": "why", "value": "x", "dataType": "TEXT", "sessionId": "s"})

    rows = api.rows("/api/v1/score-summaries", limit=2)

    assert [(row["name"], row["n"], row["failing"], row["failures"]) for row in rows] == [
        ("fit", 4, "below 0.5", 2),
        ("tone", 3, "“rude”", 1),
        ("why", 1, None, 0),
    ]
    for row in rows:
        assert len(api.rows("/api/v1/score-failures", name=row["name"], limit=1)) == row["failures"]
    for segment in ("colour=red", "model", "metadata.=x"):
        assert "The fields are model" in api.refusal("GET", "/api/v1/score-failures", name="fit", segment=segment)


def test_a_draft_is_told_from_the_live_score_of_its_name_in_any_segment(api, work):
    live, draft = api.evaluator(), api.evaluator(IS_OK.replace('== "ok"', '== "never"'), active=False)
    api.ingest(*(span(output="ok" if n else "no", model=f"模型={n % 2}") for n in range(4)))
    api.batch(live, draft)
    work()

    rows = api.rows("/api/v1/score-summaries", withTrials=True, limit=1)

    assert [(row["evaluatorId"], row["n"], row["failures"]) for row in rows] == [(live, 4, 1), (draft, 4, 4)]
    for evaluator, failures, in_segment in ((live, 1, 0), (draft, 4, 2)):
        query = {"name": "ok", "withTrials": True, "evaluatorId": evaluator}
        causes = api.call("GET", "/api/v1/score-causes", **query, withThemes=False)
        assert (causes["n"], causes["failures"], causes["evaluatorIds"]) == (4, failures, [evaluator])
        assert len(api.rows("/api/v1/score-failures", **query, segment="model=模型=1")) == in_segment
        trend = api.call("GET", "/api/v1/score-analytics", **query, split="model")
        assert [one["n"] for one in trend["series"]] == [2, 2]


def test_an_estimate_has_a_judges_cost_and_starts_nothing(api, provider, work):
    api.ingest(*(span(output="ok") for _ in range(4)))
    provider.connect(api)
    evaluators = [api.evaluator(), judge := api.judge()]

    estimate = api.call("POST", "/api/v1/batches/estimate", {"evaluatorIds": evaluators, "limit": 3})

    assert (estimate["matching"], estimate["targets"], estimate["executions"]) == (4, 3, 6)
    [of_judge] = estimate["judges"]
    assert (of_judge["evaluatorId"], of_judge["cost"]) == (judge, of_judge["costPerCall"] * 3)
    assert not Batch.objects.exists()
    batch = api.batch(evaluators[0])
    work()
    [result] = api.call("GET", f"/api/v1/batches/{batch}/results")["data"]
    assert (result["evaluatorId"], result["scores"][0]["n"], result["errors"]) == (evaluators[0], 4, 0)


def test_an_evaluator_that_is_activated_during_the_save_stays_as_it_is(api, monkeypatch):
    path = f"{EVALUATORS}/{api.evaluator(active=False)}"
    monkeypatch.setattr(services, "check_draft", lambda *_, **__: services.set_active(Evaluator.objects.all(), True))

    assert "is active" in api.refusal("PATCH", path, {"sourceCode": f"{IS_OK}\n\n# New."}, 409, onlyIfInactive=True)
    assert api.call("GET", path)["version"] == 1
