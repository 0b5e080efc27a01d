import pytest

from evaluators.gallery import templates
from tests.support.gallery import first_scores, sample

pytestmark = pytest.mark.without_database

CALL = {"role": "assistant", "tool_calls": [{"id": "c", "function": {"name": "検索", "arguments": '{"q": 1}'}}]}


def in_each_language(slug, parameters, item):
    return [first_scores(slug, language, [item], parameters)[0] for language in templates()[slug].definitions]


@pytest.mark.parametrize(
    ("slug", "parameters", "item"),
    [
        ("contains", {"required_phrases": ["返金"]}, sample("返金します")),
        ("forbidden_words", {"forbidden_words": ["дёшево"]}, sample("We guarantee it")),
        ("length", {"min_words": 1, "max_words": 1}, sample("Yes")),
        ("regex", {"pattern": "^[😀😁]$"}, sample("😁")),
        ("valid_json", {"allow_code_fence": True}, sample("```json\n1\n```")),
        ("json_schema", {"schema": {"type": "array"}}, sample([1])),
        ("required_fields", {"required_fields": ["é"]}, sample({"é": 1})),
        ("numeric_range", {"field": "n", "min": 5, "max": 6}, sample({"n": 5.5})),
        ("numeric_tolerance", {"absolute_tolerance": 10, "decimal_mark": ","}, sample("1.234", "1240")),
        ("tool_called", {"tool": "検索"}, sample(CALL)),
        ("tool_arguments", {"required_arguments": {"検索": ["q"]}}, sample(CALL)),
        ("retrieved_chunks", {"required_fields": ["url"]}, sample([{"url": "a"}])),
        ("latency_budget", {"budget_ms": 9000}, sample("", latencyMs=5000)),
        ("cost_budget", {"budget_usd": 2}, sample("", cost=1)),
    ],
)
def test_parameters_turn_the_verdict(slug, parameters, item):
    assert set(in_each_language(slug, parameters, item)) == {True}
    assert True not in in_each_language(slug, {}, item)


@pytest.mark.parametrize(
    ("slug", "name", "value"),
    [
        ("length", "min_words", 151),
        ("regex", "pattern", "(a"),
        ("json_schema", "schema", {"type": "text"}),
        ("json_schema", "schema", {"properties": {"absent": {"minimum": "1"}}}),
        ("numeric_range", "min", 2),
        ("numeric_tolerance", "relative_tolerance", -1),
        ("numeric_tolerance", "decimal_mark", ";"),
        ("tool_called", "tool", " "),
        ("tool_arguments", "required_arguments", {"refund": "amount"}),
        ("personal_data", "phone_regions", ["UK"]),
        ("latency_budget", "budget_ms", -1),
    ],
)
def test_a_bad_value_is_an_error_that_names_its_parameter(slug, name, value):
    for failure in in_each_language(slug, {name: value}, sample("{}")):
        assert f" {name} " in failure.message
