"""Lists give the same answers from summaries as from the observations, whatever has changed since those were made."""

import random
from datetime import UTC, datetime
from operator import attrgetter

import pytest
from django.db import connection, transaction
from django.db.models import Q

from evalhub.projects.services import create_project
from evalhub.traces.filters import Filter
from evalhub.traces.filters.columns import LIST_COLUMNS
from evalhub.traces.models import Observation
from evalhub.traces.services import delete_traces
from evalhub.traces.sessions import find_sessions
from evalhub.traces.summaries import filling, groups, matches, postings
from evalhub.traces.summaries.bitmaps import BLOCK_SIZE
from evalhub.traces.summaries.matches import Matches
from evalhub.traces.summaries.models import SUMMARIES, Filling, Mark
from evalhub.traces.tasks import summarizer
from scoring.traces.filters import scored_trace_columns
from scoring.traces.finding import ORDERS, find_traces
from tests.support.spans import span, where

START = 1_767_225_600
WORDS = ["ann", "Ann", "anna", "会话", 'a"\\%', "x" * 600]
TEXT_TESTS = ["=", "contains", "does not contain", "starts with", "ends with"]
COMPARISONS = ["=", "<", "<=", ">", ">="]


def at(seconds):
    return datetime.fromtimestamp(START + seconds, UTC)


def begin_block():
    """Give the next observation an id in a new block."""
    last = (Mark.objects.exclude(block=None).latest("block").block + 1) * BLOCK_SIZE - 1
    with connection.cursor() as cursor:
        if connection.vendor == "sqlite":
            cursor.execute("UPDATE sqlite_sequence SET seq = %s WHERE name = 'traces_observation'", [last])
        else:
            cursor.execute("SELECT setval(pg_get_serial_sequence('traces_observation', 'id'), %s)", [last])


class Traffic:
    def __init__(self, seed):
        self.chance, self.now = random.Random(seed), 0

    def maybe(self, values, share=0.5):
        return self.chance.choice(values) if self.chance.random() < share else None

    def trace_id(self):
        return f"{1 + max(self.now // 2 - int(self.chance.expovariate(0.4)), 0):032x}"

    def span(self):
        """Ids repeat, so that some spans are late and some are sent again."""
        chance, maybe = self.chance, self.maybe
        self.now += 1
        number, tokens = chance.randrange(1, 6), maybe([{"input": chance.randrange(30), "output": 2}])
        return span(
            chance.choice(WORDS),
            trace=self.trace_id(),
            id=f"{number:016x}",
            parent=f"{1:016x}" if number > 2 else None,
            start=START + max(self.now // 2 - chance.choice([0, 0, 0, 1, 30]), 0),
            seconds=chance.randrange(30) / 4,
            type="generation" if tokens else None,
            usage=tokens,
            cost=tokens and maybe([{"input": 0.25, "output": 0.5}]),
            level=maybe(["ERROR", "DEBUG"], 0.2),
            environment=maybe(["staging"], 0.2),
            tags=maybe([["ann"], ["anna", "会话"], [WORDS[4]]]),
            metadata={key: chance.choice([*WORDS, 1, 2]) for key in ("a", "b", "c") if chance.random() < 0.4},
            **{name: maybe(WORDS, 0.3) for name in ("user", "session", "version", "trace_name")},
        )

    def trace_event(self):
        body = {"id": self.trace_id(), "timestamp": at(self.chance.randrange(self.now)).isoformat()}
        body |= {name: self.maybe(WORDS[:3], 0.3) for name in ("name", "userId", "version")}
        return {"id": f"e{self.chance.random()}", "type": "trace-create", "timestamp": body["timestamp"], "body": body}

    def condition(self, texts, numbers, time):
        choice, word = self.chance.choice, self.chance.choice([*WORDS, "", "an", "staging"])
        return choice(
            [
                where(choice(texts), choice(TEXT_TESTS), word),
                where(choice(texts), choice(["any of", "none of"]), [word, choice(WORDS)]),
                where(choice(texts), choice(["is null", "is not null"]), type="null"),
                where("level", choice(["any of", "none of"]), ["ERROR"]),
                where("tags", choice(["any of", "none of", "all of"]), [word, "会话"][: choice([1, 2])]),
                where("metadata", choice([*TEXT_TESTS, "is set", "is not set"]), word, key=choice("abcd")),
                where("metadata", choice(COMPARISONS), 1, key=choice("abc")),
                where(choice(numbers), choice(COMPARISONS), choice([0, 0.75, 2, 5, 20])),
                where(time, choice(COMPARISONS[1:]), at(choice(range(self.now // 2))).isoformat(), type="datetime"),
            ]
        )

    def of_observations(self):
        texts = ["name", "userId", "sessionId", "version", "environment", "parentObservationId", "traceId"]
        numbers = ["latency", "totalTokens", "totalCost", "inputCost", "tokensPerSecond"]
        entries = [self.condition(texts, numbers, self.chance.choice(["startTime", "endTime"])) for _ in range(2)]
        entries += [where("isRootObservation", "=", self.chance.random() < 0.5), where("output", "=", "")]
        entries += [where("scores", self.chance.choice(["<", "is not set"]), 0.5, key="q")]
        entries[-1] |= {"type": "stringObject"} if entries[-1]["operator"] == "is not set" else {}
        one, other = (Filter.parse([entry], LIST_COLUMNS).q() for entry in (entries[0], self.chance.choice(entries)))
        return self.chance.choice([one, one, ~one, one & other, one | other, ~(one & ~other), Q()])

    def of_traces(self):
        texts = ["name", "userId", "sessionId", "version", "environment"]
        numbers = ["latency", "totalTokens", "totalCost", "errorCount"]
        entries = [self.condition(texts, numbers, "timestamp") for _ in range(self.chance.choice([0, 1, 1, 2]))]
        entries += [where("scores_avg", "<", 0.5, key="q")] * (self.chance.random() < 0.1)
        return Filter.parse(entries, scored_trace_columns(0))


def check_observations(project, traffic):
    chance = traffic.chance
    first = chance.choice(["-start_time"] * 3 + ["start_time", "name", "-name", "latency_ms", "-latency_ms"])
    rows = project.observations.filter(traffic.of_observations()).order_by(first, "-pk")
    expected = sorted(rows.order_by("-pk"), key=attrgetter(first.lstrip("-")), reverse=first.startswith("-"))
    start = chance.choice([0, chance.randrange(len(expected) + 1)])
    found = Matches(rows)

    assert found[start : start + 4] == expected[start : start + 4], rows.query.where
    assert (found.count(), found.count(9)) == (len(expected), min(len(expected), 9)), rows.query.where
    assert (few := found.few()) is None or sorted(few) == sorted(row.pk for row in expected)


def check_groups(find, chance):
    with transaction.atomic():
        Filling.objects.all().delete()
        expected = find()[0:1000]
        transaction.set_rollback(True)
    found, start = find(), chance.randrange(len(expected) + 1)

    assert (found.count(), found[0:1000]) == (len(expected), expected)
    assert found[start : start + 3] == expected[start : start + 3]


def check(project, traffic):
    chance = traffic.chance
    for _ in range(10):
        check_observations(project, traffic)
    for _ in range(3):
        filter, order = traffic.of_traces(), chance.choice(["timestamp", chance.choice([*ORDERS])])
        descending = chance.random() < 0.5
        check_groups(lambda: find_traces(project, filter, order, descending=descending), chance)  # noqa: B023
    labelled = chance.choice([Q(), Q(environment="staging"), Q(user_id="ann") | Q(session_id="anna")])
    having = traffic.maybe([project.observations.filter(level="ERROR")], 0.3)
    asked = {"order": chance.choice(["first", "last"]), "period": traffic.maybe([[("gte", at(3))]], 0.3)}
    check_groups(lambda: find_sessions(project, labelled, having, **asked), chance)


@pytest.mark.parametrize("seed", [1])
def test_summaries_give_the_answers_of_the_observations(api, api_of, project, work, monkeypatch, seed):
    monkeypatch.setattr(postings, "_MAX_TEXTS", 4)
    monkeypatch.setattr(postings, "_MAX_KEYS", 2)
    monkeypatch.setattr(matches, "_EARLY", 0)
    monkeypatch.setattr(groups, "_NEAR", 6)
    traffic, other = Traffic(seed), api_of(create_project("Other", None))

    def send():
        for spans in ([traffic.span() for _ in range(8)] for _ in range(2)):
            api.ingest(*{(one["traceId"], one["spanId"]): one for one in spans}.values())
        other.ingest(traffic.span())
        target = {"traceId": traffic.trace_id(), "observationId": traffic.maybe([f"{2:016x}"])}
        api.call("POST", "/api/public/scores", target | {"name": "q", "value": traffic.chance.random()})

    def delete():
        delete_traces(project, project.observations.filter(trace_id=traffic.trace_id()))

    def describe():
        api.call("POST", "/api/public/ingestion", {"batch": [traffic.trace_event() for _ in range(3)]})

    def move():
        chosen = traffic.chance.choice(project.observations.order_by("pk").values_list("pk", flat=True))
        Observation.objects.filter(pk=chosen).update(session_id="moved", start_time=at(-traffic.now), cost=2)

    for _ in range(5):
        send()
        begin_block()
    for change in (send, describe, delete, move):
        work(summarizer)
        change()
        check(project, traffic)
    work(summarizer)
    check(project, traffic)


@pytest.fixture
def summarized(api, work):
    for number in range(4):
        api.ingest(span(f"n{number}", user=f"user-{number}", session=f"s{number}", tags=[f"tag-{number}"]))
        begin_block()
    work(summarizer)


def test_a_filter_reads_only_the_blocks_that_may_match(project, summarized):
    # No trigger sees this, so only reading the rows would find them.
    project.observations.update(name="n0")
    Mark.objects.filter(block__lt=Mark.objects.exclude(block=None).latest("block").block).delete()

    found = Matches(project.observations.filter(name="n0"))

    assert [row.user_id for row in found[0:9]] == ["user-3", "user-0"]


def test_extreme_values_are_summarized(api, project, work):
    odd = {"metadata": {"k" * 300: "\x00", "ключ": "\ud800", "n": 1e308}, "user": "会" * 2000, "tags": ["\n", "\x00"]}
    spent = {"type": "generation", "usage": {"input": 2**62}, "cost": {"input": 1e308}, "attributes": {"a": "\x00"}}
    for start in (1, START + 1):
        api.ingest(*(span(trace="a" * 32, start=start, seconds=1e-6, **odd, **spent) for _ in range(3)))
        begin_block()
    api.ingest(span())

    work(summarizer)

    assert Mark.objects.values("block").distinct().count() == 1
    assert find_traces(project, Filter(), "userId", descending=True)[0:1] == ["a" * 32]
    assert Matches(project.observations.filter(start_time__lt=at(0))).count() == 3


def test_nothing_of_a_deleted_trace_stays_in_the_summaries(project, summarized):
    def kept():
        return str([list(model.objects.values()) for model in SUMMARIES])

    assert all(text in kept() for text in ("user-1", "s1", "tag-1"))

    delete_traces(project, project.observations.filter(user_id="user-1"))
    list(filling.catch_up(project.pk))

    assert not any(text in kept() for text in ("user-1", "'s1'", "tag-1"))


def test_a_worker_stores_nothing_that_it_read_before_another_stored_a_change(api, project, summarized, monkeypatch):
    trace, read = project.observations.get(name="n0").trace_id, filling.summaries_of_sessions
    project.observations.filter(name="n0").update(latency_ms=5)

    def overtaken(*arguments):
        monkeypatch.setattr(filling, "summaries_of_sessions", read)
        project.observations.filter(name="n0").update(user_id="later")
        list(filling.catch_up(project.pk))
        return read(*arguments)

    monkeypatch.setattr(filling, "summaries_of_sessions", overtaken)
    filling.summarize(project.pk)

    assert [row["id"] for row in api.call("GET", "/api/public/traces", userId="later")["data"]] == [trace]
