import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evaluators.judges import Judge
from evaluators.judges.variables import Entry, picks
from evaluators.judges.verdicts import Output
from evaluators.samples import Sample

pytestmark = pytest.mark.without_database

SCALE = Output.from_json({"dataType": "NUMERIC", "minValue": 1, "maxValue": 5})
FLAG = Output.from_json({"dataType": "BOOLEAN"})
TOPICS = Output.from_json(
    {"dataType": "CATEGORICAL", "categories": ["Billing", "None"], "shouldAllowMultipleMatches": True}
)
TEXT = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0"))
DATA = st.recursive(
    st.none() | st.integers() | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=8,
)


@pytest.mark.parametrize(
    ("output", "reply", "values"),
    [
        (SCALE, '```json\n{"reasoning": "r", "score": "4"}\n```', [4]),
        (SCALE, '<think>Maybe {"score": 1}?</think>\n{"Score": 5, "reasoning": "two\nlines"}', [5]),
        (SCALE, 'Here {is} my verdict: {"reasoning": "It says {\\"score\\": 1}.", "score": 2.5}. Thanks!', [2.5]),
        (SCALE, '{"reasoning": "It leaks </think> tags.", "score": 1}', [1]),
        (FLAG, '{"score": "No"}', [False]),
        (FLAG, '{"score": 1}', [True]),
        (TOPICS, '{"score": ["billing ", "Billing", "None"]}', ["Billing", "None"]),
        (TOPICS, '{"score": "Billing"}', ["Billing"]),
    ],
)
def test_a_readable_reply_is_scored(output, reply, values):
    assert [score.value for score in output.read(reply, "judge")] == values


@pytest.mark.parametrize(
    ("output", "reply"),
    [
        *((SCALE, f'{{"score": {score}}}') for score in ("9", "0", "true", "null", "NaN", '"4/5"', "[4]", "1e999")),
        (SCALE, '{"score": 1} or perhaps {"score": 5}'),
        (SCALE, '<think>Maybe {"score": 1}, and then the thinking is cut off'),
        (SCALE, '{"reasoning": "It holds {"score": 5} unescaped", "score": 1'),
        (FLAG, '{"score": 0.5}'),
        (TOPICS, '{"score": []}'),
        (TOPICS, '{"score": null}'),
        (TOPICS, '{"score": ["Billing", "Weather"]}'),
    ],
)
def test_anything_else_is_no_score(output, reply):
    with pytest.raises(ValueError, match=r"score|JSON"):
        output.read(reply, "judge")


@given(st.one_of(TEXT, DATA.map(lambda score: json.dumps({"score": score}))))
def test_no_reply_gives_a_score_outside_the_scale(reply):
    with suppress(ValueError):
        assert all(1 <= score.value <= 5 for score in SCALE.read(reply, "judge"))


@given(st.dictionaries(TEXT, DATA, min_size=1, max_size=3))
def test_each_path_that_can_be_picked_leads_to_the_value_shown(data):
    sample = Sample(output=json.dumps(data))
    for source, path, value in picks(sample):
        assert Entry("v", source, path).value(sample) == value


@given(TEXT.filter(str.strip))
def test_a_prompt_comes_back_from_its_source_unchanged(text):
    judge = Judge.from_json({"prompt": text, "outputDefinition": {"dataType": "BOOLEAN"}})
    assert Judge.from_source(judge.source) == judge
