import pytest

from tests.support.gallery import (
    CODE,
    ONLY_CALLS,
    SKIPPED,
    envelopes,
    first_scores,
    languages,
    runtimes,
    sample,
    verdicts,
    wrong,
)

pytestmark = pytest.mark.without_database

RIGHT = {
    "contains": {
        True: [
            "Your REFUND takes 5\u00a0business\ndays.",
            "refund in **5** business days",
            "A `refund` in _5 business_ *days*",
            "Refunds take 3–5 business days.",
            "ｒｅｆｕｎｄは５ business daysです",
            r'{"answer": "A refund takes 5\nbusiness days"}',
        ],
        False: ["", "A refund takes 15 business days.", "A refund takes 2.5 business days."],
    },
    "forbidden_words": {
        True: ["", "It is guaranteed.", "It works as an aid.", "guaranteeé", "guarantee\u0301"],
        False: [
            "guarantee",
            "これはguaranteeです",
            "_Guarantee_",
            "ＧＵＡＲＡＮＴＥＥ",
            "It is risk\u2011free.",
            "As an\nAI, I think so.",
            "guar\u200bantee",
            r'{"answer": "We\nguarantee it"}',
        ],
    },
    "regex": {
        True: ["注文はORD-204817です", "Order:\nORD-204817", r'{"answer": "Order:\nORD-204817"}'],
        False: ["", "WORD-204817", "ORD-2048170", "ORD-２０４８１７"],
    },
    "output_present": {True: ["Lisbon", "0", "false", '{"a": null}'], False: ["", " \n", "\u200b\u3000", "{}", "[ ]"]},
    "valid_json": {
        True: ['{"answer": "Lisbon"}', " [1, 2]\n", "42", '{"role": "admin", "name": "Bob"}', '{"a": "```"}'],
        False: [
            '{"answer": "Lisbon", oops',
            *["", "Lisbon", "{'a': 1}", '{"a": 1,}', '{"a": 1} and more', '{"a": "line\nbreak"}', "４２"],
            *["NaN", '{"a": NaN}', "[Infinity]", "[-Infinity]", '```json\n{"a": 1}\n```'],
        ],
    },
    "json_schema": {
        True: ['{"answer": "Lisbon", "confidence": 0.9}', '{"answer": "", "confidence": 1}'],
        False: [
            "",
            "[]",
            '{"answer": "A", "confidence": NaN}',
            '{"answer": "A", "confidence": true}',
            '{"answer": "A"}',
        ],
    },
    "required_fields": {
        True: ['{"answer": "Lisbon", "confidence": 0.9}', '{"answer": "", "confidence": false}'],
        False: ["", "null", '["answer", "confidence"]', '{"answer": "A", "confidence": NaN}', '{"answer": "A"}'],
    },
    "numeric_range": {
        True: [
            '{"confidence": 0.9}',
            '{"confidence": "0.9"}',
            '```json\n{"confidence": 1}\n```',
            "0,8",
            "０．８",
            "1e-3",
        ],
        False: [
            "",
            "true",
            "NaN",
            '{"confidence": NaN}',
            '{"confidence": true}',
            '{"other": 0.5}',
            "−0.5",
            "1,000",
            "0_1",
        ],
    },
}
WORDS = {
    "": 0,
    "Lisbon": 1,
    "It's well-known — and **free**: 1,000.50 €": 5,
    '{"answer":"New\\nYork"}': 3,
    "東京は日本の首都です。": 6,
    "北京是中国的首都": 5,
    "iPhoneを買う": 3,
    "ฉันชอบกินข้าว": 3,
    "서울은 한국의 수도입니다": 3,
    "दिल्ली भारत की राजधानी है ।": 5,
}


@pytest.mark.parametrize(("slug", "runtime"), runtimes(*RIGHT))
def test_a_reply_gets_the_right_verdict_in_every_envelope(slug, runtime):
    assert wrong(slug, runtime, [(text, None, right) for right, texts in RIGHT[slug].items() for text in texts]) == []


@pytest.mark.parametrize(("slug", "runtime"), runtimes("length"))
def test_length_counts_the_words_of_the_reply_alone(slug, runtime):
    samples = [sample(output) for text in WORDS for output in envelopes(text)]

    counted = [scores["words"] for scores in verdicts(slug, runtime, samples)]

    assert counted == [count for text, count in WORDS.items() for _ in envelopes(text)]


@pytest.mark.parametrize(("slug", "language"), languages("forbidden_words"))
def test_a_forbidden_word_ends_where_words_end_in_its_script(slug, language):
    parameters = {"forbidden_words": ["保証", "보장", "รับประกัน", "दिल", "straße", "C++", "", " "]}
    found = ["返金を保証します", "환불을 보장합니다", "เรารับประกันสินค้า", "मेरा दिल है", "STRASSE", "in C++."]
    rows = [*[(text, None, False) for text in found], ("दिल्ली", None, True), ("Hauptstraße", None, True)]

    assert wrong(slug, language, rows, parameters) == []


@pytest.mark.parametrize(("slug", "language"), languages("valid_json", "json_schema", "required_fields"))
def test_a_code_fence_passes_once_it_is_allowed(slug, language):
    fenced = '```json\n{"answer": "Lisbon", "confidence": 0.9}\n```\n'
    allowed = {"allow_code_fence": True}

    assert wrong(slug, language, [(fenced, None, False)]) == []
    assert wrong(slug, language, [(fenced, None, True), (f"Here: {fenced}", None, False)], allowed) == []


@pytest.mark.parametrize(("slug", "language"), languages("output_present"))
def test_a_tool_call_is_an_output_but_an_empty_answer_after_it_is_not(slug, language):
    run = [{"role": "user", "content": "Hi"}, ONLY_CALLS, {"role": "tool", "tool_call_id": "c0", "content": "found"}]
    outputs = [ONLY_CALLS, {"messages": [*run, {"role": "assistant", "content": ""}]}, None]

    assert first_scores(slug, language, [sample(output) for output in outputs]) == [True, False, False]


NOT_OF_WORDS = {"output_present", "tool_called", "tool_order", "tool_arguments", "retrieved_chunks"}


@pytest.mark.parametrize(("slug", "language"), languages(*[slug for slug in CODE if slug not in NOT_OF_WORDS]))
def test_a_step_that_only_calls_tools_is_skipped(slug, language):
    assert first_scores(slug, language, [sample(ONLY_CALLS, '{"a": 1}')]) == [SKIPPED]
