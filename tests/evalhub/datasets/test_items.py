import json
import re
from html import unescape
from urllib.parse import unquote

import pytest
from pytest_django.asserts import assertContains

from evalhub.datasets.services import write_items
from evalhub.datasets.writing import Entry
from tests.support.experiments import ITEMS, items_of, make_dataset, upload
from tests.support.spans import span

PAGES = "/project/shop/datasets/dataset"
ITEM_PAGES = "/project/shop/datasets/item"


def test_every_change_is_a_version_that_can_be_read_back(api, project):
    make_dataset(api, 3)
    then = project.datasets.get().changes.last().created_at.isoformat()
    api.call("POST", ITEMS, {"datasetName": "quiz", "id": "quiz-0", "expectedOutput": "changed", "input": None})
    api.call("POST", ITEMS, {"datasetName": "quiz", "id": "quiz-1", "status": "ARCHIVED"})
    api.call("DELETE", f"{ITEMS}/quiz-2")

    assert [(item["input"], item["expectedOutput"]) for item in items_of(api, "quiz")] == [({"n": 0}, "changed")]
    assert [item["expectedOutput"] for item in items_of(api, "quiz", version=then)] == ["a0", "a1", "a2"]
    make_dataset(api, 0, name="other")
    assert "“quiz”" in api.refusal("POST", ITEMS, {"datasetName": "other", "id": "quiz-0"}, 409)


def opened(editor, page):
    """What the page's form would send if nothing were edited."""
    form = editor.get(page).context["form"]
    shown = {field.name: field.value() for field in form if field.value() not in (None, False)}
    return shown | {"_seen": json.dumps(form.seen)}


@pytest.fixture
def item_page(api, project):
    make_dataset(api, 0)
    api.call("POST", ITEMS, {"datasetName": "quiz", "input": 7, "expectedOutput": "7"})
    return f"{ITEM_PAGES}/{project.dataset_items.get().pk}/change/"


def contents(api):
    return [(item["input"], item["expectedOutput"]) for item in items_of(api, "quiz")]


def test_an_edit_keeps_the_types_of_what_it_leaves(api, editor, item_page):
    editor.post(item_page, opened(editor, item_page) | {"expected_output": '{"a": 1}'})

    assert contents(api) == [(7, {"a": 1})]


def test_two_tabs_on_an_item_keep_each_others_fields(api, editor, item_page):
    tab = opened(editor, item_page)

    editor.post(item_page, tab | {"expected_output": "first"})
    editor.post(item_page, tab | {"input": "second"})

    assert contents(api) == [("second", "first")]


def test_two_tabs_on_one_field_of_an_item_are_told(api, editor, item_page):
    tab = opened(editor, item_page)
    editor.post(item_page, tab | {"expected_output": "first"})

    assertContains(editor.post(item_page, tab | {"expected_output": "late"}), "Someone else changed “Expected output”")
    assert contents(api) == [(7, "first")]


def test_two_tabs_on_a_dataset_keep_each_others_fields(api, editor, project):
    page = f"{PAGES}/{make_dataset(api, 1)}/change/"
    tab = opened(editor, page)

    editor.post(page, tab | {"description": "From the first tab"})
    editor.post(page, tab | {"name": "renamed"})

    assert project.datasets.values_list("name", "description", "version").get() == ("renamed", "From the first tab", 1)


def test_a_taken_name_is_refused(api, editor):
    make_dataset(api, 0)

    assertContains(editor.post(f"{PAGES}/add/", {"name": "quiz"}), "already")


def test_a_typed_item_is_added(api, editor):
    dataset = make_dataset(api, 0)

    answer = editor.post(f"{ITEM_PAGES}/add/", {"dataset": dataset, "input": "Hello"}, follow=True)

    assertContains(answer, "Items (1)")
    assert contents(api) == [("Hello", None)]


def test_a_typed_item_must_fit_the_schema(api, editor):
    dataset = api.call("POST", "/api/public/v2/datasets", {"name": "quiz", "inputSchema": {"type": "object"}})["id"]

    assertContains(editor.post(f"{ITEM_PAGES}/add/", {"dataset": dataset, "input": "Hello"}), "does not fit the schema")


def act(editor, project, action, query=""):
    item = project.dataset_items.current().get(item_id="quiz-0")
    ticked = {"action": action, "_selected_action": item.pk, "post": "yes"}
    return editor.post(f"{ITEM_PAGES}/?dataset={item.dataset_id}{query}", ticked)


@pytest.mark.parametrize("action", ["archive", "delete_selected"])
def test_a_ticked_item_leaves_the_list_and_stays_in_earlier_versions(api, editor, project, action):
    dataset = make_dataset(api, 2)

    act(editor, project, action)

    assert [item["id"] for item in items_of(api, "quiz")] == ["quiz-1"]
    assert editor.get(f"{ITEM_PAGES}/", {"dataset": dataset, "version": 2}).context["cl"].result_count == 2


def test_an_archived_item_is_restored(api, editor, project):
    make_dataset(api, 1)
    act(editor, project, "archive")

    act(editor, project, "restore", "&state=archived")

    assert [item["id"] for item in items_of(api, "quiz")] == ["quiz-0"]


def test_the_ticked_items_are_exported(api, editor, project):
    make_dataset(api, 2)

    assert json.loads(act(editor, project, "export_jsonl").getvalue())["id"] == "quiz-0"


def test_an_item_is_deleted_from_its_page(api, editor, item_page):
    assertContains(editor.post(item_page.replace("change", "delete"), {"post": "yes"}, follow=True), "No items yet")


def test_items_are_searched_by_their_text(api, editor):
    found = editor.get(f"{ITEM_PAGES}/", {"dataset": make_dataset(api, 3), "q": "A1"}).context["cl"].result_list

    assert [item.item_id for item in found] == ["quiz-1"]


def test_observations_are_added_once_with_their_source(api, editor):
    api.ingest(first := span(input={"q": 1}, output="a"), span(name="other"))
    for name in ("collected", ""):
        answer = editor.post(
            f"{PAGES}/collect/?q=reply",
            {"name": name, "with_output": "on"}
            | ({} if name else {"dataset": items_of(api, "collected")[0]["datasetId"]}),
            follow=True,
        )

    assertContains(answer, "Added 0 items")
    [item] = items_of(api, "collected")
    assert (item["input"], item["expectedOutput"], item["sourceObservationId"]) == ({"q": 1}, "a", first["spanId"])


def test_an_edited_number_stays_a_number(api, editor, item_page):
    editor.post(item_page, opened(editor, item_page) | {"input": "8", "expected_output": "8"})

    assert contents(api) == [(8, "8")]


@pytest.mark.parametrize(("text", "reason"), [('{"q": 1,}', "not valid JSON"), (" ", "needs an input")])
def test_a_typo_or_an_empty_input_is_refused(api, editor, project, item_page, text, reason):
    assertContains(editor.post(item_page, opened(editor, item_page) | {"input": text}), reason)
    assertContains(editor.post(f"{ITEM_PAGES}/add/", {"dataset": project.datasets.get().pk, "input": text}), reason)
    assert contents(api) == [(7, "7")]


def test_an_earlier_version_has_its_own_list_pages_and_export(api, editor, project):
    dataset = make_dataset(api, 2, name="質問 集")
    api.call("POST", ITEMS, {"datasetName": "質問 集", "id": "質問 集-0", "expectedOutput": "today"})
    api.call("DELETE", f"{ITEMS}/質問 集-1")

    listed = editor.get(f"{ITEM_PAGES}/", {"dataset": dataset, "version": 2})
    first, second = map(
        editor.get, dict.fromkeys(re.findall(rf'href="({ITEM_PAGES}/\d+/[^"]*)"', unescape(listed.text)))
    )
    export = editor.get(f"{PAGES}/{dataset}/export.jsonl?version=2")

    assertContains(listed, "Items (2)")
    assertContains(listed, "export.jsonl?version=2")
    assert (first.context["form"]["expected_output"].value(), first.context["is_read_only"]) == ("a0", True)
    assertContains(second, "deleted in version 4")
    assert [json.loads(line)["expected_output"] for line in export.getvalue().splitlines()] == ["a0", "a1"]
    assert unquote(export["Content-Disposition"]) == "attachment; filename*=utf-8''質問 集-v2.jsonl"


def test_saving_brings_a_deleted_item_back_only_when_asked(api, editor, project, item_page):
    tab = opened(editor, item_page) | {"expected_output": "edited"}
    api.call("DELETE", f"{ITEMS}/{project.dataset_items.get().item_id}")

    assertContains(editor.post(item_page, tab), "This item has been deleted")
    assert contents(api) == []
    editor.post(item_page, tab | {"bring_back": "on"})
    assert contents(api) == [(7, "edited")]


def test_an_item_that_took_an_id_comes_back_as_itself(api, editor, project):
    for content in ("input\nq", "id,input\n1,q"):
        upload(api, "a.csv", content, "quiz")
    item = project.dataset_items.current().get()
    api.call("DELETE", f"{ITEMS}/{item.item_id}")
    page = f"{ITEM_PAGES}/{item.pk}/change/"

    editor.post(page, opened(editor, page) | {"bring_back": "on"})

    assert [one["id"] for one in items_of(api, "quiz")] == [item.item_id]


def edit_all(editor, project, **fields):
    ticked = {"action": "edit", "select_across": 1, "_selected_action": 1, "within": "expected_output"}
    return editor.post(f"{ITEM_PAGES}/?dataset={project.datasets.get().pk}", ticked | fields, follow=True)


def test_items_are_edited_in_bulk_as_one_version(api, editor, project):
    make_dataset(api, 2)

    assertContains(edit_all(editor, project, find="a1", replacement="答", key="parity", value="odd"), "Changed 2 items")
    assert [(item["expectedOutput"], item["metadata"]) for item in items_of(api, "quiz")] == [
        ("a0", {"parity": "odd"}),
        ("答", {"parity": "odd"}),
    ]
    assert project.datasets.get().changes.last().summary == "Edited 2 items"
    assertContains(edit_all(editor, project, key="parity", value="odd"), "Changed 0 items")
    assert project.datasets.get().version == 3


def test_a_bulk_edit_that_one_item_refuses_changes_none(api, editor, project):
    make_dataset(api, 2)
    api.call("POST", ITEMS, {"datasetName": "quiz", "id": "quiz-1", "metadata": "text"})

    assertContains(edit_all(editor, project, expected_output="x", key="a", value="b"), "quiz-1 is no object")
    assert [expected for _, expected in contents(api)] == ["a0", "a1"]


def test_an_observation_is_shown_and_added_with_its_right_answer(api, editor):
    api.ingest(span(input="Capital of Australia?", output="Sydney"))
    page = f"{PAGES}/collect/?q=reply"

    assertContains(editor.get(page), "Sydney")
    for answer in ("Canbera", "Canberra"):
        editor.post(page, {"name": "quiz", "expected_output": answer})
        assert contents(api) == [("Capital of Australia?", answer)]


def test_a_bulk_edit_empties_no_input(api, editor, project):
    make_dataset(api, 0)
    api.call("POST", ITEMS, {"datasetName": "quiz", "input": "a "})

    assertContains(edit_all(editor, project, find="a", within="input"), "needs an input")
    assert contents(api) == [("a ", None)]


@pytest.mark.parametrize("action", ["delete_selected", "edit"])
@pytest.mark.parametrize(("written", "acts"), [("late", True), ("quiz-0", False)])
def test_a_confirmed_action_acts_on_the_items_shown_or_asks_again(api, editor, project, action, written, acts):
    page = f"{ITEM_PAGES}/?dataset={make_dataset(api, 2)}"
    asked = editor.post(page, {"action": action, "select_across": 1, "_selected_action": 1})
    write_items(project.datasets.get(), [Entry(written, "q", "theirs")], "")

    def confirm(question):
        sent = dict(question.context["repeat"]) | {"expected_output": "mine", "within": "input"}
        return editor.post(page, sent), [expected for _, expected in contents(api) if expected != "mine"]

    answer, untouched = confirm(asked)

    assert untouched == (["theirs"] if acts else ["theirs", "a1"])
    if not acts:
        assertContains(answer, "have changed since you were asked")
        assert confirm(answer)[1] == []


@pytest.mark.parametrize("is_deletion", [True, False])
def test_an_observation_that_arrives_after_the_question_is_left_alone(api, editor, project, is_deletion):
    api.ingest(span(input="a"), span(input="b"))
    if is_deletion:
        page = "/project/shop/traces/observation/"
        asked = editor.post(page, {"action": "delete_traces", "select_across": 1, "_selected_action": 1})
    else:
        asked = editor.get(page := f"{PAGES}/collect/?q=reply")
    api.ingest(span(input="late"))

    editor.post(page, dict(asked.context["repeat"]) | {"confirmed": "", "name": "quiz"})

    assert (project.observations.count(), project.dataset_items.count()) == ((1, 0) if is_deletion else (3, 2))


def test_an_items_address_shows_it_as_it_is_now(editor, item_page):
    editor.post(item_page, opened(editor, item_page) | {"expected_output": "new"})

    assert (opened(editor, item_page)["expected_output"], editor.get(item_page).context["is_read_only"]) == (
        "new",
        False,
    )
    assert opened(editor, f"{item_page}?version=1")["expected_output"] == "7"


def test_a_version_that_does_not_exist_is_not_found(editor, project, item_page):
    dataset = project.datasets.get().pk
    for page in (f"{ITEM_PAGES}/?dataset={dataset}&", f"{PAGES}/{dataset}/export.csv?", f"{item_page}?"):
        assert [editor.get(f"{page}version={one}").status_code for one in (1, 99, "x")] == [200, 404, 404]


def test_a_list_says_when_all_its_items_are_archived(api, editor, project):
    make_dataset(api, 1)

    assertContains(editor.get(act(editor, project, "archive").url), "All items are archived")
