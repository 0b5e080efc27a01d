import re

import pytest
from django.db import connection
from pytest_django.asserts import assertContains, assertNotContains

from evalhub.projects.models import Role
from scoring.batches import services as batch_services
from tests.support.api import RULES
from tests.support.spans import span

LIST = "/project/shop/rules/rule/"


def opened(editor, rule, **fields):
    """What the rule's page would send, with these fields changed."""
    form = editor.get(f"{LIST}{rule}/change/").context["form"]
    shown = {"name": form["name"].value(), "enabled": "on", "sampling": form["sampling"].value(), "filter": "[]"}
    seen = re.search('value="(.*)"', form.seen_input())[1].replace("&quot;", '"')
    return shown | {"evaluators": list(form["evaluators"].value()), "_seen": seen} | fields


def act(editor, action, *rules, **more):
    return editor.post(LIST, {"action": action, "_selected_action": rules, **more}, follow=True)


def test_a_save_keeps_the_fields_that_someone_else_changed_meanwhile(api, editor):
    first, second = api.evaluator(name="a"), api.evaluator(name="b")
    rule = api.rule(first)
    mine = opened(editor, rule, name="mine")
    gated = [{"evaluatorId": first}, {"evaluatorId": second, "gate": {"evaluatorId": first}}]
    theirs = api.call("PATCH", f"{RULES}/{rule}", {"sampling": 0.1, "evaluatorAssignments": gated})

    editor.post(f"{LIST}{rule}/change/", mine)

    stored = api.call("GET", f"{RULES}/{rule}")
    assert (stored["name"], stored["sampling"]) == ("mine", 0.1)
    assert stored["evaluatorAssignments"] == theirs["evaluatorAssignments"]


def test_evaluators_that_both_changed_are_shown_by_name_and_nothing_is_saved(api, editor):
    first, yours, theirs = (api.evaluator(name=name) for name in ("first", "yours", "theirs"))
    rule = api.rule(first)
    mine = opened(editor, rule, name="mine", evaluators=[yours])
    api.call("PATCH", f"{RULES}/{rule}", {"evaluatorAssignments": [{"evaluatorId": theirs}]})

    page = editor.post(f"{LIST}{rule}/change/", mine)

    assertContains(page, "<code>theirs</code><strong>Yours</strong><code>yours</code>")
    assert page.context["form"]["name"].value() == "mine"
    assert api.call("GET", f"{RULES}/{rule}")["name"] != "mine"


def test_the_history_names_only_the_fields_that_changed(api, editor):
    rule = api.rule(api.evaluator(), sampling=0.5)

    editor.post(f"{LIST}{rule}/change/", opened(editor, rule, name="mine"))

    assertContains(editor.get(f"{LIST}{rule}/history/"), "Changed Name.")


def test_an_enabled_rule_without_evaluators_is_refused(editor, project):
    page = editor.post(f"{LIST}add/", {"name": "r", "enabled": "on", "target": "observation", "sampling": 100})

    assertContains(page, "An enabled rule needs at least one evaluator.")
    assert not project.rules.exists()


@pytest.mark.parametrize("page", [f"{LIST}add/", "/project/shop/scoring/batch/add/"])
def test_a_batch_is_counted_outside_the_transaction_that_stores_it(api, editor, monkeypatch, page):
    depths = []
    monkeypatch.setattr(batch_services, "count_targets", lambda _: depths.append(len(connection.atomic_blocks)) or 0)

    editor.post(
        page, {"name": "r", "target": "observation", "sampling": 100, "period": "all", "evaluators": api.evaluator()}
    )

    assert depths == [len(connection.atomic_blocks)]


@pytest.mark.parametrize("page", [f"{LIST}add/", "/project/shop/scoring/batch/add/"])
@pytest.mark.parametrize("query", [{"filter": '[{"column": "nope"}]'}, {"period": "soon"}])
def test_a_link_with_a_wrong_selection_opens_no_form(editor, page, query):
    answer = editor.get(page, query, follow=True)

    assert answer.redirect_chain == [(page.removesuffix("add/"), 302)]
    assert [message.level_tag for message in answer.context["messages"]] == ["error"]


def test_clone_makes_a_disabled_copy_and_opens_it(api, editor, project):
    rule = api.rule(api.evaluator(), name="r", sampling=0.25)

    page = act(editor, "clone", rule)

    copy = project.rules.latest("pk")
    assert (copy.name, copy.enabled, copy.sampling, len(copy.assignments)) == ("Copy of r", False, 0.25, 1)
    assert page.context["original"] == copy


def test_disable_changes_the_ticked_rules_alone(api, editor, project):
    evaluator = api.evaluator()
    ticked, _ = api.rule(evaluator), api.rule(evaluator)

    act(editor, "disable", ticked)

    assert [rule.enabled for rule in project.rules.order_by("pk")] == [False, True]


def test_deleting_ticked_rules_asks_first(api, editor, project):
    rule = api.rule(api.evaluator())

    assertContains(act(editor, "delete_selected", rule), "their scores are kept")
    assert project.rules.exists()
    act(editor, "delete_selected", rule, post="yes")
    assert not project.rules.exists()


def test_a_backfill_starts_from_the_rule_and_is_listed_on_it(api, editor, project):
    evaluator = api.evaluator()
    rule = api.rule(evaluator, name="r", sampling=0.25)

    page = act(editor, "backfill", rule)
    editor.post(page.redirect_chain[-1][0], {"target": "observation", "sampling": 25, "evaluators": evaluator})

    assert page.context["form"]["sampling"].value() == "25"
    assert [batch.name for batch in project.rules.get().batches.all()] == ["Backfill of r"]


def test_a_viewer_is_offered_only_what_a_viewer_may_open(api, member, work):
    api.ingest(span())
    broken = api.evaluator("def evaluate(ctx): 1 / 0", active=False)
    rule, batch = api.rule(broken), api.batch(broken)
    work()
    viewer, links = member(Role.VIEWER), set()
    pages = ["rules/rule/", f"rules/rule/{rule}/change/", f"rules/rule/preview/?rule={rule}", "scoring/batch/"]
    pages += [f"scoring/batch/{batch}/change/", f"scoring/batch/{batch}/results/", "scoring/execution/"]
    pages += [f"scoring/execution/{api.executions()[0]['id']}/change/", "scoring/score/", "scoring/testrun/"]

    for path in pages:
        page = viewer.get(f"/project/shop/{path}")
        assertNotContains(page, "formaction=")
        links |= set(re.findall(r'(?:href|action)="(/project/shop/[^"?#]*)', page.text))

    assert [link for link in links if "logout" not in link and viewer.get(link).status_code >= 400] == []
