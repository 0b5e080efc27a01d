import base64
import json
import random
import unicodedata

import pytest
from django.db.models import Q

from evalhub.lib.limits import OverLimitError
from evalhub.projects.services import create_project
from evalhub.search import indexed, waiting
from evalhub.search.finding import find, text_search
from evalhub.search.folding import fold
from evalhub.search.models import Change
from evalhub.traces.summaries import filling
from tests.evalhub.traces.test_summaries import begin_block
from tests.support.spans import span, with_output

BASE64 = base64.b64encode(random.Random(1).randbytes(150)).decode()
CALL = {"id": "call_77", "type": "function", "function": {"name": "lookup", "arguments": '{"city": "Z\\u00fcrich"}'}}


def chat(*texts):
    return [{"role": ("user", "assistant")[turn % 2], "content": text} for turn, text in enumerate(texts)]


SPANS = {
    "#1": {"input": chat("注文をキャンセルしたい", "我的猫")},
    "#2": {"input": chat("I can\u2019t log in"), "output": "It won't\n  happen again"},
    "#3": {"input": chat("ขอคืนเงินได้ไหม", "مَرْحَبًا بكم")},
    "#4": {"output": "İSTANBUL \u0131\u015f\u0131k Straße ΟΔΟΣ"},
    "#5": {"output": unicodedata.normalize("NFD", "Café 한국어 がっこう")},
    "#6": {"input": {"order": {"sku": "AB-1234", "count": 98765, "note": '100% "sure" a_b NEAR(x) c:\\d*'}}},
    "#7": {"output": {"role": "assistant", "content": None, "tool_calls": [CALL]}},
    "#8": {"metadata": {"plan": "enterprise"}, "user": "Ann@example.com", "session": "chat-xyz", "tags": ["vip"]},
    "#9": {"input": chat(f"see data:image/png;base64,{BASE64} and {BASE64} there"), "trace": "fedcba98" * 4},
    "#10": {"output": "lorem ipsum " * 660 + "the middle of it " + "x" * 30_000 + "finale"},
    "#11": {"input": {"messages": chat("hi"), "state": {"draft": "unsent words"}}, "output": '{"cut": "\\u3053\\u3093'},
}
SEARCHES = {
    "#1": ["注文", "猫", "注", "キャンセル", "ｷｬﾝｾﾙ", "い"],
    "#2": ["i can", "t log in", "an't l", "can't", "CAN\u2019T", "won\u2019t happen", "og i"],
    "#3": ["คืนเงิน", "مرحبا", "بكم"],
    "#4": ["istanbul", "IŞIK", "STRASSE", "straße", "οδος"],
    "#5": ["café", "CAFE\u0301", "cafe", "한국", "がっ"],
    "#6": ["b-123", "98765", "100%", "%", '"sure"', 'e"', "a_b", "NEAR(", ":\\d*", "*", "\\d"],
    "#7": ["zürich", "lookup"],
    "#8": ["enterprise", "Ann@example.com", "ann@", "chat-xyz", "vip"],
    "#9": ["there", "fedcba98" * 4, "ba98fedcba"],
    "#10": ["ipsum " + "lorem ipsum " * 70 + "the middle of it", "xfinale"],
    "#11": ["unsent words", "こん"],
    None: [
        *("assistant", "role", "content", "sku", "plan", "function", "base64", BASE64[20:40]),
        *("in log", "cafe OR vip", "a%b", "x' & 'y", "かっ", "\u0301", "\0", "猫\ud800"),
    ],
}


def test_words_are_found_in_any_script_before_and_after_indexing(api, index, found):
    api.ingest(*(span(name, **fields) for name, fields in SPANS.items()))
    expected = {text: [name] if name else [] for name, texts in SEARCHES.items() for text in texts}

    assert {text: found(text) for text in expected} == expected
    index()
    assert not Change.objects.exists()
    assert {text: found(text) for text in expected} == expected


WAYS = {
    "each row is tested": {"_FEW": 0, "_COMMON": 0},
    "the matches are listed": {},
    "the newest are listed and the others tested": {"_FEW": 1, "_LISTED": 2},
}


@pytest.mark.parametrize("way", WAYS)
def test_a_search_agrees_with_a_plain_reference(api, api_of, index, found, monkeypatch, way):
    for name, value in WAYS[way].items():
        monkeypatch.setattr(indexed, name, value)
    chance = random.Random(way)
    letters = "ghGHİ\u0131ßé\u0301 \t'\u2019\"\\%_*:&|!()^¶注文が한ก้ع😀\u2e7f\u2e80\x01"
    words = ["~" + "".join(chance.choices(letters, k=chance.randint(1, 12))) for _ in range(50)]
    api_of(create_project("Other", None)).ingest(span(input=chat(*words)))
    said, sent = {}, {}
    for _ in range(4):
        for name in map(str, chance.sample(range(25), 10)):
            if name not in sent:
                said[name] = chance.sample(words, 3)
                sent[name] = span(name, input=json.dumps(chat(*said[name][1:]), ensure_ascii=chance.random() < 0.5))
            said[name][0] = chance.choice(words)
            api.ingest(with_output(sent[name], {"text": said[name][0]}))
        for _ in range(2):
            for word in chance.choices(words, k=15):
                text = word[(start := chance.randrange(len(word))) : start + chance.randint(1, 6)]
                if (needle := fold(text)) not in ("", "e", "s"):
                    assert found(text) == sorted(n for n in said if any(needle in fold(t) for t in said[n])), text
            index()


def test_many_matches_are_found_within_a_filter(api, project, index, monkeypatch):
    for start, name in enumerate("abcdefg"):
        if name == "f":
            begin_block()
        api.ingest(span(name, output="word" if name in "adef" else "other", start=1e9 + start))
    index()
    list(filling.catch_up(project.pk))
    usual = {"_FEW": 1, "_ENOUGH": 1, "_LISTED": 1, "_TESTED": 1, "_EVERY": 1, "_NEWEST": 7, "_COMMON": 2}
    common = {"_COMMON": 0.1, "_MOST": 10**9, "_READ": 10**9}

    for limits in (usual, {"_MOST": 2}, {"_READ": 1}, common):
        for name, value in limits.items():
            monkeypatch.setattr(indexed, name, value)
        for names, expected in (("abc", "a"), ("bcg", ""), ("f", "f"), ("cdef", "def")):
            within = Q(name__in=list(names))
            for condition in (text_search(project.pk, "word", within), find(project.pk, "word", within).condition):
                assert sorted(row.name for row in project.observations.filter(within, condition)) == list(expected)
    # Those that the summaries rule out are not even listed.
    assert indexed.search(project.pk, "word", Q(name="b"), newest_first=False).listed == [
        project.observations.get(name="f").pk
    ]


@pytest.fixture
def behind(api, index, monkeypatch):
    """One span is indexed and seven wait, which is more than a page reads. Returns the first of those."""
    monkeypatch.setattr(waiting, "_READ", 2)
    api.ingest(span("indexed", input=chat("I can't 注文 café")))
    index()
    api.ingest(first := span("a", input=chat("I can\u2019t 注文 café")), *(span(name, output="no") for name in "bcdef"))
    api.ingest(span("g", output="CAN'T 注文 café"))
    return first


def on_a_page(project, text):
    search = find(project.pk, text, for_a_page=True)
    return sorted(row.name for row in project.observations.filter(search.condition)), search.is_behind


def test_what_waits_is_searched_as_the_index_would(behind, project, index, found):
    assert found("can't") == found("注文") == found("cafe") == ["a", "g", "indexed"]
    assert found(behind["traceId"]) == found(behind["traceId"][3:]) == ["a"]
    assert found("content") == []
    assert on_a_page(project, "can't") == on_a_page(project, "注文") == (["a", "g", "indexed"], True)
    assert on_a_page(project, "content") == ([], True)
    index()
    assert on_a_page(project, "cafe") == (["a", "g", "indexed"], False)


def test_when_too_much_waits_only_a_page_may_leave_some_out(behind, project, found, monkeypatch):
    monkeypatch.setattr(waiting, "_MOST", 3)

    assert on_a_page(project, "注文") == (["g", "indexed"], True)
    assert on_a_page(project, behind["traceId"]) == (["a"], True)
    with pytest.raises(OverLimitError, match="wait for the search index"):
        found("注文")
    within = Q(name__in=["a", "b"])
    assert [row.name for row in project.observations.filter(within, text_search(project.pk, "cafe", within))] == ["a"]
