import json

import pytest
from pytest_django.asserts import assertContains

from evalhub.traces.sampling import sampling_point
from evaluators.models import Evaluator
from evaluators.services import block_evaluator
from rules.figures import live_counts
from rules.models import Rule
from rules.tasks import router
from tests.support.api import EVALUATORS, RULES
from tests.support.experiments import item_span
from tests.support.spans import span, where, with_output

REPLIES = [where("name", "any of", ["reply"])]
NAMES = "def evaluate(ctx):\n    return {'scores': [Score(name='saw', value=' '.join(o.name for o in ctx.trace))]}"


def reasons(api, sent):
    return [(finding["reason"], finding["message"]) for rule in api.why(sent) for finding in rule["evaluators"]]


def test_a_body_sent_twice_and_two_rules_give_one_score(api, work):
    evaluator = api.evaluator()
    api.rule(evaluator)
    api.rule(evaluator, filter=REPLIES)
    sent = span(output="ok")

    for _ in range(2):
        api.ingest(sent)
        work()

    assert api.verdicts() == [(sent["spanId"], True)]
    assert len(api.executions()) == 1


def test_changed_content_is_scored_again_and_the_earlier_execution_is_marked(api, project, work):
    api.rule(api.evaluator())
    sent = span(output="no")
    for version in (sent, with_output(sent, "ok")):
        api.ingest(version)
        work()

    assert api.verdicts() == [(sent["spanId"], True)]
    assert [row["sawOtherContent"] for row in api.executions()] == [False, True]
    assert project.scores.get(superseded=True).value is False


def test_a_score_of_content_that_no_longer_matches_is_no_longer_current(api, work):
    api.rule(api.evaluator(), filter=[where("output", "=", "ok")])
    sent = span(output="ok")
    for version in (sent, with_output(sent, "other")):
        api.ingest(version)
        work()

    assert api.scores() == []


def test_the_page_of_a_span_that_was_not_scored_names_the_condition(api, editor, work):
    api.rule(api.evaluator(), filter=[where("level", "any of", ["DEFAULT"]), *REPLIES])
    route = span("route")
    api.ingest(span(), span(), span(), route)
    work()

    assert len(api.executions()) == 3
    page = editor.get(f"/project/shop/traces/{route['traceId']}")
    assertContains(page, 'Not met: Name is any of "reply". Here it is "route".', html=True)
    [failed] = api.why(route)[0]["failedConditions"]
    assert (failed["column"], failed["actual"]) == ("name", "route")


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        (where("colour", "=", "red"), "there is no column “colour” here. The columns are name, type, environment"),
        (where("startTime", ">", "2026-01-01", type="datetime"), "there is no column “startTime” here"),
        (where("name", "like", "a"), "must be one of '=', 'contains'"),
        (where("latency", "=", "1"), "the type for latency must be number"),
        (where("type", "any of", ["generator"]), "It is one of SPAN, GENERATION"),
        (where("name", "any of", []), "a list of 1 to 200"),
        (where("metadata", "=", "a", type="stringObject"), "needs a key"),
    ],
)
def test_a_wrong_filter_is_refused_on_save_with_what_is_valid(api, entry, cause):
    assert cause in api.refusal(
        "POST", RULES, {"name": "r", "enabled": False, "evaluatorAssignments": [], "filter": [entry]}
    )


def test_sampling_is_the_same_for_every_rule_and_is_counted(api, work):
    rules = {rate: api.rule(api.evaluator(), sampling=rate) for rate in (0, 0.25, 1)}
    spans = [span(output="ok") for _ in range(60)]
    api.ingest(*spans)
    work()

    sampled = [one for one in spans if sampling_point(one["spanId"]) < 0.25]
    assert {row["observationId"] for row in api.executions(evaluatorId=Evaluator.objects.order_by("pk")[1].pk)} == {
        s["spanId"] for s in sampled
    }
    expected = {
        "matched": 60,
        "sampled_out": 60 - len(sampled),
        "completed": len(sampled),
        "skipped": 0,
        "error": 0,
        "pending": 0,
        "resolved": 0,
    }
    assert live_counts(Rule.objects.get(pk=rules[0.25])) == expected
    assert [reason for reason, _ in reasons(api, sampled[0])] == ["SAMPLED_OUT", "SCORED", "SCORED"]


def test_every_reason_for_no_score_is_told(api, work):
    early = span()
    api.ingest(early)
    inactive, blocked, late = api.evaluator(active=False), api.evaluator(), api.evaluator(active=False)
    block_evaluator(Evaluator.objects.get(pk=blocked), "No credit.")
    failing, skipping = (
        api.evaluator("def evaluate(ctx): 1 / 0"),
        api.evaluator("def evaluate(ctx): return {'skipped': 'Dull'}"),
    )
    api.rule(inactive, blocked, late, failing, skipping)
    api.rule(api.evaluator(), enabled=False)
    sent = span()
    api.ingest(sent)
    api.call("PATCH", f"{EVALUATORS}/{late}", {"active": True})
    assert reasons(api, sent)[3][1].startswith("Waiting for a worker since")
    work(router)
    assert reasons(api, sent)[3][1].startswith("Pending since")
    work()

    assert [(reason, message[:44]) for reason, message in reasons(api, sent)] == [
        ("EVALUATOR_INACTIVE", "The evaluator is inactive, so rules do not r"),
        ("EVALUATOR_BLOCKED", "The evaluator is blocked: No credit."),
        ("EVALUATOR_INACTIVE", "It arrived before the evaluator was activate"),
        ("FAILED", "Failed with USER_CODE_ERROR: ZeroDivisionErr"),
        ("SKIPPED", "Skipped: Dull"),
        ("RULE_DISABLED", "The rule is disabled."),
    ]
    assert reasons(api, early)[0][1].startswith("It arrived before the rule was created")
    assert len(api.executions()) == 2


def test_a_child_that_matches_only_through_its_late_root_is_scored_then(api, work):
    api.rule(api.evaluator(), filter=[*REPLIES, where("userId", "=", "u1")])
    root = span("root", user="u1")
    child = span(parent=root, output="ok")
    api.ingest(child)
    work()
    assert api.scores() == []

    api.ingest(root)
    work()

    assert api.verdicts() == [(child["spanId"], True)]


@pytest.mark.parametrize(("root_tags", "scored"), [(["internal"], False), (["web"], True), ([], True), (None, True)])
def test_a_negative_condition_waits_for_the_root_or_the_grace_period(api, work, later, root_tags, scored):
    careful, eager = api.evaluator(), api.evaluator()
    api.rule(careful, filter=[*REPLIES, where("tags", "none of", ["internal"])])
    api.rule(eager, filter=REPLIES)
    root = span("root", tags=root_tags)
    child = span(parent=root)
    api.ingest(child)
    work()
    assert [row["evaluatorId"] for row in api.executions()] == [eager]
    assert "for its root" in reasons(api, child)[0][1]

    if root_tags is not None:
        api.ingest(root)
    later(31 if root_tags is None else 3)
    work()

    assert (len(api.executions(evaluatorId=careful)), len(api.executions(evaluatorId=eager))) == (scored, 1)


def test_a_trace_is_scored_once_when_it_is_quiet_and_again_after_a_late_arrival(api, work, later):
    api.rule(api.evaluator(NAMES), target="trace", filter=[where("name", "any of", ["search"])])
    root = span("root", start=1)
    for one in (span("search", parent=root, start=2), span("book", parent=root, start=3), root):
        api.ingest(one)
        work()
        later(6)
        work()
    assert api.executions() == []
    assert "to go quiet" in reasons(api, root)[0][1]

    later(5)
    work()
    assert api.verdicts() == [(root["traceId"], "root search book")]
    assert len(api.executions()) == 1

    api.ingest(span("late", parent=root, start=4))
    work()
    later(11)
    work()
    assert api.verdicts() == [(root["traceId"], "root search book late")]


def test_a_session_rule_sees_all_its_traces(api, work, later):
    api.rule(api.evaluator(NAMES), target="session", quietSeconds=5)
    first, alone = span("one", session="s:1", start=1), span("alone")
    api.ingest(first, span("child", parent=first, start=2), span("two", session="s:1", start=3), alone)
    work()
    later(6)
    work()

    assert [(score["subject"], score["value"]) for score in api.scores()] == [
        ({"kind": "session", "id": "s:1"}, "one child two")
    ]
    assert reasons(api, alone)[0][0] == "NO_SESSION"


def test_a_rule_without_evaluators_cannot_be_enabled(api):
    path = f"{RULES}/{api.rule(api.evaluator())}"

    assert api.call("PATCH", path, {"evaluatorAssignments": []})["enabled"] is False
    assert "at least one evaluator" in api.refusal("PATCH", path, {"enabled": True})


NO_EXPERIMENTS = where("experimentId", "is null", "", type="null")


def test_a_new_rule_in_the_browser_leaves_experiments_out_unless_it_is_about_them(api, editor, work):
    def start(*entries):
        page = editor.get("/project/shop/rules/rule/add/", {"filter": json.dumps(entries)})
        return page.context["form"].initial["filter"]

    api.rule(api.evaluator(), filter=start())
    live, item = span(), item_span("", "trial", "i1", "ok")
    api.ingest(live, item)
    work()

    assert api.verdicts() == [(live["spanId"], False)]
    assert start(items := where("isExperimentItemRootSpan", "=", True)) == [items]


def test_a_filtered_list_becomes_a_rule_without_what_only_a_list_can_ask(editor):
    entries = [*REPLIES, where("scores", ">", 0, key="ok")]

    page = editor.get("/project/shop/rules/rule/add/", {"filter": json.dumps(entries), "roots": "on"})

    assert page.context["form"].initial["filter"] == [*REPLIES, where("isRootObservation", "=", True), NO_EXPERIMENTS]
    assertContains(page, "it leaves out: Score ok &gt; 0")


def test_saving_a_rule_can_backfill_it_at_its_rate_and_attaching_activates_nothing(api, editor, project, work):
    spans = [span(), *(span(start=1e9) for _ in range(3))] + [span() for _ in range(30)]
    api.ingest(*spans)
    form = {
        "name": "r",
        "enabled": "on",
        "target": "observation",
        "sampling": "50",
        "period": "180d",
        "evaluators": api.evaluator(active=False),
    }
    sampled = {one["spanId"] for one in [spans[0], *spans[4:]] if sampling_point(one["spanId"]) < 0.5}

    preview = editor.post("/project/shop/rules/rule/preview/", form)
    response = editor.post("/project/shop/rules/rule/add/", form)
    work()

    assertContains(preview, "31 observations matched")
    assertContains(preview, f"<strong>{len(sampled)} of 31</strong>")
    assert response.url == f"/project/shop/scoring/batch/{project.batches.get().pk}/change/"
    assert {subject for subject, _ in api.verdicts()} == sampled
    assert not project.evaluators.get().is_active
