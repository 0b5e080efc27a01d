"""What a judge is shown, and when it is not asked at all."""

import json
import time

import pytest

from evaluators.contract.samples import Sample
from evaluators.gallery import templates
from evaluators.judges import Judge, NothingToJudgeError
from tests.support.api import judge_body
from tests.support.spans import span

PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAAB"
IMAGE = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PNG}"}}
JUDGES = {key: one.definitions["JUDGE"].program for key, one in templates().items() if "JUDGE" in one.definitions}
CALL = {"id": "c", "type": "function", "function": {"name": "look", "arguments": '{"order": "ARGUMENT"}'}}


def taking(source, path=None):
    return {"prompt": "{{it}}", "variableMapping": [{"variable": "it", "source": source, "jsonPath": path}]}


def shown(context, source, path=None):
    return Judge.from_json(judge_body(**taking(source, path))).render(Sample.from_context(context))[-1]["content"]


@pytest.mark.without_database
@pytest.mark.parametrize("key", JUDGES)
def test_a_template_is_shown_what_it_is_about_once_although_the_input_holds_the_whole_run(key):
    run = [
        {"role": "user", "content": "QUESTION"},
        {"role": "assistant", "tool_calls": [CALL]},
        {"role": "tool", "tool_call_id": "c", "content": "RESULT"},
        {"role": "assistant", "content": "REPLY"},
    ]
    observation = {"input": run, "output": "REPLY", "metadata": {"context": "CONTEXT"}}
    sample = Sample.from_context({"observation": observation, "experiment": {"itemExpectedOutput": "EXPECTED"}})
    holds = {
        "question": ["QUESTION"],
        "reply": ["REPLY"],
        "trajectory": ["ARGUMENT", "RESULT"],
        "conversation": ["QUESTION", "ARGUMENT", "RESULT", "REPLY"],
        "context": ["CONTEXT"],
        "expected_output": ["EXPECTED"],
    }

    prompt = JUDGES[key].render(sample)[-1]["content"]

    wanted = {word for variable in JUDGES[key].variables for word in holds[variable]}
    assert {word: prompt.count(word) for words in holds.values() for word in words if word in prompt} == dict.fromkeys(
        wanted, 1
    )


def test_a_judge_of_a_session_sees_each_turn_once(api, work, provider, later):
    provider.connect(api)
    api.rule(api.judge(**JUDGES["user_frustration"].to_json() | {"outputDefinition": {"dataType": "BOOLEAN"}}), target="session")  # fmt: skip
    history = []
    for number, question in enumerate(["Where is it?", "Still nothing.", "This is useless!"]):
        history.append({"role": "user", "content": question})
        root = span(session="s", start=time.time() - 60 + number, input=question, output=f"Sorry {number}")
        call = span(parent=root, start=time.time() - 59.5 + number, type="generation", input=history, output=f"Sorry {number}")  # fmt: skip
        api.ingest(root, call)
        history.append({"role": "assistant", "content": f"Sorry {number}"})
    work()
    later(3600)
    work()

    [prompt] = provider.prompts
    assert [prompt.count(message["content"]) for message in history] == [1] * 6


@pytest.mark.without_database
def test_threads_have_langfuses_shape():
    context = {"observation": {"input": [{"role": "user", "content": "Hi"}], "output": {"tool_calls": [CALL]}}}
    call = {"type": "tool_call", "id": "c", "name": "look", "arguments": {"order": "ARGUMENT"}}
    messages = [{"role": "user", "parts": [{"type": "text", "content": "Hi"}]}, {"role": "assistant", "parts": [call]}]

    assert json.loads(shown(context, "threads")) == [{"messages": messages}]
    assert [json.loads(shown(context, "threads", path)) for path in ("$[0].messages", "$[-1:].messages")] == [
        messages
    ] * 2


@pytest.mark.without_database
def test_a_path_leads_into_a_reply_that_is_json():
    assert (
        shown({"observation": {"output": {"role": "assistant", "content": '{"a": "東京"}'}}}, "reply", "$.a") == "東京"
    )


@pytest.mark.without_database
@pytest.mark.parametrize(
    ("source", "path"),
    [("question", None), ("conversation", None), ("threads", None), ("input", None), ("input", "$..url")],
)
def test_an_image_goes_as_an_image_and_never_as_text(source, path):
    context = {"observation": {"input": [{"role": "user", "content": [{"type": "text", "text": "What?"}, IMAGE]}]}}

    text, mark, image = shown(context, source, path)

    assert "[image 1]" in text["text"]
    assert PNG not in text["text"]
    assert (mark, image) == ({"type": "text", "text": "[image 1]"}, IMAGE)


@pytest.mark.without_database
def test_an_applications_own_record_with_an_address_stays_as_it_is():
    record = {"type": "image", "url": "https://example.com/a.png", "caption": "A square"}

    assert json.loads(shown({"observation": {"output": record}}, "output")) == record


@pytest.mark.parametrize(
    ("source", "context", "reason"),
    [
        ("reply", {}, "the reply is missing or empty"),
        (
            "reply",
            {"observation": {"output": [{"role": "assistant", "content": " "}]}},
            "the reply is missing or empty",
        ),
        (
            "reply",
            {"observation": {"output": {"role": "assistant", "tool_calls": [CALL]}}},
            "this step only calls tools",
        ),
        ("question", {"observation": {"output": "Hello"}}, "the question is missing or empty"),
        ("conversation", {"trace": [{"name": "empty"}]}, "the conversation is missing or empty"),
        ("output", {"observation": {"input": "Hi"}}, "the output is missing or empty"),
        ("input", {}, "all of the prompt's variables are empty"),
        ("expected_output", {"experiment": {}}, "the expected output is missing or empty"),
    ],
)
def test_with_nothing_to_judge_no_call_is_made(api, provider, source, context, reason):
    provider.connect(api)

    run = api.call("POST", "/api/v1/test-runs", {"evaluator": judge_body(**taking(source)), "context": context})

    assert (run["status"], run["skipReason"]) == ("SKIPPED", f"There is nothing to judge: {reason}.")
    assert provider.requests == []


@pytest.mark.without_database
def test_that_no_tool_was_used_is_something_to_judge():
    assert shown({"observation": {"output": "Hello"}}, "trajectory") == "[]"


@pytest.mark.without_database
def test_a_question_whose_image_was_not_sent_is_not_judged_without_it():
    absent = {"type": "image_url", "image_url": {"url": "__REDACTED__"}}

    with pytest.raises(NothingToJudgeError, match="image that was not sent"):
        shown(
            {"observation": {"input": [{"role": "user", "content": [{"type": "text", "text": "What?"}, absent]}]}},
            "question",
        )
