from pytest_django.asserts import assertContains

from tests.support.experiments import ITEMS, items_of, make_dataset
from tests.support.spans import span

PAGES = "/project/shop/datasets/dataset"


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


def test_an_edit_in_the_browser_keeps_the_types_of_what_it_leaves_and_loses_no_other_edit(api, project, editor):
    dataset = make_dataset(api, 0)
    api.call("POST", ITEMS, {"datasetName": "quiz", "input": 7, "expectedOutput": "7"})
    row = project.dataset_items.get().pk
    page, typed = f"{PAGES}/{dataset}/items/{row}/", {"input": "7", "expected_output": '{"a": 1}', "edited": row}

    editor.post(page, typed)
    assertContains(editor.post(page, typed | {"expected_output": "late"}), "Someone changed this item")
    assert [(item["input"], item["expectedOutput"]) for item in items_of(api, "quiz")] == [(7, {"a": 1})]
    editor.post(f"{PAGES}/{dataset}/items/", {"rows": project.dataset_items.current().get().pk})
    assert items_of(api, "quiz") == []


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
