"""Conventions and shapes that no capture has."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalhub.text import decode, dump_json
from evalhub.traces.mapping import map_span
from evalhub.traces.mapping.conventions import FIELDS, METADATA, TYPES, USAGE
from evalhub.traces.messages import chat, preview
from evalhub.traces.otlp import Event, Span
from evalhub.traces.tool_calls import find_tool_calls

pytestmark = pytest.mark.without_database

SEAT, SEAT_TEXT = {"seat": "4A"}, '{"seat":"4A"}'
OPENAI = {"id": "c1", "type": "function", "function": {"name": "book", "arguments": SEAT_TEXT}}
RESPONSES = {"type": "function_call", "id": "fc_1", "call_id": "c1", "name": "book", "arguments": SEAT_TEXT}
LANGCHAIN = {
    "type": "ai",
    "tool_calls": [{"name": "book", "args": SEAT, "id": "c1"}],
    "additional_kwargs": {"tool_calls": [OPENAI]},
}
SHAPES = {
    "openai message": {"role": "assistant", "tool_calls": [OPENAI]},
    "openai response": {"choices": [{"message": {"tool_calls": [OPENAI]}}]},
    "openai bare list": [OPENAI],
    "openai function_call": {"role": "assistant", "function_call": OPENAI["function"]},
    "responses item": RESPONSES,
    "responses body": {"output": [{"type": "reasoning"}, RESPONSES], "tools": [{"type": "function", "name": "book"}]},
    "anthropic": {
        "content": [{"type": "text", "text": "OK"}, {"type": "tool_use", "id": "c1", "name": "book", "input": SEAT}]
    },
    "bedrock": {"output": {"message": {"content": [{"toolUse": {"toolUseId": "c1", "name": "book", "input": SEAT}}]}}},
    "gemini": {"candidates": [{"content": {"parts": [{"functionCall": {"name": "book", "args": SEAT}}]}}]},
    "gemini python": {"parts": [{"function_call": {"name": "book", "args": SEAT}, "text": None}]},
    "langchain": LANGCHAIN,
    "langchain generations": {"generations": [[{"message": {"kwargs": LANGCHAIN}}]]},
    "langgraph state": {"messages": [{"type": "ai", "tool_calls": [{"name": "old"}]}, {"type": "human"}, LANGCHAIN]},
    "vercel": [{"toolCallId": "c1", "toolName": "book", "input": SEAT_TEXT}],
    "vercel parts": {"content": [{"type": "tool-call", "toolCallId": "c1", "toolName": "book", "args": SEAT}]},
    "genai parts": [
        {"role": "assistant", "parts": [{"type": "tool_call", "id": "c1", "name": "book", "arguments": SEAT}]}
    ],
    "openinference": [{"message": {"tool_calls": [{"tool_call": OPENAI}]}}],
}


def mapped(attributes, events=()):
    return map_span(
        Span("a" * 32, "b" * 16, "", "span", 18 * 10**17, 0, False, "", attributes, list(events), {}, "", "")
    )


@pytest.mark.parametrize("shape", SHAPES)
def test_a_tool_call_comes_out_the_same_from_every_shape(shape):
    [call] = find_tool_calls(json.dumps(SHAPES[shape]))

    assert (call["name"], call["arguments"], call["index"]) == ("book", SEAT, 0)
    assert call["id"] in ("c1", "")


def test_broken_arguments_stay_text():
    broken = {"tool_calls": [{"function": {"name": "book", "arguments": '{"seat": "4'}}]}

    assert find_tool_calls(json.dumps(broken))[0]["arguments"] == '{"seat": "4'


def test_the_same_call_made_twice_counts_twice():
    call = {"functionCall": {"name": "roll", "args": {}}}

    assert [found["index"] for found in find_tool_calls(json.dumps({"parts": [call, call]}))] == [0, 1]


@pytest.mark.parametrize(
    "output",
    [
        "call me",
        {"name": "call", "arguments": 1},
        [{"type": "tool-result", "toolName": "toolCall", "input": 1, "output": 2}],
    ],
)
def test_what_is_no_call_is_not_taken_for_one(output):
    assert find_tool_calls(json.dumps(output)) == []


def test_messages_in_genai_events_are_the_input_and_output():
    choice = {"message": json.dumps({"role": "assistant", "tool_calls": [OPENAI]})}
    events = [
        Event("gen_ai.user.message", 0, {"content": "Hi"}),
        Event("gen_ai.choice", 0, choice),
        Event("retry", 0, {}),
    ]

    content = mapped({}, events).content

    assert decode(content["input"]) == [{"role": "user", "content": "Hi"}]
    assert content["tool_calls"][0]["name"] == "book"
    assert [event["name"] for event in content["details"]["events"]] == ["retry"]


def test_the_genai_details_event_is_read_like_attributes():
    event = Event("gen_ai.client.inference.operation.details", 0, {"gen_ai.output.messages": [{"role": "assistant"}]})

    assert mapped({}, [event]).content["output"] == '[{"role":"assistant"}]'


def test_numbered_attributes_are_rebuilt_in_order_with_gaps_closed():
    attributes = {"gen_ai.prompt.10.content": "b", "gen_ai.prompt.2.content": "a", "gen_ai.prompt.2.role": "user"}

    assert decode(mapped(attributes).content["input"]) == [{"content": "a", "role": "user"}, {"content": "b"}]


def test_unknown_attributes_are_kept_but_are_not_metadata():
    content = mapped({"http.status": 200, "langfuse.observation.metadata.plan": "pro"}).content

    assert (content["metadata"], content["details"]["attributes"]) == ({"plan": "pro"}, {"http.status": 200})


@pytest.mark.parametrize(
    ("attributes", "cost"),
    [
        # $0.15, $0.075 and $0.60 for a million input, cached and output tokens.
        ({"gen_ai.request.model": "gpt-4o-mini"}, 0.6 * 0.15 + 0.4 * 0.075 + 0.1 * 0.6),
        ({"gen_ai.request.model": "openai/gpt-4o-mini"}, 0.6 * 0.15 + 0.4 * 0.075 + 0.1 * 0.6),
        ({"gen_ai.request.model": "gpt-4o-mini", "gen_ai.usage.cost": 0}, 0),
        ({"gen_ai.request.model": "our-own-model"}, None),
    ],
)
def test_the_cost_is_the_senders_or_else_the_list_price(attributes, cost):
    tokens = {"input_tokens": 600_000 + 400_000, "cache_read.input_tokens": 400_000, "output_tokens": 100_000}

    row = mapped(attributes | {f"gen_ai.usage.{key}": count for key, count in tokens.items()}).row

    assert row["cost"] == pytest.approx(cost)
    assert (row["input_tokens"], row["usage"]["input"], row["total_tokens"]) == (1_000_000, 600_000, 1_100_000)


words = st.sampled_from(
    [
        "role",
        "content",
        "type",
        "name",
        "message",
        "messages",
        "parts",
        "tool_calls",
        "tool_call",
        "function",
        "tool",
        "input",
        "total",
    ]
)
scalars = (
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | words
    | st.text('a0.[{"')
)
values = st.recursive(
    scalars, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(words, inner, max_size=4), max_leaves=8
)
known = st.sampled_from([*(key for keys in FIELDS.values() for key in keys), *METADATA, *USAGE, *TYPES])
keys = st.builds(
    lambda key, rest: key + rest if key.endswith(".") else key, known, st.sampled_from(["0", "0.a", "a", "input"])
)


@given(st.dictionaries(keys, values | values.map(json.dumps), max_size=25))
def test_no_value_under_any_known_attribute_breaks_the_mapping_or_the_pages(attributes):
    content = mapped(attributes).content

    assert json.loads(dump_json(content)) == content
    for text in (content["input"], content["output"]):
        assert len(preview(text)) <= 200
        assert all(isinstance(message.text, str) for message in chat(decode(text)))


@pytest.mark.parametrize(
    ("value", "shown"),
    [
        (
            {"messages": [{"role": "system", "content": "Be brief"}, {"role": "user", "content": "Hi\nthere"}]},
            "Hi there",
        ),
        ([{"role": "assistant", "parts": [{"type": "text", "content": "こん"}]}], "こん"),
        (SHAPES["openai response"], 'book({"seat":"4A"})'),
        ({"city": "Lisbon", "days": 2}, "city: Lisbon · days: 2"),
    ],
)
def test_a_preview_shows_the_text_and_not_the_json_around_it(value, shown):
    assert preview(json.dumps(value)) == shown


def test_a_preview_of_json_that_was_cut_off_still_shows_text():
    assert preview('{"messages": [{"role": "user", "content": "A long quest') == "A long quest"
