import time
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from django.utils import timezone
from pytest_django.asserts import assertContains, assertNotContains
from scipy import stats

from scoring.analytics.periods import Period
from tests.support.api import EVALUATORS, IS_OK
from tests.support.experiments import MATCHES, make_dataset, send_run
from tests.support.spans import span

PROJECT, SCORES, DAY = "/project/shop", "/api/public/scores", 86_400


def analytics(api, name="ok", **query):
    return api.call("GET", "/api/v1/score-analytics", name=name, **query)


def series(api, **query):
    return {one["key"]: (one["n"], one["mean"]) for one in analytics(api, **query)["series"]}


def send(api, name, *values, **fields):
    api.call("POST", SCORES, [{"name": name, "value": value, "traceId": "t"} | fields for value in values])


def test_a_score_splits_by_each_field_and_its_points_lead_to_their_observations(api, editor, work):
    evaluator = api.evaluator()
    api.rule(evaluator)
    api.ingest(
        first := span(output="ok", model="a", tags=["x", "y"], version="1"),
        span("other", output="no", model="b", tags=["x"], environment="dev"),
    )
    work()
    api.call("PATCH", f"{EVALUATORS}/{evaluator}", {"sourceCode": IS_OK + "\n"})
    api.ingest(span(output="no", model="a"), span(output="ok", model="a", start=time.time() - 9 * DAY))
    api.call("POST", SCORES, {"name": "thumbs", "value": 1, "traceId": first["traceId"]})
    work()

    assert series(api, split="model") == series(api, split="model", period="24h") == {"a": (2, 0.5), "b": (1, 0)}
    assert series(api, split="name") == {"reply": (2, 0.5), "other": (1, 0)}
    assert series(api, split="tag") == {"x": (2, 0.5), "y": (1, 1), None: (1, 0)}
    assert series(api, split="version") == {"1": (1, 1), None: (2, 0)}
    assert series(api, split="environment") == {"default": (2, 0.5), "dev": (1, 0)}
    assert series(api, split="evaluatorVersion") == {"check v1": (2, 0.5), "check v2": (1, 0)}
    assert series(api, name="thumbs", split="model") == {"a": (1, 1)}
    whole = analytics(api)
    assert (whole["n"], whole["previous"]["n"], [edit["version"] for edit in whole["edits"]]) == (3, 1, [2])
    page = editor.get(f"{PROJECT}/analytics/", {"name": "ok", "split": "model"}).context
    assert [text for _, text in page["card"].chart.marks] == ["v2"]
    links = [point.url for point in page["card"].chart.series["a"] if point] + [url for _, url in page["bars"]]
    assert [editor.get(url).context["cl"].result_count for url in links] == [2, 1, 2]


def test_numbers_labels_and_extremes(api, editor):
    values = [n**2 / 100 for n in range(30)]
    send(api, "number", *values)
    send(api, "tone", "warm", "warm", "warm", "curt")
    send(api, "huge", 1.5e308, 1.5e308, 1e-200)
    send(api, "note", "a", dataType="TEXT")

    found = analytics(api, "number")
    assert found["interval"] == pytest.approx(tuple(stats.ttest_1samp(values, 0).confidence_interval()), abs=1e-4)
    assert [bar["count"] for bar in found["distribution"]] == [10, 3, 3, 3, 2, 2, 2, 1, 2, 2]
    assert series(api, name="tone") == {"warm": (4, 0.75), "curt": (4, 0.25)}
    assert series(api, name="tone", split="environment", category="curt") == {"default": (4, 0.25)}
    assert (analytics(api, "huge")["mean"], analytics(api, "huge")["interval"]) == (pytest.approx(1e308), None)
    for name in ("number", "tone", "huge", "note", "absent"):
        assertContains(editor.get(f"{PROJECT}/analytics/", {"name": name, "split": "tag"}), name)
    assertContains(editor.get(f"{PROJECT}/"), "75 %")


def test_buckets_follow_the_viewers_days_when_the_clocks_change(monkeypatch):
    monkeypatch.setattr(timezone, "now", lambda: datetime(2026, 3, 30, 12, tzinfo=UTC))
    with timezone.override("Europe/Berlin"):
        period = Period.named("7d")

    assert {edge.astimezone(ZoneInfo("Europe/Berlin")).hour for edge in period.edges[1:-1]} == {0}
    assert [(end - start) / timedelta(hours=1) for start, end in period.buckets[:-1]] == [11] + [24] * 5 + [23]
    assert (period.start, period.end) == (timezone.now() - timedelta(days=7), timezone.now() + timedelta.resolution)


def test_the_api_takes_a_time_zone(api):
    midnight = datetime.now(ZoneInfo("Asia/Kathmandu")).replace(hour=0, minute=0, second=0, microsecond=0)
    for moment in (midnight, midnight - timedelta(seconds=1)):
        send(api, "ok", 1, timestamp=moment.isoformat())

    assert [bucket["n"] for bucket in analytics(api, timeZone="Asia/Kathmandu")["series"][0]["buckets"]][-2:] == [1, 1]


def test_inactive_evaluators_stay_off_the_overview_until_chosen_and_errors_are_counted(api, editor, work):
    inactive, broken = api.evaluator(active=False), api.evaluator("def evaluate(ctx):\n    1 / 0", name="Divides")
    spans = send_run(api, make_dataset(api, 1, api.evaluator(MATCHES)), "run", "1")
    send(api, "early", 1, traceId=spans[0]["traceId"])
    api.rule(broken)
    api.ingest(span(output="ok"))
    api.batch(inactive)
    work()
    send(api, "late", 1, traceId=spans[0]["traceId"])

    def shown(**query):
        return [card.trend.name for card in editor.get(f"{PROJECT}/", query).context["cards"]]

    assert (shown(), shown(trials="on")) == ([], ["early", "late", "ok", "right"])
    assertContains(editor.get(f"{PROJECT}/"), "Divides")
    api.call("PATCH", f"{EVALUATORS}/{inactive}", {"active": True})
    assert shown() == ["ok"]


def test_a_chart_is_pinned_to_a_dashboard_once(api, editor):
    send(api, "<b>", 1)
    for _ in range(2):
        page = editor.post(
            f"{PROJECT}/analytics/dashboard/pin/", {"dashboard": "Team", "name": "<b>", "split": "tag"}, follow=True
        )

    assert [(card.trend.name, card.trend.split) for card in page.context["cards"]] == [("<b>", "tag")]
    assertNotContains(page, "<b>")


def test_two_people_who_unpin_from_the_same_page_each_remove_the_chart_they_chose(editor, project):
    board = project.dashboards.create(name="Team", pins=[{"name": name, "period": "7d"} for name in "abcd"])
    page = f"{PROJECT}/analytics/dashboard/{board.pk}"
    first, second, *_ = (card.key for card in editor.get(f"{page}/change/").context["cards"])

    for chart in (first, first, second):
        editor.post(f"{page}/unpin/", {"chart": chart})

    assert [pin["name"] for pin in project.dashboards.get().pins] == ["c", "d"]


def test_renaming_a_dashboard_keeps_its_charts(editor, project):
    board = project.dashboards.create(name="Team", pins=[{"name": "a"}])

    editor.post(f"{PROJECT}/analytics/dashboard/{board.pk}/settings/", {"name": "Ours"})

    assert project.dashboards.values_list("name", "pins").get() == ("Ours", [{"name": "a"}])


@pytest.mark.parametrize(("value", "shown"), [(10_000, "10,000"), (-1_234_567.8, "-1,234,568"), (9999.9, "10,000")])
def test_a_large_mean_is_written_out(api, editor, value, shown):
    send(api, "tokens", value)

    page = editor.get(f"{PROJECT}/")

    assertContains(page, f'<strong class="figure">{shown}</strong>')
    assertNotContains(page, "e+0")
