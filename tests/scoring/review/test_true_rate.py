import json
import re
import time

import pytest
from pytest_django.asserts import assertContains, assertNotContains

from evalhub.projects.models import Role
from scoring.review import fairness
from scoring.review.estimation import Stratum, allocate, estimate
from scoring.scores.selection import ScoreSelection
from tests.support.biased_judges import SETTINGS, coverage
from tests.support.spans import span, where

SCORES, QUEUES, TREND = "/api/public/scores", "/project/shop/review/queue", "/project/shop/analytics/"


def score(one, value, name="ok", **fields):
    return {"name": name, "value": value, "traceId": one["traceId"], "observationId": one["spanId"]} | fields


def labels(spans, passing, name="ok", **fields):
    return [score(one, n < passing, name, source="ANNOTATION", **fields) for n, one in enumerate(spans)]


def true_rate(api, **query):
    return api.call("GET", "/api/v1/true-rate", **{"name": "ok", "source": "API"} | query)


@pytest.fixture
def judged(api):
    """A hundred observations, of which the first 80 have passed."""
    api.ingest(*(spans := [span(start=time.time() - 1) for _ in range(100)]))
    api.call("POST", SCORES, [score(one, n < 80) for n, one in enumerate(spans)])
    return spans


@pytest.mark.without_database
def test_the_interval_holds_the_truth_93_to_97_percent_of_the_time():
    shares = [coverage(setting, 3000) for setting in SETTINGS[::4]]

    assert 0.93 <= min(shares) <= max(shares) <= 0.97


@pytest.mark.without_database
def test_labels_on_every_item_leave_no_doubt_and_get_no_more():
    strata = [Stratum(True, 30, 30, 20), Stratum(False, 2, 2, 0)]

    assert (estimate(strata), allocate(strata, 50)) == ((0.625, 0.625, 0.625), [0, 0])


@pytest.mark.without_database
def test_only_a_rare_verdict_may_lack_labels_and_then_may_be_all_wrong():
    assert estimate([Stratum(True, 98, 98, 90), Stratum(False, 2, 0, 0)]) == (0.9, 0.9, 0.92)
    assert estimate([Stratum(True, 97, 97, 90), Stratum(False, 3, 0, 0)]) is None


@pytest.mark.without_database
def test_further_labels_go_where_they_are_missing_and_then_where_most_is_unknown():
    assert allocate([Stratum(True, 10_000, 50, 25), Stratum(False, 20, 1, 0)], 10) == [6, 4]
    assert allocate([Stratum(True, 900, 5, 4), Stratum(False, 100, 60, 6)], 50) == [50, 0]


def test_the_rate_is_corrected_within_each_verdict_for_exactly_the_scores_of_the_figure(api, editor, judged):
    api.ingest(*(old := [span() for _ in range(5)]))
    api.call("POST", SCORES, [score(one, True, timestamp="2020-01-01T00:00:00Z") for one in old] + labels(old, 0))
    api.call("POST", SCORES, labels(judged[:80:8], 7) + labels(judged[80:], 2) + labels(judged[:1], 0))

    found = true_rate(api)

    rate = 0.8 * 6 / 9 + 0.2 * 2 / 20
    assert (found["n"], found["raw"], found["ties"], found["corrected"]) == (100, 0.8, 1, pytest.approx(rate))
    assert (found["interval"][0] < rate < found["interval"][1], found["problem"], found["caveat"]) == (True, None, None)
    assertContains(editor.get(TREND, {"name": "ok", "source": "API"}), "55.3 %")
    sides = {"reference": "ANNOTATION:ok", "candidate": "API:ok"}
    overall = api.call("GET", "/api/v1/calibration", **sides)["trueRate"]
    assert (overall["n"], overall["corrected"]) == (105, pytest.approx((85 * 6 / 14 + 2) / 105))
    assertContains(editor.get(f"{TREND}calibration/", sides), "36.6 %")


def test_labels_of_failures_alone_support_no_rate_and_one_click_queues_what_is_missing(
    api, editor, member, project, judged
):
    api.call("POST", SCORES, labels(judged[80:], 2, "good"))
    found, page = true_rate(api), editor.get(TREND, {"name": "ok"})
    assert (found["corrected"], found["reference"]) == (None, "ANNOTATION:good")
    assertContains(page, "It needs 5 more labels where “ok” said True.")
    assertNotContains(member(Role.VIEWER).get(TREND, {"name": "ok"}), "/narrow/")

    card = page.text[page.text.index('id="true-rate"') :]
    selection = re.search('name="selection" value="(.*?)"', card)[1].replace("&quot;", '"')
    editor.post(f"{QUEUES}/narrow/", {"selection": selection, "truth": "good"})

    queue, passed = project.queues.get(), [one["spanId"] for one in judged[:80]]
    queued = set(queue.items.values_list("observation__span_id", flat=True))
    assert (len(queued), queued < set(passed), queued in (set(passed[:50]), set(passed[30:]))) == (50, True, False)
    for item in queue.items.all()[:5]:
        editor.post(f"{QUEUES}/items/{item.pk}/", {f"config_{queue.configs.get(name='good').pk}": "True"})
    assert true_rate(api)["corrected"] == pytest.approx(0.82)


def test_labels_on_items_that_another_score_picked_are_left_out(api, project, judged):
    own, other = (project.queues.create(filter=[where("scores", "=", 0, key=name)]) for name in ("ok", "thumbs"))
    fair = labels(judged[:80:16], 5) + labels(judged[80::4], 0, queueId=str(own.pk))
    api.call("POST", SCORES, fair + labels(judged[1:9], 0, queueId=str(other.pk)))

    assert [true_rate(api)[key] for key in ("corrected", "leftOut")] == [0.8, 8]


def test_labels_from_a_short_stretch_come_with_a_caveat(api):
    spans = [span() for _ in range(20)]
    dated = [score(one, True, timestamp=f"2020-01-{day:02}T00:00:00Z") for day, one in enumerate(spans, 1)]
    api.call("POST", SCORES, dated + labels(spans[:5], 4))

    found = api.call("GET", "/api/v1/calibration", reference="ANNOTATION:ok", candidate="API:ok")["trueRate"]
    assert found["caveat"].startswith("75 % of these scores are from before or after")


def test_a_labels_share_is_corrected_and_a_mean_is_not(api):
    spans = [span() for _ in range(4)]
    given = [score(one, value, "tone") for one, value in zip(spans, ["καλό", "καλό", "καλό", "rude"], strict=True)]
    given += [score(one, "καλό" if n < 2 else "dull", "tone", source="ANNOTATION") for n, one in enumerate(spans)]
    api.call("POST", SCORES, [*given, score(spans[0], 0.5)])

    assert [true_rate(api, name="tone", category="καλό")[key] for key in ("raw", "corrected")] == [0.75, 0.5]
    assert true_rate(api)["problem"].startswith("A true rate needs")


@pytest.mark.parametrize("per_stretch", [50, 1])
def test_labels_count_only_if_their_pick_could_have_taken_any_item_of_the_verdict(
    api, editor, project, monkeypatch, per_stretch
):
    monkeypatch.setattr(fairness, "_PER_STRETCH", per_stretch)
    api.ingest(*(spans := [span(model="ab"[n % 8 > 0], input=f"q{n}") for n in range(24)]))
    api.call("POST", SCORES, [score(one, n < 16) for n, one in enumerate(spans)])
    pks = [project.observations.get(span_id=one["spanId"]).pk for one in spans]
    failing = ScoreSelection(project_id=project.pk, name="ok", source="API", at_most=0)

    def matching(*entries):
        return {"filter": json.dumps(entries)}

    def left_out(*picks, **fields):
        queue = project.queues.create(**fields)
        for pick in picks:
            editor.post(f"{QUEUES}/collect/", {"queue": queue.pk}, query_params=pick)
        api.call("POST", SCORES, labels(spans[16:17], 1, id="label", queueId=str(queue.pk)))
        return true_rate(api)["leftOut"]

    model, ticked = where("model", "=", "a"), {"ids": pks[16]}
    unfair = [matching(failing.having("model", "a").as_entry()), matching(model), ticked, {"q": "q16"}]
    fair = [{}, {"roots": "on", "period": "7d"}, {"ids": ",".join(map(str, pks))}, matching(failing.as_entry())]
    assert [left_out(pick) for pick in unfair + fair] == [1] * 4 + [0] * 4
    assert [left_out(), left_out(ticked, {}), left_out({}, ticked)] == [0, 0, 0]
    any_model = where("model", "does not contain", "c")
    assert [left_out(filter=[model], random_share=1), left_out(filter=[any_model])] == [1, 0]


def test_a_new_queue_remembers_that_its_items_were_ticked(api, editor, project, config, judged):
    ticked = {"picked": 1, "ids": project.observations.get(span_id=judged[0]["spanId"]).pk}
    editor.post(f"{QUEUES}/add/", {"name": "Q", "configs": config, "random_share": 0}, query_params=ticked)
    editor.post(f"{QUEUES}/items/{project.queues.get().items.get().pk}/", {f"config_{config}": "True"})

    assertContains(editor.get(TREND, {"name": "ok"}), "1 label is left out, because its item was picked")


def test_labels_on_items_that_a_program_queued_are_left_out(api, config, judged):
    queue = api.call("POST", "/api/public/annotation-queues", {"name": "Q", "scoreConfigIds": [config]})["id"]
    item = {"objectType": "OBSERVATION", "objectId": judged[0]["spanId"]}
    api.call("POST", f"/api/public/annotation-queues/{queue}/items", item)

    api.call("POST", SCORES, labels(judged[:3], 3, queueId=queue))

    assert true_rate(api)["leftOut"] == 1
