import pytest

from evalhub.projects.services import create_project
from evaluators import services
from evaluators.drafts import Draft
from evaluators.models import Evaluator, Module
from evaluators.modules.library import pinned
from evaluators.modules.services import ModuleConflictError, plan_save, save_module
from tests.support.api import EVALUATORS
from tests.support.spans import span

MODULES = "/api/v1/modules"
SHORT = """from lib.text import is_short
def evaluate(ctx):
    return {"scores": [{"name": "short", "value": is_short(ctx.observation.output)}]}
"""
CASE = {"title": "Four letters", "observation": {"output": "four"}, "expect": {"short": True}}


def helper(limit):
    return f"def is_short(text):\n    return len(text) <= {limit}\n"


def body(source, **more):
    return {"language": "PYTHON", "sourceCode": source} | more


def put(api, name, source, **more):
    return api.call("PUT", f"{MODULES}/{name}", body(source, **more))


def pins(api, evaluator):
    return [version["modules"] for version in api.rows(f"{EVALUATORS}/{evaluator}/versions")]


@pytest.fixture
def short(api):
    put(api, "text", helper(5))
    return api.evaluator(SHORT, name="Short", testCases=[CASE])


def test_a_change_deep_down_gives_dependents_a_version_and_old_ones_run_their_own_text(api, work):
    put(api, "limits", "LIMIT = 5\n")
    put(api, "text", text := "from lib.limits import LIMIT\n" + helper("LIMIT"))
    evaluator, other = api.evaluator(SHORT, testCases=[CASE]), api.evaluator()
    api.ingest(span(output="six ch"))
    api.batch(evaluator)

    saved = put(api, "limits", "LIMIT = 9\n")
    work()

    assert saved["dependents"]["modules"] == ["text"]
    assert [(one["id"], one["version"]) for one in saved["dependents"]["evaluators"]] == [(evaluator, 2)]
    assert pins(api, evaluator) == [{"limits": "LIMIT = 9\n", "text": text}, {"limits": "LIMIT = 5\n", "text": text}]
    assert pins(api, other) == [{}]
    assert [score["value"] for score in api.scores()] == [False]
    assert put(api, "limits", "LIMIT = 9\n") == saved


def test_a_change_that_breaks_a_case_is_refused_unless_that_is_allowed(api, short):
    assert "“Short”. Test case “Four letters” fails" in api.refusal("PUT", f"{MODULES}/text", body(helper(2)), 409)
    assert "(line 2)" in api.refusal("PUT", f"{MODULES}/text", body("\ndef ("))
    assert "INVALID_SOURCE" in api.refusal("PUT", f"{MODULES}/text", body("", allowFailingCases=True), 409)
    assert api.call("GET", f"{MODULES}/text")["sourceCode"] == helper(5)

    put(api, "text", helper(2), allowFailingCases=True)

    assert pins(api, short) == [{"text": helper(2)}, {"text": helper(5)}]


def test_force_leaves_a_broken_dependent_on_its_text_until_its_code_is_saved(api, short):
    renamed, path = helper(5).replace("is_short", "is_brief"), f"{EVALUATORS}/{short}"

    saved = put(api, "text", renamed, force=True)
    api.call("PATCH", path, {"name": "Brief", "active": False})

    assert [(one["kind"], one["name"]) for one in saved["leftBehind"]] == [("evaluator", "Short")]
    assert [one["upToDate"] for one in saved["dependents"]["evaluators"]] == [False]
    assert pins(api, short) == [{"text": helper(5)}]
    api.call("PATCH", path, {"sourceCode": SHORT.replace("is_short", "is_brief")})
    assert pins(api, short)[0] == {"text": renamed}


def test_a_module_in_use_cannot_be_deleted(api, short, editor):
    put(api, "more", "import lib.text\n")
    page = f"/project/shop/evaluators/module/{Module.objects.get(name='text').pk}"

    message = api.refusal("DELETE", f"{MODULES}/text", status=409)
    editor.post(f"{page}/delete/", {"post": "yes"})
    renaming = editor.post(f"{page}/change/", {"name": "other", "source": helper(5)})

    assert message.endswith("used by the evaluator “Short”, the module lib/more.py.")
    assert "cannot be renamed" in renaming.text
    for path in (f"{EVALUATORS}/{short}", f"{MODULES}/more", f"{MODULES}/text"):
        api.call("DELETE", path)
    assert api.rows(MODULES) == []


@pytest.mark.parametrize("name", ["a-b", "1st", "text.py", "class", "NUL", "com1", "__init__", "größe", "a" * 65])
def test_a_name_is_an_identifier_and_a_file_name_everywhere(api, name):
    api.refusal("PUT", f"{MODULES}/{name}", body(""))

    assert api.rows(MODULES) == []


def test_a_name_belongs_to_a_project_and_a_language(api, api_of, short):
    put(api, "text", "export const limit = 5;", language="TYPESCRIPT")
    stranger = api_of(create_project("Other", None))

    assert "letter case" in api.refusal("PUT", f"{MODULES}/Text", body(""), 409)
    assert "Say which one" in api.refusal("GET", f"{MODULES}/text")
    assert api.call("GET", f"{MODULES}/text", language="TYPESCRIPT")["dependents"]["evaluators"] == []
    typo = {"sourceCode": SHORT.replace("lib.text", "lib.txet")}
    assert "Available: text." in api.refusal("PATCH", f"{EVALUATORS}/{short}", typo)
    assert stranger.rows(MODULES) == []
    assert stranger.try_out(SHORT)["error"]["code"] == "INVALID_SOURCE"


def test_a_dry_run_has_the_real_refusals_with_modules_standing_in_and_stores_nothing(api, short):
    path, before = f"{EVALUATORS}/{short}", (api.rows(EVALUATORS), api.rows(MODULES))
    new = {"type": "code", "name": "New", "sourceCodeLanguage": "PYTHON", "sourceCode": SHORT.replace("text", "new")}
    dry = {"dryRun": True, "modules": [body(helper(9), name="new"), body(helper(2), name="text")]}

    assert api.post(EVALUATORS, json=new | dry).status_code == 200
    assert "INVALID_SOURCE" in api.refusal("POST", EVALUATORS, new | {"dryRun": True})
    assert "Only a dry run" in api.refusal("POST", EVALUATORS, new | dry | {"dryRun": False})
    assert "Four letters" in api.refusal("PATCH", path, {"sourceCode": SHORT} | dry, 409)
    assert api.call("PATCH", path, {"sourceCode": new["sourceCode"], "active": False} | dry)["version"] == 2
    assert put(api, "text", "from lib.new import is_short\n", **dry)["dependents"]["evaluators"][0]["version"] == 2
    assert (api.rows(EVALUATORS), api.rows(MODULES)) == before


@pytest.mark.parametrize("meanwhile", ["edited", "created"])
def test_a_dependent_that_is_saved_during_the_checks_is_not_overwritten_or_missed(api, project, short, meanwhile):
    plan = plan_save(Module(project=project, name="text", language="PYTHON", source=helper(6)))
    if meanwhile == "edited":
        api.call("PATCH", f"{EVALUATORS}/{short}", {"sourceCode": f"{SHORT}# Edited\n"})
    else:
        api.evaluator(SHORT)

    with pytest.raises(ModuleConflictError, match="at the same moment"):
        save_module(plan)
    assert Module.objects.get().source == helper(5)


def test_an_evaluator_is_not_saved_with_a_text_that_changed_during_its_checks(api, project, short):
    program = pinned(Evaluator.objects.get().current.program)
    put(api, "text", helper(6))

    with pytest.raises(services.ModuleChangedError):
        services.create_evaluator(project.pk, Draft("Late", program))
    assert len(api.rows(EVALUATORS)) == 1


def test_restoring_pins_the_present_text_and_the_versions_page_shows_what_changed(api, short, editor):
    page = f"/project/shop/evaluators/evaluator/{short}/versions/"
    api.call("PATCH", f"{EVALUATORS}/{short}", {"parameters": {"limit": 77}})
    put(api, "text", helper(6))

    editor.post(f"{page}1/restore/")

    assert pins(api, short) == [{"text": helper(limit)} for limit in (6, 6, 5, 5)]
    shown = editor.get(page).text
    assert "+    return len(text) &lt;= 6" in shown
    assert "+  &quot;limit&quot;: 77" in shown
