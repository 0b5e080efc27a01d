import re
import time

import pytest

from tests.support.alerts import ALERTS, FORM, kinds
from tests.support.listener import failure
from tests.support.spans import span


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"measure": "error_rate", "threshold": 0.1}, "error rate of all evaluators was 20 %"),
        ({"measure": "cost", "threshold": 0.0001}, "cost of all judges was $0.00021"),
        ({"measure": "blocked"}, "judge is blocked: The provider refused the key"),
    ],
)
def test_each_measure_fires_on_its_own_cause(api, provider, listener, tick, scored, make_alert, fields, words):
    provider.connect(api)
    make_alert(**fields | {"min_count": 4})
    tick()
    assert kinds(listener) == []
    api.rule(api.judge())
    for answer in (None, failure(401)):
        provider.script = [answer] if answer else []
        api.ingest(span(output="ok"))
        tick()

    assert kinds(listener) == ["firing"]
    assert words in listener.requests[0].body["data"]["message"]


def test_no_data_fires_and_an_inactive_evaluators_score_does_not_count_as_data(api, listener, tick, scored, make_alert):
    api.ingest(span(output="ok"))
    tick()
    make_alert(measure="no_data", window_seconds=300)
    tick()
    assert kinds(listener) == []
    tick(400)
    api.call(
        "PATCH",
        f"/api/public/v2/evaluators/{(trial := api.rows('/api/public/v2/evaluators')[0]['id'])}",
        {"active": False},
    )
    api.ingest(span(output="ok", start=time.time() + 400))
    api.batch(trial)
    tick()
    assert kinds(listener) == ["firing"]
    api.call("PATCH", f"/api/public/v2/evaluators/{trial}", {"active": True})
    tick()
    assert kinds(listener) == ["firing", "recovered"]


@pytest.mark.parametrize(
    ("label", "words"),
    [("True", "pass rate of ok was 85.71 %"), ("true", "pass rate"), ("FALSE", "“FALSE” in ok was 14.29 %")],
)
def test_a_label_on_a_boolean_score_is_that_values_share(api, editor, project, tick, scored, make_alert, label, words):
    api.ingest(*(span(output=output) for output in ["ok"] * 6 + ["no"]))
    make_alert(label=label, threshold=0.1)
    tick()

    alert, preview = project.alerts.get(), editor.post(f"{ALERTS}/preview/", FORM | {"label": label, "threshold": 0.1})
    assert (alert.state, words in alert.reading, preview.context["firings"]) == ("quiet", True, [])


def test_the_last_7_days_are_the_overviews(api, editor, project, tick, scored, make_alert):
    api.ingest(*(span(output="ok", start=time.time() - hours * 3600) for hours in (-5, 1, 150, 167.9, 168.1, 180)))
    make_alert(window_seconds=604_800)
    tick()

    assert [card.n for card in editor.get("/project/shop/").context["cards"]] == [3]
    assert "(n = 3)" in project.alerts.get().reading


def test_an_alert_keeps_to_one_source_and_variant_and_says_what_it_leaves_out(api, project, tick):
    def send(count, value, **stored):
        body = {"name": "ok", "value": value, "traceId": "a" * 32}
        ids = [api.call("POST", "/api/public/scores", body)["id"] for _ in range(count)]
        project.scores.filter(sent_id__in=ids).update(**stored)
        tick()
        return [(one.state, one.reading.partition("(")[2]) for one in project.alerts.order_by("pk")]

    stored = {"measure": "score", "score": "ok", "threshold": 0.5, "min_count": 1}
    project.alerts.create(name="From before sources", **stored)
    send(1, True, source="ANNOTATION")
    send(2, True, source="API")
    project.alerts.create(name="Strict", source="EVAL", variant="limit=5", **stored)
    send(3, False, source="EVAL", variant="limit=5")

    [(old, said), (strict, said_strictly)] = send(4, False, source="EVAL")

    assert (old, said) == (
        "quiet",
        "n = 2); it fires below 50 %. It counts the scores from the API, and not 8 more of that name.",
    )
    assert (strict, "limit=5) was 0 % in the last hour (n = 3)" in said_strictly) == ("firing", True)


def test_the_message_names_the_leading_segment_and_the_page_leads_to_it(
    api, editor, listener, tick, scored, make_alert
):
    api.ingest(*(span(output=output, model=f"says {output}") for output in ["ok", "no"] * 10))
    tick()
    page = make_alert()
    tick()

    message = listener.requests[0].body["data"]["message"]
    assert message.endswith("Model “says no” explains the most: 100 % of it fails, and 0 % of the rest.")
    why = editor.get(re.search(r'href="([^"]*causes[^"]*)"', editor.get(page).text)[1])
    assert [row["title"] for row in why.context["segments"]] == ["Model “says no”"]


def test_the_message_says_when_its_scores_were_made_with_different_defaults(api, project, tick):
    api.rule(evaluator := api.evaluator(parameters={"most": 1}))
    project.alerts.create(name="Drops", measure="score", score="ok", threshold=0.5, min_count=1)
    for most in (1, 2):
        api.call("PATCH", f"/api/public/v2/evaluators/{evaluator}", {"parameters": {"most": most}})
        api.ingest(span(output="ok"))
        tick()

    assert project.alerts.get().reading.endswith("different defaults: most=1 (v1) and most=2 (v2).")
