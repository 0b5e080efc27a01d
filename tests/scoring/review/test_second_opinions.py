import pytest
from pytest_django.asserts import assertContains, assertNotContains

from evalhub.projects.models import Role
from scoring.models import ScoreConfig
from scoring.review.agreement import Agreement
from tests.support.experiments import items_of
from tests.support.spans import span

QUEUES, CONFIGS = "/project/shop/review/queue", "/api/public/score-configs"


def take(reviewer, queue):
    return reviewer.post(f"{QUEUES}/{queue.pk}/next/").url


def shown(reviewer, queue, **query):
    rows = reviewer.get(f"{QUEUES}/{queue.pk}/change/", query).context["rows"]
    return [[[chip["value"] for chip in chips] for _, chips in row.reviews] for row in rows]


def test_an_item_goes_to_as_many_different_people_as_the_queue_wants(api, member, work, config, make_queue):
    queue, (one, two, three) = make_queue(reviewers=2), (member(Role.EDITOR) for _ in range(3))
    api.ingest(span(start=1e9), span(start=1e9 + 1))
    work()

    first, second = take(one, queue), take(two, queue)
    assert (first == second, take(three, queue) != first) == (True, True)
    for _ in range(2):
        assert not one.post(first, {f"config_{config}": "True"}).url.startswith(first)
    assert queue.progress() == (0, 2)
    two.post(first, {f"config_{config}": "False"})
    assert queue.progress() == (1, 2)
    one.post(f"{QUEUES}/{queue.pk}/settings/", {"name": "Q", "configs": config, "reviewers": 3, "random_share": 0})
    queue.refresh_from_db()
    assert (queue.progress(), take(member(Role.EDITOR), queue)) == ((0, 2), first)


@pytest.mark.parametrize("wanted", [1, 2])
def test_a_second_reviewer_sees_nothing_of_the_first_until_they_answer(api, editor, member, work, make_queue, wanted):
    note, other = (api.call("POST", CONFIGS, {"name": name, "dataType": "TEXT"})["id"] for name in ("note", "other"))
    queue, second = make_queue(configs=note, reviewers=wanted), member(Role.EDITOR)
    api.ingest(span())
    work()
    page, pk = take(editor, queue), queue.items.get().pk
    editor.post(page, {f"config_{note}": "FIRST label", "comment": "FIRST comment", "correction": "FIRST fix"})
    second.post(f"{QUEUES}/annotate/?observation={queue.items.get().observation_id}", {f"config_{other}": "Mine"})

    for address in (f"{QUEUES}/{queue.pk}/change/", page, f"{page}?after={pk}"):
        assertNotContains(second.get(address), "FIRST")
    assertNotContains(second.post(page, {}), "FIRST")
    finished = [[["FIRST label"] if wanted == 1 else []]]
    assert shown(second, queue, answers=1) == shown(member(Role.VIEWER), queue) == finished
    second.post(page, {f"config_{note}": "Second"})
    assert shown(second, queue) == [[["FIRST label"], ["Second"]]]
    for text in ("label", "comment", "fix"):
        assertContains(second.get(page), f"FIRST {text}")


def test_answering_in_one_queue_reveals_nothing_that_another_still_asks(api, editor, member, work, config, make_queue):
    note = api.call("POST", CONFIGS, {"name": "note", "dataType": "TEXT"})["id"]
    notes, plain, second = make_queue(configs=note, reviewers=2), make_queue(), member(Role.EDITOR)
    api.ingest(span(start=1e9), span(start=1e9 + 1))
    work()
    editor.post(take(editor, notes), {f"config_{note}": "FIRST label", "comment": "FIRST comment"})

    following = second.post(page := take(second, plain), {f"config_{config}": "True"}, follow=True)

    assertContains(following, "The item before")
    for answer in (following, second.get(page)):
        assertNotContains(answer, "FIRST")


def test_calibration_hides_a_disagreement_from_someone_who_is_to_review_it(
    api, editor, member, config, make_queue, work
):
    queue = make_queue(reviewers=2)
    api.rule(api.evaluator())
    api.ingest(span(output="Disputed"))
    work()
    editor.post(take(editor, queue), {f"config_{config}": "True"})

    assertContains(editor.get("/project/shop/analytics/calibration/"), "Disputed")
    assertNotContains(member(Role.EDITOR).get("/project/shop/analytics/calibration/"), "Disputed")


def test_each_answer_stays_in_its_queue_under_its_own_name(api, editor, member, work, config, make_queue):
    first, again, other = make_queue(), make_queue(), member(Role.EDITOR)
    api.ingest(span())
    work()
    editor.post(page := take(editor, first), {f"config_{config}": "True"})
    other.post(page, {f"config_{config}": "False"})
    editor.post(take(editor, again), {f"config_{config}": "False"})

    assert (shown(editor, first), shown(editor, again)) == ([[[True], [False]]], [[[False]]])
    [row] = editor.get(f"{QUEUES}/{first.pk}/change/").context["rows"]
    assert [review.reviewer_id for review, _ in row.reviews] == [
        int(one.session["_auth_user_id"]) for one in (editor, other)
    ]
    assert [score["value"] for score in api.scores()] == [False, False]


def test_a_queue_shows_its_reviewers_agreement_and_lists_the_disagreements(
    api, editor, member, work, config, make_queue
):
    queue, other = make_queue(reviewers=2), member(Role.EDITOR)
    api.ingest(*(span() for _ in range(4)))
    work()
    for reviewer, answers in ((editor, [True, True, False, False]), (other, [True, False, False, False])):
        for answer in answers:
            reviewer.post(take(reviewer, queue), {f"config_{config}": answer})

    [found] = editor.get(f"{QUEUES}/{queue.pk}/change/").context["agreements"]
    assert (len(found.items), found.unanimous, found.kappa, found.alpha) == (4, 0.75, 0.5, pytest.approx(8 / 15))
    assert shown(editor, queue, disputed=config) == [[[True], [False]]]


@pytest.mark.without_database
@pytest.mark.parametrize(("data_type", "alpha"), [("CATEGORICAL", 0.743), ("NUMERIC", 0.849)])
def test_alpha_is_that_of_krippendorffs_example_with_missing_answers(data_type, alpha):
    units = ["111", "2232", "3333", "3333", "2222", "1234", "4444", "1121", "2222", "555", "11"]
    items = {pk: dict(enumerate(map(float, unit))) for pk, unit in enumerate(units)}

    assert Agreement(ScoreConfig(data_type=data_type), items).alpha == pytest.approx(alpha, abs=0.0005)


def test_a_queue_whose_questions_are_archived_takes_no_answers(api, editor, project, config, item_page):
    api.call("PATCH", f"{CONFIGS}/{config}", {"isArchived": True})
    queue = project.queues.get()

    for answer in (
        editor.post(item_page, {f"config_{config}": "True"}),
        editor.post(f"{QUEUES}/{queue.pk}/next/", follow=True),
    ):
        assertContains(answer, "All the questions of this queue are archived", count=1)
    assert queue.progress() == (0, 1)


def test_skipping_keeps_a_comment(editor, project, item_page):
    editor.post(item_page, {"skip": "", "comment": "I cannot read Greek."})

    assert (project.comments.get().text, project.queues.get().progress()) == ("I cannot read Greek.", (0, 1))


def test_every_button_saves_a_typed_correction_and_its_datasets_follow(api, editor, project, config, item_page):
    answer = {f"config_{config}": "False", "comment": ""}
    editor.post(item_page, answer)
    editor.post(item_page, answer | {"opened_with": "", "correction": "Γεια", "dataset": "fixes"})
    editor.post(f"{item_page}correct/", answer | {"opened_with": "Γεια", "correction": "Γεια", "dataset": "own"})
    [own] = items_of(api, "own")
    api.call("POST", "/api/public/dataset-items", {"datasetName": "own", "id": own["id"], "expectedOutput": "Theirs"})

    edit = {f"config_{config}": "True", "comment": "Why", "opened_with": "Γεια", "correction": "你好"}
    assertContains(editor.post(f"{item_page}correct/", edit, follow=True), "“own” expects something else")
    # A tab from before the correction, in which it was left alone.
    assert editor.post(item_page, edit | {"comment": "", "opened_with": "", "correction": ""}).status_code == 302

    assert [one["expectedOutput"] for name in ("fixes", "own") for one in items_of(api, name)] == ["你好", "Theirs"]
    assert (project.queues.get().items.get().correction, project.comments.get().text) == ("你好", "Why")
    assert [score["value"] for score in api.scores()] == ["你好", True]
    editor.post(item_page, answer | {"opened_with": "你好", "correction": ""})
    assert [one["expectedOutput"] for one in items_of(api, "fixes")] == ["Hello"]


def test_an_item_shows_the_answer_of_its_own_queue_and_the_item_before_names_who_scored(
    api, editor, work, config, make_queue
):
    queues, field = [make_queue(), make_queue()], f"config_{config}"
    api.ingest(span())
    work()
    pages = [take(editor, queue) for queue in queues]
    for page, value in zip(pages, ["True", "False"], strict=True):
        editor.post(page, {field: value})

    assert [editor.get(page).context["form"].initial[field] for page in pages] == ["True", "False"]
    item = queues[0].items.get()
    assertContains(editor.get(pages[0], {"after": item.pk}), f"by {item.reviews.get().reviewer}</span>")
