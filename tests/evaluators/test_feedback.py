import pytest

from evaluators.contract.results import evaluate
from evaluators.contract.samples import Sample
from evaluators.sandbox import Language, Program

pytestmark = pytest.mark.without_database

ECHO = Program(Language.PYTHON, "def perform_eval(run): return run['outputs']['returned']")


def result_of(returned):
    return evaluate(ECHO, "own", [Sample.from_context({"observation": {"output": {"returned": returned}}})])[0]


@pytest.mark.parametrize(
    ("returned", "scores"),
    [
        ({"key": "tone", "value": "polite"}, [("tone", "polite", "", None)]),
        ({"value": "丁寧", "comment": "c"}, [("own", "丁寧", "c", None)]),
        ({"key": "k", "score": None, "value": "a"}, [("k", "a", "", None)]),
        ({"key": "k", "score": 0, "value": "rude"}, [("k", 0, "", {"value": "rude"})]),
        ({"score": 1, "metadata": {"a": 1}, "extra": {}}, [("own", 1, "", {"a": 1, "extra": {}})]),
        ({"key": "k", "score": True, "why": "w"}, [("k", True, "", {"why": "w"})]),
        ({"key": "k", "value": {"é": 1}}, [("k", '{"é": 1}', "", None)]),
        ({"results": [{"key": "a", "score": 1}, {"key": "b", "value": "x"}]}, [("a", 1, "", None), ("b", "x", "", None)]),
        ([{"key": "a", "score": False}, {"key": "b", "score": None}], [("a", False, "", None)]),
        ({"a": 1, "b": None}, [("a", 1, "", None)]),
        (False, [("own", False, "", None)]),
        ("polite", [("own", "polite", "", None)]),
        ({"value": 1, "extra": 2}, [("value", 1, "", None), ("extra", 2, "", None)]),
        ({"results": 3}, [("results", 3, "", None)]),
    ],
)  # fmt: skip
def test_feedback_is_read_as_langsmiths_sdk_reads_it(returned, scores):
    assert [(one.name, one.value, one.comment, one.metadata) for one in result_of(returned).scores] == scores


def test_feedback_without_a_value_is_a_skip():
    assert result_of({"key": "k", "score": None, "comment": "No reference."}).skip_reason == "No reference."
    assert {result_of(returned).status for returned in ({"results": []}, {}, {"b": None})} == {"SKIPPED"}


@pytest.mark.parametrize("returned", [None, "", {"key": "k"}, [1], [{"score": 1}], {"key": "k", "score": [1]}])
def test_what_the_sdk_refuses_is_an_invalid_result(returned):
    assert result_of(returned).failure.code == "INVALID_RESULT"
