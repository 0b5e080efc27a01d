from django.db.models import QuerySet

from rules import deletion
from rules.models import Match, Rule, RuleExecution
from tests.support.api import RULES
from tests.support.spans import span


def test_a_deleted_rule_is_gone_at_once_and_its_rows_go_in_steps(api, work, monkeypatch):
    monkeypatch.setattr(deletion, "_ROWS_PER_STEP", 2)
    evaluator, spans = api.evaluator(), [span() for _ in range(5)]
    gone, kept = api.rule(evaluator), api.rule(evaluator)
    api.ingest(*spans)
    work()

    api.call("DELETE", f"{RULES}/{gone}")

    api.refusal("GET", f"{RULES}/{gone}", status=404)
    assert [row["id"] for row in api.rows(RULES)] == [row["ruleId"] for row in api.why(spans[0])] == [kept]
    work()
    assert [rows.count() for rows in (QuerySet(Rule), Match.objects, RuleExecution.objects)] == [1, 5, 5]
    assert len(api.scores()) == 5
