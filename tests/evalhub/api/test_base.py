import pytest
from rest_framework import serializers

from evalhub.api.serializers import LongListSerializer, ModelSerializer
from evalhub.db.keyset import Keyset
from evalhub.prompts.api import PromptSerializer
from evalhub.prompts.models import Prompt

PROMPTS = "/api/public/v2/prompts"


@pytest.fixture
def prompts(project):
    """Three of them share a version, so that a page ends amid a tie."""
    return [project.prompts.create(name=str(n), version=v, content="Hi") for n, v in enumerate([2, 1, 2, 3, 2])]


class Row(ModelSerializer):
    shout = serializers.SerializerMethodField()

    class Meta:
        model = Prompt
        fields = ("id", "projectId", "authorId", "isChat", "commitMessage", "createdAt", "shout")
        sources = {"commitMessage": "note"}
        null_if_blank = ("commitMessage",)
        groups = {"time": ("createdAt",), "loud": ("shout",)}

    def get_shout(self, prompt):
        return prompt.content.upper()


class LongListRow(LongListSerializer, Row):
    pass


@pytest.mark.parametrize("kind", [Row, LongListRow])
def test_an_answer_has_ids_as_text_null_for_blank_and_the_chosen_groups(kind, project, prompts):
    [row] = kind(prompts[:1], many=True, groups={"loud"}, context={"project": project}).data

    assert row == {
        "id": str(prompts[0].pk),
        "projectId": "shop",
        "authorId": None,
        "isChat": False,
        "commitMessage": None,
        "shout": "HI",
    }


@pytest.mark.parametrize(
    ("order", "names"), [("version", "10243"), ("-version", "34201"), ("pk", "01234"), ("-pk", "43210")]
)
def test_keyset_pages_hold_each_row_once_and_in_order(prompts, order, names):
    pages = Keyset(order).pages(Prompt.objects.values("pk", "version", "name"), 2)

    assert "".join(row["name"] for page in pages for row in page) == names


def test_a_keyset_page_may_be_deleted_before_the_next_is_taken(prompts):
    for page in Keyset("-version").pages(Prompt.objects.all(), 2):
        for prompt in page:
            prompt.delete()

    assert not Prompt.objects.exists()


def test_an_action_is_found_behind_a_name_with_slashes(api):
    api.call("POST", PROMPTS, {"name": "team/greet", "prompt": "Hi"})

    assert api.call("PATCH", f"{PROMPTS}/team%2Fgreet/versions/1", {"newLabels": ["a"]})["labels"] == ["a", "latest"]


def test_options_is_answered(api):
    assert api.options("/api/public/models/none").status_code == 200


def test_the_test_client_refuses_an_answer_that_the_schema_does_not_describe(api, monkeypatch):
    monkeypatch.setattr(PromptSerializer, "to_representation", lambda self, prompt: {"id": 1})

    with pytest.raises(AssertionError, match="schema does not describe"):
        api.call("POST", PROMPTS, {"name": "greet", "prompt": "Hi"})


def test_a_list_that_is_in_no_table_is_whole_or_in_pages(api):
    whole = api.call("GET", "/api/v1/templates")

    assert "cursor" not in whole["meta"]
    assert api.rows("/api/v1/templates", limit=len(whole["data"]) - 1) == whole["data"]
