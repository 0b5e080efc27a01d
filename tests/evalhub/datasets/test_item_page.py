import pytest
from pytest_django.asserts import assertContains


@pytest.fixture
def add(editor, project):
    item = {"dataset": project.datasets.create(name="quiz").pk, "input": "Why is the sky blue?"}
    return lambda **more: editor.post("/project/shop/datasets/item/add/", item | more, follow=True)


def test_metadata_that_only_starts_like_json_is_refused(add):
    assertContains(add(metadata="{bad"), "is not valid JSON")


def test_the_message_names_an_item_by_its_input(add):
    [message] = add().context["messages"]

    assert "Why is the sky blue?" in str(message)


@pytest.mark.parametrize(
    ("query", "count"),
    [
        ("заказ", 1),
        ("ÉCOLE 注文", 1),
        ('"мой заказ"', 1),
        ('"заказ мой"', 0),
        ("c:\\temp", 1),
        ("100%", 0),
        ("Я[^*]?-", 1),
        ("я*?", 0),
    ],
)
def test_items_are_found_in_any_letter_case_of_any_script(add, editor, project, query, count):
    add()
    add(input="Где мой ЗАКАЗ? école, 注文, C:\\Temp, 1000 я[^*]?-")

    page = editor.get("/project/shop/datasets/item/", {"dataset": project.datasets.get().pk, "q": query})

    assert len(page.context["cl"].result_list) == count
