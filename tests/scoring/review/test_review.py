import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from django.db import connection
from pytest_django.asserts import assertContains, assertNotContains

from evalhub.projects.models import Role
from evalhub.traces.sampling import sampling_point
from scoring.review.admin import follow_up
from tests.support import postgres
from tests.support.api import EVALUATORS
from tests.support.experiments import items_of
from tests.support.pages import signed_in
from tests.support.spans import span, where
from tests.support.tabs import open_tab

QUEUES, CONFIGS = "/project/shop/review/queue", "/api/public/score-configs"


def held(queue):
    return set(queue.items.values_list("observation__span_id", flat=True))


def test_a_queue_takes_what_failed_and_a_random_share_of_the_rest(api, work, make_queue):
    api.rule(api.evaluator())
    api.ingest(span(output="before the queue"))
    queue = make_queue(where("name", "any of", ["reply"]), where("scores", "=", 0, key="ok"), random_share=25)
    good, bad = [span(output="ok", id=f"{n:016x}") for n in range(1, 41)], span(output="no")
    api.ingest(*good, bad, span("other", output="no"))
    work()

    lucky = {one["spanId"] for one in good if sampling_point(one["spanId"]) < 0.25}
    assert (held(queue), 3 < len(lucky) < 20) == (lucky | {bad["spanId"]}, True)


def test_an_inactive_evaluator_fills_no_queue_unless_that_is_chosen(api, work, make_queue):
    queues = [make_queue(where("scores", "=", 0, key="ok"), **fields) for fields in ({}, {"with_trials": "on"})]
    api.ingest(one := span(output="no"))
    api.batch(api.evaluator(active=False))
    work()

    assert list(map(held, queues)) == [set(), {one["spanId"]}]


def test_machine_scores_are_hidden_until_the_answer_which_can_become_an_item_and_a_test(
    api, editor, project, work, config, make_queue
):
    evaluator = api.evaluator(
        'def evaluate(ctx):\n    return {"scores": [{"name": "ok", "value": False, "comment": "MACHINE"}]}'
    )
    api.rule(evaluator)
    queue = make_queue()
    api.ingest(span(input="Hi", output="Hello"))
    work()

    page = editor.post(f"{QUEUES}/{queue.pk}/next/").url
    for answer in (editor.get(page), editor.post(page, {"comment": "No answer yet"})):
        assertNotContains(answer, "MACHINE")
    revealed = editor.post(page, {f"config_{config}": "True", "comment": "<b>Fine"}, follow=True)
    assertContains(revealed, "MACHINE")
    assertContains(revealed, "&lt;b&gt;Fine")
    [(score, expected)] = revealed.context["pinnable"]
    editor.post(f"{page}pin/", {"score": score.pk, "expected": expected})
    editor.post(f"{page}correct/", {"correction": "Hello!", "dataset": "fixes"})

    assert [case["expect"] for case in api.call("GET", f"{EVALUATORS}/{evaluator}")["testCases"]] == [{"ok": True}]
    assert [(item["input"], item["expectedOutput"]) for item in items_of(api, "fixes")] == [("Hi", "Hello!")]
    assert [(one["source"], one["value"]) for one in api.scores(name="acceptable")] == [("ANNOTATION", True)]


def test_an_item_goes_to_another_reviewer_only_once_it_is_skipped_or_left(api, member, work, later, make_queue):
    queue, (one, two, three) = make_queue(), (member(Role.EDITOR) for _ in range(3))
    api.ingest(span(), span())
    work()

    def take(reviewer):
        return reviewer.post(f"{QUEUES}/{queue.pk}/next/").url

    first, second = take(one), take(two)
    assert (first != second, take(one), take(three)) == (True, first, f"{QUEUES}/{queue.pk}/change/")
    assertContains(three.get(first), "is reviewing this item")
    later(31 * 60)
    assert take(three) == first


def test_reviewers_who_ask_at_the_same_moment_get_different_items(server):
    api, owner = server.start("--no-worker").api, signed_in(server)
    api.ingest(*(span() for _ in range(6)))
    owner.submit(
        "review/queue/add/?picked=1",
        name="Q",
        random_share=0,
        configs=api.call("POST", CONFIGS, {"name": "c", "dataType": "TEXT"})["id"],
    )
    names = [f"reviewer{n}" for n in range(4)]
    for name in names:
        owner.submit("projects/membership/add/", username=name, role=2, password="a long password")
    reviewers = [signed_in(server, user=name, password="a long password") for name in names]

    with ThreadPoolExecutor(4) as threads:
        taken = set(threads.map(lambda pages: pages.submit("review/queue/1/next/").headers["Location"], reviewers))
    assert len(taken) == 4


@pytest.mark.parametrize("kind", ["observation", "trace", "session"])
def test_a_person_scores_and_comments_within_the_config_and_may_change_their_mind(api, editor, project, kind):
    editor.post(
        "/project/shop/scoring/scoreconfig/add/",
        {"name": "grade", "data_type": "NUMERIC", "min_value": 0, "max_value": 100},
    )
    api.ingest(span(session="s"))
    field, page = (
        f"config_{project.score_configs.get().pk}",
        f"{QUEUES}/annotate/?kind={kind}&observation={project.observations.get().pk}",
    )

    assertContains(editor.post(page, {field: 101}), "less than or equal to 100")
    for value in (20, 70):
        editor.post(page, {field: value, "comment": f"Said {value}"})
    assert [(score["subject"]["kind"], score["value"]) for score in api.scores()] == [(kind, 70)]
    assertContains(editor.get(page), "Said 20")


def test_two_tabs_on_a_queue_keep_each_others_fields(editor, project, make_queue):
    page = f"{QUEUES}/{make_queue().pk}/settings/"
    one, other = open_tab(editor, page), open_tab(editor, page)
    replies = [where("name", "any of", ["reply"])]

    one(filter=json.dumps(replies), random_share=5)
    other(name="Renamed")

    assert project.queues.values_list("name", "filter", "random_share").get() == ("Renamed", replies, 0.05)


def test_a_new_queue_takes_the_newest_from_the_past(api, make_queue):
    api.ingest(*(spans := [span(start=1e9 + n) for n in range(3)]))

    assert held(make_queue(from_past=2)) == {one["spanId"] for one in spans[1:]}


def test_an_action_stops_the_filling_of_the_ticked_queues(api, editor, work, make_queue):
    stopped, other = make_queue(), make_queue()

    editor.post(f"{QUEUES}/", {"action": "stop_filling", "_selected_action": stopped.pk})
    api.ingest(span())
    work()

    assert (len(held(stopped)), len(held(other))) == (0, 1)


def test_a_stale_tab_does_not_silently_replace_an_answer(editor, config, item_page):
    save = open_tab(editor, item_page)
    save(**{f"config_{config}": "True"})

    assertContains(save(**{f"config_{config}": "False"}), "Someone else changed “acceptable”")


def test_a_stale_tab_does_not_silently_replace_a_correction(editor, item_page):
    editor.post(f"{item_page}correct/", {"opened_with": "", "correction": "a"})

    assertContains(editor.post(f"{item_page}correct/", {"opened_with": "", "correction": "b"}), "Theirs: a. Yours: b.")


@pytest.mark.skipif(not postgres.WANTED, reason="Threads cannot wait for SQLite in memory.")
@pytest.mark.django_db(transaction=True)
def test_of_two_corrections_at_the_same_moment_one_is_asked(editor, item_page, monkeypatch):
    ask_if_stale = follow_up.ask_if_stale

    def check_slowly(*args):
        time.sleep(0.2)
        return ask_if_stale(*args)

    def send(text):
        with closing(connection):
            return editor.post(f"{item_page}correct/", {"opened_with": "", "correction": text}).status_code

    monkeypatch.setattr(follow_up, "ask_if_stale", check_slowly)
    with ThreadPoolExecutor(2) as threads:
        assert sorted(threads.map(send, "ab")) == [200, 302]
