"""Each protocol's requests and answers, through the real SDKs."""

import pytest

from evalhub.llm.providers import Endpoint, Request, complete, without_images
from evalhub.llm.providers.openai_chat import limit_name
from evalhub.work.calls import CallError
from tests.support.listener import KEY, Answer, chat, claude, failure, response

pytestmark = pytest.mark.without_database

TEXT = {"type": "text", "text": "Yes."}
PIXELS = "iVBORw0KGgo" + "A+9/" * 50_000 + "="
INLINE = f"data:image/png;base64,{PIXELS}"
ENGLISH = "The parcel left our warehouse on Monday and should reach you within 3 days. "


@pytest.fixture
def call(provider):
    def send(answer, content="Good?", *, adapter="openai", responses=False, model="model", **options):
        provider.respond = answer if callable(answer) else lambda request: answer
        endpoint = Endpoint(adapter, provider.url, "", KEY, (), responses)
        return complete(endpoint, Request(model, [{"role": "user", "content": content}], **options))

    return send


def image(url):
    return {"type": "image_url", "image_url": {"url": url}}


def counted(tokens, **fields):
    return chat("Yes.").having(usage={"prompt_tokens": tokens, "completion_tokens": 5}, **fields)


@pytest.mark.parametrize("finish", ["stop", "STOP", "eos", "tool_calls", None])
def test_a_whole_answer_has_no_problem(call, finish):
    reply = call(chat("Yes.", finish=finish))
    assert (reply.text, reply.problem, reply.error) == ("Yes.", "", None)


@pytest.mark.parametrize(
    ("options", "answer", "problem"),
    [
        ({"adapter": "anthropic"}, claude(TEXT, stop="schema_enforcement_failed"), "did not match the schema"),
        ({"adapter": "anthropic"}, claude(TEXT, stop="pause_turn"), "pause_turn"),
        ({"adapter": "anthropic"}, claude(TEXT, stop="model_context_window_exceeded"), "context length"),
        ({"adapter": "anthropic"}, claude(TEXT, stop="refusal"), "refused"),
        ({}, chat("Yes.", finish="model_length"), "context length"),
        ({}, chat("Yes.", finish="something_new"), "something_new"),
        ({}, chat(None, finish="function_call_filter: MALFORMED_FUNCTION_CALL"), "did not match the schema"),
        ({}, Answer({"choices": [{"finish_reason": "content_filter: PROHIBITED_CONTENT", "index": 0}]}), "refused"),
        ({}, Answer({"choices": [{"finish_reason": "stop", "native_finish_reason": "SAFETY"}]}), "refused"),
        (
            {},
            Answer(
                {"choices": [], "prompt_filter_results": [{"content_filter_results": {"hate": {"filtered": True}}}]}
            ),
            "refused",
        ),
        *(
            ({"responses": True}, response("Yes.", status="incomplete", incomplete_details={"reason": reason}), problem)
            for reason, problem in [("max_output_tokens", "token limit"), ("content_filter", "refused"), (None, "stop")]
        ),
        (
            {"responses": True},
            response({"type": "message", "content": [{"type": "refusal", "refusal": "No"}]}),
            "refus",
        ),
    ],
)
def test_any_other_ending_is_a_problem(call, options, answer, problem):
    assert problem in call(answer, **options).problem


@pytest.mark.parametrize(("code", "tries"), [("server_error", 8), ("rate_limit_exceeded", 8), ("bio_policy", 1)])
def test_a_failed_response_is_tried_again_if_its_cause_passes(call, code, tries):
    error = call(response(status="failed", error={"code": code, "message": "It failed."}), responses=True).error
    assert ("It failed." in str(error), error.tries) == (True, tries)


def test_a_responses_reasoning_and_commentary_are_not_its_text(call):
    aside = {"type": "message", "phase": "commentary", "content": [{"type": "output_text", "text": "Let me see."}]}
    assert call(response({"type": "reasoning", "summary": []}, aside, "Yes."), responses=True).text == "Yes."


@pytest.mark.parametrize(
    ("adapter", "url", "model", "name"),
    [
        ("openai", "http://localhost:11434/v1", "llama3.2", "max_tokens"),
        ("openai", "http://localhost:11434/v1", "gpt-oss:20b", "max_tokens"),
        ("openai", "http://localhost:4000", "openai/gpt-5-mini", "max_completion_tokens"),
        ("openai", "", "gpt-4o", "max_completion_tokens"),
        ("openai", "https://api.openai.com/v1/", "gpt-4o", "max_completion_tokens"),
        ("azure", "https://shop.openai.azure.com", "my-judge", "max_completion_tokens"),
    ],
)
def test_the_token_limit_has_the_name_that_the_server_reads(adapter, url, model, name):
    assert limit_name(Endpoint(adapter, url, "", KEY, ()), model) == name


@pytest.mark.parametrize(
    ("model", "refused", "taken", "refusal"),
    [
        (
            "alias",
            "max_tokens",
            "max_completion_tokens",
            failure(400, "Unsupported parameter: 'max_tokens' is not supported. Use 'max_completion_tokens' instead."),
        ),
        (
            "o3",
            "max_completion_tokens",
            "max_tokens",
            Answer({"detail": [{"type": "extra_forbidden", "loc": ["body", "max_completion_tokens"]}]}, 422),
        ),
    ],
)
def test_a_refused_name_of_the_token_limit_is_sent_once(call, provider, model, refused, taken, refusal):
    for _ in range(2):
        reply = call(lambda request: refusal if refused in request.body else chat("Yes."), model=model, max_tokens=50)

    limits = [{key: value for key, value in r.body.items() if key.startswith("max_")} for r in provider.requests]
    assert (reply.text, limits) == ("Yes.", [{refused: 50}, {taken: 50}, {taken: 50}])


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        pytest.param(ENGLISH * 800, counted(2050), id="half of the context"),
        pytest.param(ENGLISH * 330, counted(4096), id="a little too long"),
        pytest.param(ENGLISH * 800, counted(3000), id="an odd context length"),
        pytest.param(ENGLISH * 800, counted(40, system_fingerprint="fp_ollama"), id="messages dropped"),
        pytest.param("x" * 60_000, counted(2050), id="no spaces"),
        pytest.param("荷物は月曜日に倉庫を出発しました。" * 1200, counted(4096), id="Japanese"),
        pytest.param("พัสดุออกจากคลังสินค้าเมื่อวันจันทร์" * 600, counted(2050), id="Thai"),
    ],
)
def test_a_prompt_that_was_cut_is_an_error_that_names_the_context_length(call, text, answer):
    error = call(answer, text).error
    assert ("context length" in str(error), error.tries, error.blocks) == (True, 1, "")


@pytest.mark.parametrize(
    ("content", "answer"),
    [
        pytest.param(ENGLISH * 800, counted(13_600), id="all of it"),
        pytest.param(ENGLISH * 120, counted(2050), id="that count by chance"),
        pytest.param(ENGLISH * 800, counted(0), id="no count"),
        pytest.param(ENGLISH * 800, counted(1), id="a placeholder"),
        pytest.param(ENGLISH * 800, chat("Yes.", usage=False), id="no usage"),
        pytest.param(("-" * 120 + " " * 200 + "\n") * 200, counted(1100), id="rules and padding"),
        pytest.param("पार्सल सोमवार को गोदाम से निकला। " * 500, counted(4096), id="Hindi"),
        pytest.param([TEXT, image(INLINE)], counted(2050), id="an image"),
        pytest.param(
            ENGLISH * 800,
            chat("Yes.").having(usage={"input_tokens": 2050, "cache_read_input_tokens": 11_500, "output_tokens": 5}),
            id="the rest was cached",
        ),
    ],
)
def test_a_prompt_that_may_have_been_read_whole_is_not(call, content, answer):
    assert call(answer, content).error is None


@pytest.fixture
def parts(listener):
    return [TEXT, image(INLINE), {"type": "text", "text": "\n"}, image(f"{listener.url}/cat.png")]


@pytest.mark.parametrize("adapter", ["openai", "azure", "google-ai-studio"])
def test_chat_completions_get_images_as_parts_and_none_is_fetched(call, provider, listener, parts, adapter):
    call(chat("Yes."), parts, adapter=adapter)
    assert (provider.prompts, listener.requests) == ([parts], [])


def test_the_responses_api_gets_input_images(call, provider, listener, parts):
    call(response("Yes."), parts, responses=True)

    assert provider.requests[0].body["input"][0]["content"] == [
        {"type": "input_text", "text": "Yes."},
        {"type": "input_image", "image_url": INLINE, "detail": "auto"},
        {"type": "input_text", "text": "\n"},
        {"type": "input_image", "image_url": f"{listener.url}/cat.png", "detail": "auto"},
    ]


def test_anthropic_gets_image_blocks_and_no_blank_text(call, provider, listener, parts):
    call(claude(TEXT), [*parts, image("data:image/JPG;name=a.jpg;base64,AAAA")], adapter="anthropic")

    assert provider.prompts[0] == [
        TEXT,
        {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PIXELS}},
        {"type": "image", "source": {"type": "url", "url": f"{listener.url}/cat.png"}},
        {"type": "image", "source": {"type": "base64", "media_type": "image/jpeg", "data": "AAAA"}},
    ]


def test_no_image_data_is_left_in_a_kept_prompt_an_answer_or_an_error(call, listener, parts):
    assert without_images([{"role": "user", "content": parts}]) == [
        {"role": "user", "content": f"Yes.[image/png, 150,008 bytes]\n[image at {listener.url}/cat.png]"}
    ]
    assert PIXELS[:20] not in call(chat("Yes.").having(prompt=INLINE), parts).raw
    with pytest.raises(CallError, match=r"Invalid image data:image/png;base64,… in message 1"):
        call(failure(400, f"Invalid image {INLINE} in message 1"), parts)


def test_a_reply_is_untouched_by_the_words_of_a_key_or_a_header(provider):
    provider.respond = lambda request: chat("The production outage broke anything.")
    endpoint = Endpoint("openai", provider.url, "", "anything", (("X-Environment", "production"),))

    reply = complete(endpoint, Request("model", [{"role": "user", "content": "Why?"}]))

    assert reply.text == "The production outage broke anything."


def test_an_error_inside_an_answer_does_not_repeat_the_key(call):
    reply = call(Answer({"error": {"code": 502, "message": f"No such key: {KEY}"}}))

    assert "No such key: [secret]" in str(reply.error)
    assert KEY not in reply.raw
