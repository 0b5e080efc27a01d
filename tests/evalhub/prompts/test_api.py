import json
from datetime import timedelta

import pytest
from django.utils import timezone
from langfuse import Langfuse
from pytest_django.asserts import assertContains

from tests.support.experiments import make_dataset

PROMPTS = "/api/public/v2/prompts"


def tag(name, which="label=production"):
    return f"@@@langfusePrompt:name={name}|{which}@@@"


@pytest.fixture
def write(api):
    return lambda name, prompt="Hi", **fields: api.call(
        "POST", PROMPTS, {"name": name, "prompt": prompt, "labels": ["production"]} | fields
    )


def text_of(api, name, **query):
    return api.call("GET", f"{PROMPTS}/{name}", **query)["prompt"]


def listed(api, *conditions, **query):
    keys = ("type", "column", "operator", "value", "key")
    query |= {"filter": json.dumps([dict(zip(keys, one, strict=False)) for one in conditions])}
    return {row["name"]: row["versions"] for row in api.call("GET", PROMPTS, **query)["data"]}


def test_all_versions_share_their_tags_and_an_empty_list_clears_them(api, write):
    write("a", tags=["x"])
    assert write("a", tags=None)["tags"] == ["x"]

    write("a", tags=[])

    assert [api.call("GET", f"{PROMPTS}/a", version=n)["tags"] for n in (1, 2, 3)] == [[], [], []]


def test_the_list_has_only_the_matching_versions(api, write, later):
    write("Ärzte/a", config={"n": 5, "on": True})
    write("Ärzte/a", labels=["staging"])
    write("b", [{"role": "user", "content": "Hi"}], tags=["t"])
    later(100)
    between = (timezone.now() - timedelta(seconds=50)).isoformat()
    api.call("PATCH", f"{PROMPTS}/Ärzte/a/versions/2", {"newLabels": ["new"]})

    assert listed(api) == {"b": [1], "Ärzte/a": [1, 2]}
    assert listed(api, label="staging") == listed(api, fromUpdatedAt=between) == {"Ärzte/a": [2]}
    assert listed(api, toUpdatedAt=between) == {"b": [1], "Ärzte/a": [1]}
    assert listed(api, ("string", "name", "starts with", "äRZTE/"), name="b") == {"Ärzte/a": [1, 2]}
    assert listed(api, ("string", "name", "starts with", "äRZTE/"), tag="t") == {}
    assert listed(api, ("stringOptions", "type", "any of", ["chat"])) == {"b": [1]}
    assert listed(api, ("arrayOptions", "labels", "any of", ["new"]), label="none") == {"Ärzte/a": [2]}
    assert listed(api, ("stringObject", "config", "=", "5", "n"), ("stringObject", "config", "=", "true", "on")) == {
        "Ärzte/a": [1]
    }
    [head] = api.rows("/api/public/v3/prompts", label="staging")
    assert (head["name"], head["latestVersion"], head["productionVersion"]) == ("Ärzte/a", 2, 1)


def test_deleting_takes_one_version_or_all_and_moves_latest_back(api, write):
    for labels in (["production"], ["staging"], []):
        write("a", labels=labels)
    write("b")

    assert "not for both" in api.refusal("DELETE", f"{PROMPTS}/a", version=1, label="staging")
    assert "no such query parameter" in api.refusal("DELETE", f"{PROMPTS}/a", versoin=1)
    assert "blank" in api.refusal("DELETE", f"{PROMPTS}/a", label="")
    assert "version" in api.refusal("DELETE", f"{PROMPTS}/a", version="")
    api.call("DELETE", f"{PROMPTS}/a", version=3)
    api.call("DELETE", f"{PROMPTS}/a", label="staging")
    assert api.call("GET", f"{PROMPTS}/a", label="latest")["version"] == 1
    api.call("DELETE", f"{PROMPTS}/a")

    assert listed(api) == {"b": [1]}
    assert "no prompt 'a'" in api.refusal("DELETE", f"{PROMPTS}/a", status=404)


def test_included_prompts_are_filled_in_as_text_and_follow_their_labels(api, write, editor):
    first = write("口调/tone", 'Be "kind" \\1 $& {{mood}}')
    write("rules", f"{tag('口调/tone')} / {tag('口调/tone', 'version=1')}")
    chat = [{"role": "system", "content": f"<{tag('rules')}>"}, {"type": "placeholder", "name": "history"}]
    root = write("agent", chat)
    write("口调/tone", "Be brief")

    fetched = api.call("GET", f"{PROMPTS}/agent")

    assert fetched["prompt"] == [{"role": "system", "content": '<Be brief / Be "kind" \\1 $& {{mood}}>'}, chat[1]]
    assert [node["name"] for node in fetched["resolutionGraph"]["dependencies"][root["id"]]] == ["rules"]
    assert text_of(api, "agent", resolve="false") == chat
    assertContains(editor.get(f"/project/shop/llm/prompt/{root['id']}/change/"), "&lt;Be brief / Be &quot;kind")
    assertContains(editor.get(f"/project/shop/llm/prompt/{first['id']}/change/"), "agent v1")
    assertContains(editor.get("/project/shop/llm/prompt/"), "mood, history")


def test_a_prompt_that_could_not_be_resolved_is_not_saved(api, write):
    write("chat", [{"role": "user", "content": "Hi"}])
    write("big", "x" * 2**19)
    write("1")
    for level in range(2, 6):
        write(str(level), tag(level - 1))
    before = listed(api)

    for name, text, problem in [
        ("new", tag("none"), "is missing"),
        ("new", tag("chat"), "Only a text prompt"),
        ("new", tag(5), "more than 5 levels"),
        ("new", tag("big") * 3, "more than 1 MiB"),
        ("1", tag(2), "in a circle"),
        ("1", tag(1, "version=1"), "another version of itself"),
        ("1", tag("big"), "would break another prompt"),
    ]:
        assert problem in api.refusal("POST", PROMPTS, {"name": name, "prompt": text, "labels": ["production"]})

    assert (listed(api), text_of(api, "5")) == (before, "Hi")


def test_what_another_prompt_includes_keeps_its_label_and_stays(api, write, editor):
    part, whole = write("part"), write("whole", tag("part"))
    write("part", "Later", labels=[])

    assert "whole v1 includes" in api.refusal("DELETE", f"{PROMPTS}/part", version=1)
    assert "whole v1 includes" in api.refusal("PATCH", f"{PROMPTS}/part/versions/1", {"removeLabels": ["production"]})
    page = f"/project/shop/llm/prompt/{part['id']}"
    assertContains(editor.post(f"{page}/labels/", {"labels": ""}, follow=True), "would break another prompt")
    assertContains(editor.post(f"{page}/delete/", {"post": "yes"}, follow=True), "whole v1 includes")
    api.call("PATCH", f"{PROMPTS}/part/versions/2", {"newLabels": ["production"]})
    api.call("DELETE", f"{PROMPTS}/part", version=1)

    assert (text_of(api, "whole"), whole["prompt"]) == ("Later", tag("part"))


def test_a_broken_tag_from_an_earlier_release_is_reported_and_blocks_nothing(api, project, write):
    project.prompts.create(name="old", content=tag("part", "label=gone"), labels=["production"], has_includes=True)

    write("part")

    assert "resolve=false" in api.refusal("GET", f"{PROMPTS}/old", status=409)


def test_the_form_refuses_a_missing_prompt_and_keeps_what_was_typed(editor, project):
    form = {"name": "a", "type": "text", "role": "user", "content": f"Typed {tag('none')}"}

    page = editor.post("/project/shop/llm/prompt/add/", form)

    assertContains(page, "which is missing")
    assert ("Typed" in page.text, project.prompts.count()) == (True, 0)


def test_the_sdk_relabels_a_prompt_whose_name_needs_escaping(api):
    sdk = Langfuse(
        public_key="pk-prompts", secret_key="sk", base_url="http://localhost", httpx_client=api, tracing_enabled=False
    )
    name = "folder/special !@#$%^&*() +"
    sdk.create_prompt(name=name, prompt="Hi", labels=["production"])

    sdk.update_prompt(name=name, version=1, new_labels=["new"])

    assert sdk.get_prompt(name).labels == ["production", "new", "latest"]
    sdk.shutdown()


def test_an_experiment_runs_what_the_sdk_would_get(api, editor, provider, work, write):
    provider.connect(api)
    write("part", "item {{n}}")
    form = {"dataset": make_dataset(api, 1), "kind": "prompt", "prompt": write("ask", f"See {tag('part')}")["id"]}

    editor.post("/project/shop/experiments/experiment/add/", form | {"name": "run"})
    work()

    assert provider.prompts == ["See item 0"]


def test_a_malformed_tag_is_refused(api, write):
    write("тон")
    malformed = [tag("тон", which) for which in ("version=x", "version=²", "label=", "version=1|label=latest")]
    malformed += ["@@@langfusePrompt:name=тон@@@", "@@@langfusePrompt:label=latest|name=тон@@@", tag("тон")[:-3]]

    for text in malformed:
        for prompt in (f"{tag('тон')} {text}", [{"role": "user", "content": text}]):
            assert f"“{text}” cannot be read" in api.refusal("POST", PROMPTS, {"name": "p", "prompt": prompt})
