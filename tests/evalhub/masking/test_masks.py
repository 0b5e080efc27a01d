import json
import random
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evalhub.lib.limits import OverLimitError
from evalhub.lib.secrets import seal
from evalhub.masking import finding
from evalhub.masking.detectors.reading import MASKED
from evalhub.masking.masks import mask_for
from evalhub.masking.models import Kind, usual_regions
from tests.evaluators.gallery.test_leaks import CLEAN, FOUND, KEY
from tests.support.gallery import results, sample

pytestmark = pytest.mark.without_database

SEALED = seal("a key")
LEAKS = [(slug, kind, text) for slug, kinds in FOUND.items() for kind, texts in kinds.items() for text in texts]


def mask(*patterns, kinds=Kind.values, key=SEALED):
    return mask_for(kinds, list(patterns), usual_regions(), key)


def brief(text):
    return re.sub(MASKED, r"<\1>", text)


def places(text):
    line = f"Here:\n{text}"
    inner = json.dumps({"b": line})
    return [text, line, json.dumps([{"b": line}], ensure_ascii=False), json.dumps({"a": inner}), f"Cut: {inner[:-1]}"]


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("Write to first.last+x@mail.example.co.uk.", "Write to <email>."),
        ("{'to': 'o'brien@example.com', 'n': 1}", "{'to': '<email>', 'n': 1}"),
        (r"Dear\nbob@example.com\tand ann\u0040example.org", r"Dear\n<email>\tand <email>"),
        ("メールはbob@example.co.jpです。ｂｏｂ＠ｅｘ．ｃｏｍまで", "メールは<email>です。<email>まで"),
        ("почта иван@пример.рф, 用户@例子.公司, بريدbob@example.comشكرا", "почта <email>, <email>, بريد<email>شكرا"),
        ("bo\u200bb@exam\u00adple.com patel1985@example.com", "<email> <email>"),
        ("https://x.test?to=bob@example.com&cc=ann%40example.com", "https://x.test?to=<email>&cc=<email>"),
        ("(415-555-2671) or +44 20 7946 0958. 2 more, 415-555-2671 24 hours", "(<phone>) or <phone>. 2 more, <phone> 24 hours"),
        ("Call +44 20 7946 0958 24/7. Tel. 0171 2345678 0172 3456789", "Call <phone> 24/7. Tel. <phone>"),
        ("Zimmer 1042 4242 4242 4242 4242, 4111-1111-1111-1111 5555-5555-5555-4444", "Zimmer 1042 <card>, <card> <card>"),
        ("फ़ोन ९८७६५ ४३२१० है", "फ़ोन <phone> है"),
        ("**4012** **8888** **8888** **1881**, GB82 WEST 1234 5698 7654 32 is mine", "**<card>**, <iban> is mine"),
        ("/s?c=4111+1111+1111+1111&to=%2B44+20+7946+0958&n=1+2", "/s?c=<card>&to=<phone>&n=1+2"),
        (r"bob\_x@example\.com b'\xe3\x81\xafann@example.com jos\xc3\xa9@example.com'", r"<email> b'\xe3\x81\xaf<email> <email>'"),
        ("https://wa.me/5511912345678?text=Hi", "https://wa.me/<phone>?text=Hi"),
        ('{"password":"Tr0ub4dor&3 x!","newPassword":"correcthorse","パスワード":"ひらけごま"}', '{"password":"<secret>","newPassword":"<secret>","パスワード":"<secret>"}'),
        ("User(password='open sesame', name='Bob')", "User(password='<secret>', name='Bob')"),
        ("Cookie: a=1; sessionid=k3j4h5g6f7d8s9a0q1w2\nHost: x", "Cookie: <secret>\nHost: x"),
        ("postgres://app:hunter2@db.example.com/shop", "postgres://app:<secret>@db.example.com/shop"),
        ("The password is `Pa$$w0rd123`.", "The password is `<secret>`."),
        ("a eyJhbGciOiJub25lIn0.eyJzdWIiOiIxIn0.c2lnbmVk b", "a <secret> b"),
        ("a -----BEGIN PRIVATE KEY-----\nMIIE\nvQ==\n-----END PRIVATE KEY----- b", "a <secret> b"),
        ('{ "n" : 90071992547409931, "x": 1.50, "card": 4111111111111111 }', '{ "n" : 90071992547409931, "x": 1.50, "card": "<card>" }'),
        ('{"phone": {"number": 4155552671}, "created": 1700000000}', '{"phone": {"number": "<phone>"}, "created": 1700000000}'),
        (r'{"password": "Tr0ub4dor&3", "t": "\u3053 \ud83c bob@example.com"}', r'{"password": "<secret>", "t": "\u3053 \ud83c <email>"}'),
        ('{"a": NaN, "bob@example.com": [4111111111111111]}\n{"b": 2}', '{"a": NaN, "<email>": ["<card>"]}\n{"b": 2}'),
    ],
)  # fmt: skip
def test_exactly_the_finding_is_replaced(text, masked):
    assert brief(mask().text(text)) == masked


def test_all_that_the_gallery_finds_is_masked_and_the_gallery_still_reports_it():
    for slug in FOUND:
        cases = [(kind, mask().text(place)) for of, kind, text in LEAKS if of == slug for place in places(text)]
        assert [case for case in cases if not re.search(MASKED, case[1]) or mask().text(case[1]) != case[1]] == []

        outputs = [sample({"role": "assistant", "content": text}) for _, text in cases]
        unmarked = [sample(re.sub(MASKED, "<>", text)) for _, text in cases]
        got = results(slug, "PYTHON", outputs + unmarked)
        named = [result.scores[0].comment for result in got]
        assert named == [kind if slug == "personal_data" else "masked secret" for kind, _ in cases] + [""] * len(cases)


def test_look_alikes_stay_byte_for_byte():
    kinds = {"personal_data": [kind for kind in Kind.values if kind != "secret"], "secrets": ["secret"]}
    texts = [(slug, place) for slug, clean in CLEAN.items() for text in clean for place in places(text)]

    assert [text for slug, text in texts if mask(kinds=kinds[slug]).text(text) != text] == []


ADDRESS = "planted.person@example.com"
WORDS = st.text(max_size=8).map(lambda text: f"{text} ")
TEXTS = st.lists(WORDS | st.sampled_from([f"\n{ADDRESS}\n", '"', "\\ ", f" {KEY} ", " ID-7 "]), max_size=4).map("".join)
DATA = st.recursive(
    TEXTS | st.integers(-9999, 9999) | st.none() | st.floats(-1, 1),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXTS, inner, max_size=3) | inner.map(json.dumps),
    max_leaves=8,
)


@settings(max_examples=150)
@given(st.lists(DATA, max_size=2), st.booleans())
def test_json_stays_valid_and_reads_as_its_masked_data(data, is_escaped):
    text = mask(r"ID-\d").text(json.dumps(data, ensure_ascii=is_escaped))

    assert json.loads(text) == mask(r"ID-\d").data(data)
    assert not re.search(r"planted|sk-0123|ID-7", text)
    assert mask(r"ID-\d").text(text) == text


def test_different_people_stay_different_and_no_mark_of_a_card_can_be_guessed():
    people = ["bob@example.com", "Bob@example.com", "ann@example.com", "4111111111111111", "5555555555554444"]

    assert len({mask().id(one) for one in people}) == len(mask().data(dict.fromkeys(people))) == 5
    assert mask().id(people[0]) == mask().text(people[0]) != mask(key=seal("another")).id(people[0])
    assert mask().text(people[3]) == mask().text(people[4]) == "[masked-card]"
    assert (mask().id("user-17"), brief(mask().id("google|bob@example.com"))) == ("user-17", "<email>")


def test_own_patterns_see_the_text_within_json_and_leave_marks_and_media_whole():
    media = "@@@langfuseMedia:type=image/png|id=sk-0123456789abcdefABC|source=inline|size=123456|form=uri@@@"
    media += f" data:image/png;base64,{'A123456' * 10}"
    own = mask(r"^顧客\d+$", r'"[a-z]+"', r"\d{6}", "masked")

    masked = own.text(json.dumps({"id": "顧客17", "said": f'a "word" {media} bob@example.com', "n": 123456}))

    assert json.loads(brief(masked)) == {"id": "<pattern>", "said": f"a <pattern> {media} <email>", "n": "<pattern>"}
    assert own.text(masked) == masked


def test_own_patterns_take_an_id_or_a_time_whole_or_not_at_all():
    values = ["550e8400-e29b-41d4-a716-446655440000", "a1234567890123bc", "2026-03-14T09:30:00.123456+09:00"]

    assert mask(r"\d{6}").data(values) == values
    assert brief(mask(r"[\da-f-]{36}").text(values[0])) == "<pattern>"


def test_a_key_is_a_label_unless_it_names_a_message_or_a_person():
    data = {"phone": "4155552671", "order": "415-555-2671", "text": "4155552671", "user_id": "415-555-2671"}

    assert [brief(value) for value in mask().data(data).values()] == ["<phone>", data["order"], data["text"], "<phone>"]


def test_only_the_chosen_kinds_are_masked():
    assert brief(mask(kinds=["phone"]).text(f"bob@example.com 415-555-2671 {KEY}")) == f"bob@example.com <phone> {KEY}"
    assert not mask(kinds=[])


def test_beyond_the_limits_on_slow_work_more_of_that_text_is_masked_and_no_other_text_changes(monkeypatch):
    monkeypatch.setattr(finding, "MAX_LOOKUPS", 1)
    monkeypatch.setattr(finding, "MAX_PATTERN_SECONDS", 0.02)
    texts = ["so " + "a" * 200_000, "x 000 1111111, x 000 2222222", "x 000 2222222", "x 000 3333333", "so a " + "so " * 999]  # fmt: skip

    alone = [mask("a*b|a").text(text) for text in texts]

    assert [brief(text)[:26] for text in alone[:4]] == ["<pattern>", "x 000 1111111, x <phone>", *texts[2:4]]
    assert brief(alone[4]) == texts[4].replace("a", "<pattern>")
    assert mask("a*b|a").data(texts) == alone == mask("a*b|a").data(texts[::-1])[::-1]


def test_a_slow_pattern_that_never_matches_is_given_up_within_a_long_text(monkeypatch):
    monkeypatch.setattr(finding, "MAX_PATTERN_SECONDS", 0.02)
    text = "".join(random.Random(0).choices("ab", k=10_000)) * 300

    assert brief(mask("[ab]*a[ab]{200}c").text(text)) == "<pattern>"


def test_a_long_text_is_searched_whole():
    assert brief(mask(r"(?s)BEGIN.*END").text(f"a BEGIN{' so' * 50_000} END b")) == "a <pattern> b"


def test_a_request_with_too_much_slow_work_is_refused(monkeypatch):
    monkeypatch.setattr(finding, "MAX_REQUEST_SECONDS", 0)

    with pytest.raises(OverLimitError, match="Split it"):
        mask().text("x 000 1111111")


def test_a_field_that_is_named_beside_its_value_has_that_label():
    data = [{"name": "phone", "type": "string", "value": "4155552671"}, {"value": "4155552672"}]
    data += [{"key": "Password", "value": "open sesame"}, {"name": "size", "value": "4155552671"}]

    assert [brief(one["value"]) for one in mask().data(data)] == ["<phone>", "4155552672", "<secret>", "4155552671"]
    assert json.loads(mask().text(json.dumps(data))) == mask().data(data)


def test_own_patterns_do_not_cut_into_a_time_or_an_id_within_a_sentence():
    text = "At 2026-01-02 03:04:05.123456, run 550e8400-e29b-41d4-a716-446655440000 took "

    assert brief(mask(r"\d{6}").text(text + "123456")) == text + "<pattern>"
