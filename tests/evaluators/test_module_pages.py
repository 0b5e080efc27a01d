"""A module's editor and its history, and what an evaluator's pages say of modules."""

import json
import re
from html import unescape

import pytest
from pytest_django.asserts import assertContains, assertNotContains

from evaluators.files.formats import FolderError
from evaluators.files.modules import read_modules
from evaluators.gallery import templates
from evaluators.models import Evaluator, Module
from evaluators.parameter_fields import help_for
from tests.evaluators.test_modules import CASE, SHORT, helper, put
from tests.support.api import IS_OK
from tests.support.spans import span
from tests.support.tabs import open_tab

EVALUATOR_PAGES = "/project/shop/evaluators/evaluator"


@pytest.fixture
def short(api):
    put(api, "text", helper(5))
    return api.evaluator(SHORT, name="Short", testCases=[CASE])


def address():
    return f"/project/shop/evaluators/module/{Module.objects.get().pk}/change/"


def test_a_conflict_is_shown_as_a_difference(api, editor, short):
    save = open_tab(editor, address())
    put(api, "text", helper(6))

    page = save(source=helper(7))

    assertContains(page, "From theirs to yours")
    assertNotContains(page, "&lt;span")
    assert Module.objects.get().source == helper(6)


def test_an_earlier_text_is_restored_from_the_history_after_its_impact_is_shown(api, editor, short):
    api.evaluator(
        SHORT, name="Behind", testCases=[CASE | {"observation": {"output": "sixty six"}, "expect": {"short": False}}]
    )
    put(api, "text", helper(20), force=True)

    history = editor.get(address().replace("/change/", "/history/"))
    form = {
        name: unescape(value)
        for name, value in re.findall(r'name="(name|language|source)" value="([^"]*)"', history.text)
    }
    question = editor.post(address(), form)

    assertContains(question, "Save and make 1 new version<")
    editor.post(address(), form | {"decision": "move", "reviewed": question.context["form"].digest})
    assert Module.objects.get().source == helper(5)
    assert [one.current.modules for one in Evaluator.objects.all()] == [{"text": helper(5)}] * 2
    assert [one.source for one in Module.objects.get().earlier_texts.order_by("pk")] == [helper(5), helper(20)]


def test_a_version_that_differs_only_in_a_module_points_to_that_modules_history(api, editor, short):
    put(api, "text", helper(6))

    page = editor.get(f"{EVALUATOR_PAGES}/{short}/versions/")

    assertContains(page, address().replace("/change/", "/history/"))
    assertNotContains(page, "Restore version 1")
    assertContains(editor.post(f"{EVALUATOR_PAGES}/{short}/versions/1/restore/", follow=True), "Nothing was restored")


def test_the_impact_of_a_module_lists_only_the_errors_that_are_new(api, editor, short):
    rule = api.rule(short)
    api.ingest(span(output=None), span(output="boom"))
    impact = (
        f"/project/shop/evaluators/module/impact/?module={Module.objects.get().pk}&evaluator={short}&place=rule-{rule}"
    )

    page = editor.post(impact, {"source": helper('5 // (text != "boom")')})

    assertContains(page, "1 × ZeroDivisionError")
    assertNotContains(page, "NoneType")


@pytest.mark.parametrize("line_break", ["\r\n", "\r"])
def test_saving_unchanged_source_with_other_line_breaks_makes_no_version(api, editor, line_break):
    evaluator = api.evaluator(IS_OK.replace("\n", line_break))
    save = open_tab(editor, f"{EVALUATOR_PAGES}/{evaluator}/change/")

    assert save(source=IS_OK.replace("\n", "\r\n"), parameters=json.dumps({})).status_code == 302
    assert Evaluator.objects.get().current.number == 1


def test_a_test_run_that_lacks_a_module_lists_those_of_the_project(api, short):
    run = api.try_out(SHORT.replace("lib.text", "lib.txet"))

    assert run["error"]["message"] == "There is no shared Python module “txet”. Available: text."


@pytest.mark.without_database
def test_a_module_in_a_subfolder_is_refused(tmp_path):
    (tmp_path / "lib/sub").mkdir(parents=True)
    (tmp_path / "lib/sub/a.py").write_text("A = 1\n")

    with pytest.raises(FolderError, match=r"lib/sub/a\.py: A module cannot be in a subfolder"):
        read_modules(tmp_path)


@pytest.mark.without_database
def test_every_parameter_of_a_template_is_explained():
    drafts = [template.about for template in templates().values()]

    assert [name for one in drafts for name in one.program.parameters if not help_for(name, one.description)] == []
