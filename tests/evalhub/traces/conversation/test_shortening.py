"""An input without its earlier turns has the same question, reply and turn as the whole."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalhub.traces.conversation import Exchange

pytestmark = pytest.mark.without_database

HISTORY = [{"role": ("user", "assistant")[n % 2], "content": f"注文 {n} " * 200} for n in range(12)]
ITEMS = st.sampled_from(
    [
        *({"role": role, "content": text} for role in ("user", "assistant", "system") for text in ("a", "б", "")),
        {"type": "human", "content": "again"},
        {"type": "ai", "content": "yes"},
        {"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": "find", "arguments": "{}"}}]},
        {"role": "tool", "tool_call_id": "1", "content": "found"},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "1", "content": "found"}]},
        {"type": "function_call", "call_id": "2", "name": "find", "arguments": "{}"},
        {"type": "input_text", "text": "more"},
        {"unknown": 1},
    ]
)
ENVELOPES = [
    lambda chat: chat,
    lambda chat: {"messages": chat, "system": "Be brief."},
    lambda chat: {"input": chat, "model": "m"},
    lambda chat: {"args": [], "kwargs": {"messages": chat}},
]


@given(st.lists(ITEMS, max_size=6), st.lists(ITEMS, max_size=3), st.sampled_from([*ENVELOPES, lambda c: {"rows": c}]))
def test_the_latest_turn_reads_the_same_without_the_history(asked, answered, envelope):
    whole = Exchange(json.dumps(envelope(HISTORY + asked)), json.dumps(answered))

    assert (whole.latest.question, whole.latest.reply, whole.latest.turn) == (whole.question, whole.reply, whole.turn)


@pytest.mark.parametrize("envelope", ENVELOPES)
def test_the_earlier_turns_are_not_read(envelope):
    short = Exchange(json.dumps(envelope(HISTORY[:-1])), "An answer").latest

    said = [message.text for message in short.input.messages if message.role != "system"]
    assert said == [HISTORY[n]["content"] for n in (0, 9, 10)]


@pytest.mark.parametrize("text", [None, "word " * 5000, json.dumps(HISTORY)[:-1], json.dumps([1] * 9000), "[" * 20_000])
def test_what_is_no_chat_stays_whole(text):
    whole = Exchange(text, "An answer")

    assert whole.latest is whole
