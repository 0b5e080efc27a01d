"""A figure's link lists exactly the rows that it counted, however much of it comes from roll-ups."""

import json
import random
import time
from datetime import UTC, datetime, timedelta
from urllib.parse import parse_qs, urlsplit

import pytest
from django.utils import timezone
from pytest_django.asserts import assertContains

from evalhub.traces.services import delete_traces
from scoring.analytics.admin.cards import chart_of
from scoring.analytics.models import Rollup, StaleSlot
from scoring.analytics.periods import Period
from scoring.analytics.rollups import filling, reading
from scoring.analytics.trends import Trend
from scoring.scores.dimensions import DIMENSIONS
from scoring.scores.selection import ScoreSelection
from tests.support.api import EVALUATORS, IS_OK
from tests.support.spans import span

PROJECT, SCORES, HOUR, DAY = "/project/shop", "/api/public/scores", 3600, 86_400


def roll_up(project):
    while StaleSlot.objects.exists():
        filling.roll_up(project.pk)


def listed(project, url):
    return list(ScoreSelection.from_text(parse_qs(urlsplit(url).query)["selection"][0], project.pk).scores())


def iso(seconds):
    return datetime.fromtimestamp(seconds, UTC).isoformat()


class World:
    """Traces, and scores on their spans, on them and on their sessions, whether or not those have arrived."""

    def __init__(self, api, seed):
        self.api, self.random, self.now = api, random.Random(seed), time.time()
        roots = [self.span(f"{number:032x}", "1" * 16) for number in range(1, 13)]
        self.spans = roots + [self.span(root["traceId"], letter * 16, root) for root in roots for letter in "ab"]

    def moment(self):
        # Some are close to where the periods begin.
        return (
            self.now
            - self.random.choice([0, 2 * HOUR, DAY - HOUR / 2, 7 * DAY - HOUR / 2])
            - self.random.uniform(1, HOUR)
        )

    def span(self, trace, id, parent=None):
        pick = self.random.choice
        fields = {
            "model": pick([None, None, "a", "(none)", "模型"]),
            "version": pick([None, "1"]),
            "tags": pick([None, ["x"], ["x", 'é"y']]),
            "session": None if parent else pick([None, "s1", "s2"]),
            "attributes": {"langfuse.release": pick(["", "r1", "r2"])},
        }
        return span(
            pick(["ask", "look"]),
            trace=trace,
            id=id,
            parent=parent,
            start=self.moment(),
            output=pick(["ok", "no"]),
            **fields,
        )

    def send_spans(self, count):
        again = [
            self.span(one["traceId"], one["spanId"], one["parentSpanId"])
            for one in self.random.sample(self.spans, count)
        ]
        self.api.ingest(*again)

    def send_scores(self, count):
        pick, bodies = self.random.choice, []
        for _ in range(count):
            one = pick(self.spans)
            trace = {"traceId": one["traceId"]}
            target = pick([trace, trace | {"observationId": one["spanId"]}, {"sessionId": pick(["s1", "s2", "s3"])}])
            value = pick(
                [{"name": "level", "value": pick(range(14)) / 10}, {"name": "tone", "value": pick("aaabcdefghijklmno")}]
            )
            extras = {
                "id": str(pick(range(150))),
                "timestamp": iso(self.moment()),
                "environment": pick(["dev", "live"]),
            }
            bodies.append(target | value | extras | {"source": pick(["API"] * 5 + ["ANNOTATION"])})
        self.api.call("POST", SCORES, bodies)


def check(project, trend):
    def agrees(tally, scores):
        numbers = [score.label == trend.label if trend.label else score.number for score in scores]
        return (tally.n, tally.mean) == (len(scores), pytest.approx(sum(numbers) / len(scores)))

    assert trend.whole.n == len(listed(project, trend.selection.url)) > 0
    for key, points in zip(trend.series, chart_of(trend, 100).series.values(), strict=False):
        for tally, point in zip(trend.series[key], points, strict=True):
            if point:
                scores = listed(project, point.url)
                assert point.title.endswith(f", n = {len(scores)}")
                assert trend.is_by_label or agrees(tally, scores)
        assert trend.is_by_label or agrees(trend.total_of(key), listed(project, trend.selection_of(key).url))
    if not trend.split:
        for bar in trend.bars():
            assert len(listed(project, trend.selection.where(**bar.conditions).url)) == bar.amount
        before = trend.selection.where(start=trend.period.previous_start, end=trend.period.start)
        assert trend.previous().n == before.scores().count()
    elif trend.split != "tag":
        assert sum(trend.total_of(key).n for key in trend.series) == trend.whole.n


@pytest.mark.parametrize(("seed", "zone", "period"), [(1, "UTC", "7d"), (2, "Asia/Kathmandu", "24h")])
def test_every_point_split_and_bar_lists_what_it_counted(api, project, work, monkeypatch, seed, zone, period):
    monkeypatch.setattr(filling, "DENSE", 8)
    monkeypatch.setattr(reading, "_MAX_STRETCHES", 6)
    world, evaluator = World(api, seed), api.evaluator()
    api.rule(evaluator)
    # How the other scores fall into hours depends on the time of day. This one's hour is always sparse.
    api.call("POST", SCORES, {"name": "level", "value": 1, "traceId": "t", "timestamp": iso(world.now - 12 * HOUR)})

    def edit_and_score_again():
        api.call("PATCH", f"{EVALUATORS}/{evaluator}", {"sourceCode": IS_OK + "\n"})
        api.batch(evaluator, limit=10)
        work()

    steps = [
        lambda: (world.send_spans(20), world.send_scores(120), work(), roll_up(project)),
        lambda: world.send_spans(6),
        lambda: (roll_up(project), delete_traces(project, project.observations.filter(trace_id=f"{1:032x}"))),
        lambda: (roll_up(project), world.send_scores(6)),
        lambda: (edit_and_score_again(), roll_up(project)),
    ]
    for number, step in enumerate(steps):
        step()
        with timezone.override(zone):
            shown = Period.named(period)
        for place, split in enumerate(["", *DIMENSIONS]):
            # Between them, the seeds and the steps take each name with each split.
            if not split or (number + place + seed) % 2:
                check(project, Trend(project, ["ok", "level", "tone"][(number + place) % 3], shown, split))
    assert set(Rollup.objects.values_list("is_fine", flat=True)) == {True, False}


def rows_behind(editor, url):
    """How many scores a link lists, and what its buttons lead to."""
    page = editor.get(url).context
    links = dict(page["selection_links"])
    observations = editor.get(links["Their observations"]).context["cl"].result_list
    sessions = editor.get(links["Their sessions"]).context["rows"]
    return page["cl"].result_count, sorted(one.name for one in observations), sorted(one.session_id for one in sessions)


def test_late_feedback_and_session_scores_lead_to_their_observations_and_sessions(api, editor, project):
    roots = [span(f"turn {number}", start=time.time() - 2 * DAY, session=f"s{number}") for number in range(3)]
    api.ingest(*roots, span("child", parent=roots[0]))
    api.call("POST", SCORES, [{"name": "thumbs", "value": 1, "traceId": root["traceId"]} for root in roots[:2]])
    api.call("POST", SCORES, [{"name": "solved", "value": 1, "sessionId": id} for id in ("s1", "s2", "absent")])

    cards = editor.get(f"{PROJECT}/").context["cards"]
    solved, thumbs = (next(filter(None, card.chart.series[card.trend.name])).url for card in cards)

    assert rows_behind(editor, thumbs) == (2, ["turn 0", "turn 1"], ["s0", "s1"])
    assert rows_behind(editor, solved) == (3, ["turn 1", "turn 2"], ["s1", "s2"])
    project.queues.create(name="Second look")
    for _, url in editor.get(thumbs).context["selection_links"][2:]:
        assertContains(editor.get(url), "Add 2 observations")


def test_tenths_fall_in_their_own_bins(api, editor):
    api.call("POST", SCORES, [{"name": "level", "value": tenth / 10, "traceId": "t"} for tenth in range(11)])

    bars = editor.get(f"{PROJECT}/analytics/", {"name": "level"}).context["bars"]

    assert [bar.label for bar, _ in bars][2:4] == ["0.2 to 0.3", "0.3 to 0.4"]
    assert [bar.amount for bar, _ in bars] == [1] * 9 + [2]
    assert [score.number for score in editor.get(bars[3][1]).context["cl"].result_list] == [0.3]


def test_roll_ups_follow_a_span_that_comes_later_and_survive_odd_times(api, project):
    root = span("ask", attributes={"langfuse.release": "r1"}, session="s")
    edge = (timezone.now() - timedelta(hours=3)).replace(minute=59, second=59, microsecond=999_900)
    times = [edge.isoformat(), "0001-01-01T00:00:00Z", "9999-12-31T23:59:59Z"]
    for name, target in (("trace", {"traceId": root["traceId"]}), ("session", {"sessionId": "s"})):
        api.call("POST", SCORES, [{"name": name, "value": 5e-324, "timestamp": time} | target for time in times])

    def split_by(split):
        before = [list(Trend(project, name, Period.named("24h"), split).series) for name in ("trace", "session")]
        roll_up(project)
        trend = Trend(project, "trace", Period.named("24h"), split)
        check(project, trend)
        assert before == [list(trend.series)] * 2
        return before[0]

    assert split_by("model") == [""]
    api.ingest(root, span(parent=root, model="a"), span(parent=root, model="e", type="embedding"))
    assert (split_by("model"), split_by("release"), split_by("name")) == (["a"], ["r1"], ["ask"])
    api.ingest(span(parent=root, model="b"))
    assert split_by("model") == ["(several)"]


def test_a_score_that_arrives_while_a_worker_rolls_up_is_counted(api, project, monkeypatch):
    body, summed = (
        {"name": "level", "value": 1, "traceId": "t", "timestamp": iso(time.time() - 3 * HOUR)},
        filling._rollups,
    )
    api.call("POST", SCORES, body)
    monkeypatch.setattr(filling, "_resting", {})
    monkeypatch.setattr(filling, "_rollups", lambda *given: (summed(*given), api.call("POST", SCORES, body))[0])

    filling.roll_up(project.pk)

    assert (Rollup.objects.get(dimension="").n, Trend(project, "level", Period.named("7d")).whole.n) == (1, 2)


@pytest.mark.parametrize(
    ("wrong", "cause"),
    [
        ({"project_id": 0}, "another project"),
        ({"dimensions": {"colour": "red"}}, "no dimension “colour”"),
        ({"start": "0001-01-01T00:00:00+05:00"}, "out of range"),
        ({"filter": [{"column": "colour"}]}, "no column “colour”"),
        ({"ids": [2**70]}, "ids"),
    ],
)
def test_a_wrong_link_lists_nothing_and_says_why(editor, project, wrong, cause):
    text = json.dumps({"project_id": project.pk} | wrong)

    answer = editor.get(f"{PROJECT}/scoring/score/", {"selection": text})

    assert answer.status_code == 400
    assert cause in answer.text
