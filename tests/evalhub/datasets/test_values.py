import pytest
from django.core.exceptions import ValidationError

from evalhub.datasets.values import typed_value

pytestmark = pytest.mark.without_database


@pytest.mark.parametrize(
    ("before", "text", "kind", "expected"),
    [
        (41, "42", "", 42),
        (True, "false", "", False),
        (True, "False", "", False),
        (41, "4,5", "text", "4,5"),
        (41, "forty-two", "", "forty-two"),
        ("41", "42", "", "42"),
        (None, "42", "", "42"),
        (None, "42", "json", 42),
        (41, "42", "text", "42"),
        (None, '{"問": [1]}', "", {"問": [1]}),
        ({"a": 1}, '{"a": 1.50}', "", {"a": 1.5}),
        (None, "[1.10, 2.50]", "", "[1.10, 2.50]"),
        ('{"a": 1}', '{"a": 2}', "", '{"a": 2}'),
        ("[1] Smith", "[2] Smith", "", "[2] Smith"),
        (None, "[INST] Hi {{name}}", "", "[INST] Hi {{name}}"),
        (None, '{"a": ', "text", '{"a": '),
    ],
)
def test_a_typed_value_keeps_the_type_that_it_had(before, text, kind, expected):
    assert repr(typed_value(text, kind, before)) == repr(expected)


@pytest.mark.parametrize(
    ("before", "text"),
    [(None, '{"a": 1,}'), ("plain", "[1, 2"), ({"a": 1}, '"a": 1}'), ([], "[a]"), ({}, '{"a": 1, "a": 2}')],
)
def test_a_typo_in_json_is_an_error(before, text):
    with pytest.raises(ValidationError, match="not valid JSON"):
        typed_value(text, "", before)


@pytest.mark.parametrize(("before", "text"), [(41, "4,5"), (1.5, "1 200"), (41, "４２"), (41, ".5"), (True, "flase")])
def test_a_mistyped_number_or_boolean_does_not_become_text(before, text):
    with pytest.raises(ValidationError, match="choose the type Text"):
        typed_value(text, "", before)
