"""Bedrock and Vertex, through their real SDKs and against loopback servers that give the documented answers."""

import base64
import json
import os
from urllib.parse import parse_qs

import pytest
from cryptography.hazmat.primitives.asymmetric import rsa
from pytest_django.asserts import assertContains, assertNotContains

from evalhub.llm.models import Connection
from evalhub.llm.providers import Endpoint, Request, bedrock_converse, cloud_keys, complete, failures, vertex_gemini
from evalhub.llm.providers.cloud_keys import BEDROCK, CLOUDS, VERTEX
from evalhub.llm.services import find_model
from evalhub.work.calls import MAX_ATTEMPTS, CallError
from scoring.experiments.performing import run_prompt
from tests.support.company import company_network, private_pem
from tests.support.listener import CONNECTIONS, Answer

pytestmark = pytest.mark.without_database

SECRET, TOKEN = "secret/access+key-0123456789", "ya29.token-of-the-account"
AWS_KEY = json.dumps({"accessKeyId": "AKIAOFTHEPROJECT", "secretAccessKey": SECRET})
MODELS = {BEDROCK: "us.anthropic.claude-haiku-4-5-20251001-v1:0", VERTEX: "gemini-2.5-flash"}
VERDICT = {"reasoning": "Fine.", "score": True}
PIXELS = b"\x89PNG\xfb\xff\xfe"
ADD = "/project/shop/llm/connection/add/"


@pytest.fixture(autouse=True)
def _no_cloud(monkeypatch):
    """The SDKs find nothing of this machine's, and ask no metadata service."""
    for name in [name for name in os.environ if name.startswith(("AWS_", "GOOGLE_"))]:
        monkeypatch.delenv(name)
    for name in ("AWS_EC2_METADATA_DISABLED", "NO_GCE_CHECK"):
        monkeypatch.setenv(name, "true")
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"):
        monkeypatch.setenv(name, os.devnull)


@pytest.fixture(scope="module")
def pem():
    return private_pem(rsa.generate_private_key(65537, 1024))


@pytest.fixture
def account(listener, pem):
    """A service account's key file. `listener` is its token service."""
    listener.respond = lambda request: Answer({"access_token": TOKEN, "expires_in": 3600, "token_type": "Bearer"})
    vertex_gemini._identity.cache_clear()
    fields = {"type": "service_account", "project_id": "acme", "client_email": "judge@acme.example", "private_key": pem}
    return lambda **changes: json.dumps(fields | {"token_uri": f"{listener.url}/token"} | changes, indent=2)


@pytest.fixture
def body(provider, account):
    def make(adapter, **fields):
        key, config = (
            (AWS_KEY, {"region": "eu-west-1"}) if adapter == BEDROCK else (account(), {"location": "europe-west4"})
        )
        usual = {"provider": "cloud", "adapter": adapter, "secretKey": key, "config": config, "baseURL": provider.url}
        return usual | {"customModels": [MODELS[adapter]]} | fields

    return make


@pytest.fixture
def call(provider, account):
    def send(adapter, answer, content="Good?", *, url=provider.url, key=None, model=None):
        provider.respond = lambda request: answer
        key = key or (AWS_KEY if adapter == BEDROCK else account())
        messages = [{"role": "user", "content": content}]
        return complete(
            Endpoint(adapter, url, "", key, (), region="eu-west-1"), Request(model or MODELS[adapter], messages)
        )

    return send


def converse(*blocks, stop="end_turn"):
    usage = {"inputTokens": 1000, "outputTokens": 100, "cacheReadInputTokens": 500, "totalTokens": 1600}
    message = {"role": "assistant", "content": blocks}
    return Answer({"output": {"message": message}, "stopReason": stop, "usage": usage, "metrics": {"latencyMs": 5}})


def generated(*parts, finish="STOP"):
    usage = {"promptTokenCount": 1000, "candidatesTokenCount": 100, "thoughtsTokenCount": 50, "totalTokenCount": 1150}
    candidate = {"content": {"role": "model", "parts": parts}, "finishReason": finish}
    return Answer({"candidates": [candidate], "usageMetadata": usage, "modelVersion": MODELS[VERTEX]})


def aws_failure(status, kind, message):
    return Answer({"message": message}, status, {"x-amzn-ErrorType": f"{kind}:http://internal.amazon.com/coral/"})


def google_failure(status, name, message, reason=""):
    return Answer(
        {"error": {"code": status, "message": message, "status": name, "details": [{"reason": reason}]}}, status
    )


def image(url):
    return {"type": "image_url", "image_url": {"url": url}}


GOOD = {BEDROCK: converse({"text": json.dumps(VERDICT)}), VERTEX: generated({"text": json.dumps(VERDICT)})}
PROMPT = [{"role": "system", "content": "Be fair."}, {"role": "user", "content": "{{output}}"}]


def test_a_bedrock_judge_is_signed_priced_and_falls_back_to_a_tool(api, provider, body, monkeypatch):
    monkeypatch.setenv("AWS_BEARER_TOKEN_BEDROCK", "of-the-host")
    api.call("PUT", CONNECTIONS, body(BEDROCK, extraHeaders={"X-Team": "blue"}))
    provider.script = [
        converse({"reasoningContent": {"reasoningText": {"text": '{"score": false}'}}}, {"text": json.dumps(VERDICT)}),
        aws_failure(400, "ValidationException", "This model doesn't support the outputConfig field."),
        converse({"toolUse": {"toolUseId": "1", "name": "verdict", "input": VERDICT}}, stop="tool_use"),
    ]

    runs = [api.try_judge(prompt=PROMPT) for _ in range(2)]

    first, _, third = provider.requests
    assert [run["scores"][0]["value"] for run in runs] == [True, True]
    assert first.path == "/model/us.anthropic.claude-haiku-4-5-20251001-v1%3A0/converse"
    assert first.headers["Authorization"].startswith("AWS4-HMAC-SHA256 Credential=AKIAOFTHEPROJECT/")
    assert ("/eu-west-1/bedrock/" in first.headers["Authorization"], first.headers["X-Team"]) == (True, "blue")
    assert first.body["system"] == [{"text": "Be fair."}]
    assert first.body["messages"] == [{"role": "user", "content": [{"text": "ok"}]}]
    schema = json.loads(first.body["outputConfig"]["textFormat"]["structure"]["jsonSchema"]["schema"])
    assert third.body["toolConfig"]["tools"][0]["toolSpec"]["inputSchema"] == {"json": schema}
    assert runs[0]["calls"][0]["cost"] == pytest.approx((1000 * 1.1 + 500 * 0.11 + 100 * 5.5) / 1e6)


def test_a_vertex_judge_gets_one_token_is_priced_and_falls_back_to_a_tool(api, provider, listener, body, monkeypatch):
    monkeypatch.setenv("GOOGLE_API_KEY", "of-the-host")
    api.call("PUT", CONNECTIONS, body(VERTEX))
    provider.script = [
        generated({"text": '{"score": false}', "thought": True}, {"text": json.dumps(VERDICT)}),
        google_failure(
            400, "INVALID_ARGUMENT", "Unable to submit request because controlled generation is not supported."
        ),
        generated({"functionCall": {"name": "verdict", "args": VERDICT}}),
    ]

    runs = [api.try_judge(prompt=PROMPT) for _ in range(2)]

    (first, _, third), [asked] = provider.requests, listener.requests
    assert [run["scores"][0]["value"] for run in runs] == [True, True]
    assert parse_qs(asked.raw.decode())["grant_type"] == ["urn:ietf:params:oauth:grant-type:jwt-bearer"]
    assert (
        first.path
        == "/v1/projects/acme/locations/europe-west4/publishers/google/models/gemini-2.5-flash:generateContent"
    )
    assert (first.headers["Authorization"], first.headers["x-goog-api-key"]) == (f"Bearer {TOKEN}", None)
    assert first.body["systemInstruction"]["parts"] == [{"text": "Be fair."}]
    assert first.body["generationConfig"]["responseJsonSchema"]["required"] == ["reasoning", "score"]
    assert third.body["toolConfig"]["functionCallingConfig"]["mode"] == "ANY"
    assert runs[0]["calls"][0]["cost"] == pytest.approx((1000 * 0.3 + 150 * 2.5) / 1e6)


@pytest.mark.parametrize(("adapter", "options"), [(BEDROCK, "inferenceConfig"), (VERTEX, "generationConfig")])
def test_an_experiments_prompt_is_sent_in_turns_that_alternate(api, project, provider, body, adapter, options):
    api.call("PUT", CONNECTIONS, body(adapter))
    provider.script = [GOOD[adapter]]
    said = [("user", "a"), ("user", "{{n}}"), ("assistant", "c"), ("user", " "), ("user", "d")]
    content = [{"role": role, "content": text} for role, text in said]
    task = {"content": content, "prompt": "p", "version": 1, "temperature": 0, "max_tokens": 9}

    outcome = run_prompt(task, find_model(project.pk), {"n": "日本"})

    sent = provider.requests[0].body
    turns = [turn.get("content") or turn["parts"] for turn in sent.get("messages") or sent["contents"]]
    assert [[part["text"] for part in turn] for turn in turns] == [["a", "日本"], ["c"], ["d"]]
    assert sorted(sent[options].values()) == [0, 9]
    assert (json.loads(outcome.output), json.loads(outcome.attributes["usage_details"])["input"]) == (VERDICT, 1000)


def test_images_go_as_data_and_only_vertex_takes_a_web_address(call, provider):
    inline = image(f"data:image/png;base64,{base64.b64encode(PIXELS).decode()}")
    call(BEDROCK, GOOD[BEDROCK], [inline])
    call(VERTEX, GOOD[VERTEX], [inline, image("https://images.example/a.webp?b")])
    for adapter, url in [(BEDROCK, "https://images.example/a.png"), (VERTEX, "gs://bucket/a.png")]:
        with pytest.raises(CallError, match="only as data"):
            call(adapter, GOOD[adapter], [image(url)])

    aws, google = (request.body for request in provider.requests)
    [block], (data, address) = aws["messages"][0]["content"], google["contents"][0]["parts"]
    assert (block["image"]["format"], base64.b64decode(block["image"]["source"]["bytes"])) == ("png", PIXELS)
    assert base64.urlsafe_b64decode(data["inlineData"]["data"]) == PIXELS
    assert sorted(address["fileData"].values()) == ["https://images.example/a.webp?b", "image/webp"]


def test_the_documented_errors_are_tried_again_or_block_or_cost_one_item(call, provider):
    again, item = (MAX_ATTEMPTS, ""), (1, "")
    key, model, credit, account = (
        (1, code) for code in (failures.BAD_KEY, failures.NO_MODEL, failures.NO_CREDIT, failures.NOT_READY)
    )
    cases = [
        (aws_failure(429, "ThrottlingException", "Too many tokens, please wait before trying again."), again),
        (aws_failure(429, "ModelNotReadyException", "The model is not ready."), again),
        (aws_failure(400, "ServiceQuotaExceededException", "Your request exceeds the service quota."), again),
        (aws_failure(408, "ModelTimeoutException", "The request took too long."), again),
        (aws_failure(424, "ModelErrorException", "The model failed."), again),
        (aws_failure(503, "ServiceUnavailableException", "Bedrock is unable to process your request."), again),
        (
            aws_failure(403, "UnrecognizedClientException", "The security token included in the request is invalid."),
            key,
        ),
        (aws_failure(403, "InvalidSignatureException", f"The signature does not match {SECRET}."), key),
        (aws_failure(403, "AccessDeniedException", "User is not authorized to perform: bedrock:InvokeModel"), key),
        (
            aws_failure(
                403, "AccessDeniedException", "You don't have access to the model with the specified model ID."
            ),
            model,
        ),
        (
            aws_failure(403, "AccessDeniedException", "Model access is denied due to INVALID_PAYMENT_INSTRUMENT."),
            credit,
        ),
        (aws_failure(404, "ResourceNotFoundException", "Model use case details have not been submitted."), account),
        (aws_failure(404, "ResourceNotFoundException", "This model version has reached the end of its life."), model),
        (aws_failure(400, "ValidationException", "The provided model identifier is invalid."), model),
        (
            aws_failure(
                400, "ValidationException", "Invocation of model ID x with on-demand throughput isn’t supported."
            ),
            model,
        ),
        (aws_failure(400, "ValidationException", "Input is too long for requested model."), item),
        (google_failure(429, "RESOURCE_EXHAUSTED", "Resource exhausted. Please try again later."), again),
        (google_failure(504, "DEADLINE_EXCEEDED", "Deadline expired."), again),
        (google_failure(401, "UNAUTHENTICATED", f"Request had invalid authentication credentials: {TOKEN}."), key),
        (google_failure(403, "PERMISSION_DENIED", "Permission 'aiplatform.endpoints.predict' denied."), key),
        (google_failure(403, "PERMISSION_DENIED", "Vertex AI API has not been used.", "SERVICE_DISABLED"), account),
        (google_failure(403, "PERMISSION_DENIED", "This API method requires billing to be enabled."), credit),
        (google_failure(404, "NOT_FOUND", "Publisher Model was not found."), model),
        (google_failure(400, "INVALID_ARGUMENT", "The input token count exceeds the maximum number of tokens."), item),
    ]
    for answer, sorted_as in cases:
        with pytest.raises(CallError) as raised:
            call(BEDROCK if answer.headers else VERTEX, answer)
        assert (raised.value.tries, raised.value.blocks) == sorted_as, answer
        assert SECRET not in str(raised.value)
        assert TOKEN not in str(raised.value)
    assert len(provider.requests) == len(cases)


def test_an_answer_that_is_not_whole_has_a_problem(call):
    blocked = Answer({"promptFeedback": {"blockReason": "PROHIBITED_CONTENT"}, "usageMetadata": {}})
    for adapter, answer, words in [
        (BEDROCK, converse(stop="max_tokens"), "token limit"),
        (BEDROCK, converse(stop="guardrail_intervened"), "refused"),
        (BEDROCK, converse(stop="malformed_tool_use"), "schema"),
        (VERTEX, generated(finish="MAX_TOKENS"), "token limit"),
        (VERTEX, generated(finish="OTHER"), "stopped"),
        (VERTEX, blocked, "refused"),
    ]:
        assert words in call(adapter, answer).problem
    assert all("not one of a chat model" in str(call(adapter, Answer("<html>")).error) for adapter in CLOUDS)


def test_a_refused_service_account_blocks_and_a_token_service_that_is_down_does_not(call, listener, provider):
    listener.script = [Answer({"error": "invalid_grant", "error_description": "Invalid JWT"}, 400), Answer("", 503)]

    for sorted_as, words in [
        ((1, failures.BAD_KEY), r"for the key: invalid_grant: Invalid JWT\. Check .* a new key file\.$"),
        ((MAX_ATTEMPTS, ""), "answered 503"),
    ]:
        with pytest.raises(CallError, match=words) as raised:
            call(VERTEX, GOOD[VERTEX])
        assert (raised.value.tries, raised.value.blocks) == sorted_as
    assert provider.requests == []


def test_a_models_name_cannot_lead_elsewhere_at_vertex(call, provider):
    for name in (
        "../../x",
        "gemini:delete#",
        "projects/other/locations/global/publishers/google/models/g",
        "claude-x@1",
    ):
        with pytest.raises(CallError, match="calls Gemini models"):
            call(VERTEX, GOOD[VERTEX], model=name)
    assert provider.requests == []


@pytest.mark.parametrize("adapter", CLOUDS)
def test_the_sdks_use_the_proxy_and_its_authority_and_reach_nothing_private(
    call, adapter, tmp_path, monkeypatch, settings
):
    with company_network(tmp_path, monkeypatch) as network:
        network.target.script, url = [GOOD[adapter]], f"https://localhost:{network.target.server_port}"
        with pytest.raises(CallError, match="EVALHUB_ALLOWED_PRIVATE_HOSTS"):
            call(adapter, None, url=url)
        settings.ALLOWED_PRIVATE_HOSTS = ["127.0.0.1", "localhost"]
        assert json.loads(call(adapter, None, url=url).text) == VERDICT
    assert [request.path for request in network.proxy.requests] == [url.removeprefix("https://")]


def test_a_connection_that_cannot_work_or_asks_too_much_is_refused(api, body, account, listener, tmp_path):
    external = {"type": "external_account", "token_url": listener.url, "credential_source": {"file": str(tmp_path)}}
    for adapter, fields, words in [
        (BEDROCK, {"config": None}, "Give the region"),
        (BEDROCK, {"config": {"region": "a.example/"}}, "Give the region"),
        (VERTEX, {"config": {"location": "a.example#"}}, "Give the location"),
        (BEDROCK, {"secretKey": ""}, "Bedrock needs"),
        (BEDROCK, {"secretKey": '{"accessKeyId": "a", "secretAccessKey": ""}'}, "Bedrock needs"),
        (BEDROCK, {"secretKey": '{"roleArn": "a"}'}, "Bedrock needs"),
        (VERTEX, {"secretKey": str(tmp_path)}, "service account"),
        (VERTEX, {"secretKey": account(**external)}, "service account"),
        (VERTEX, {"secretKey": account(private_key="x")}, "private_key"),
        (VERTEX, {"secretKey": account(token_uri=f"http://localhost:{listener.server_port}/")}, "token_uri"),
        *(
            (name, {"secretKey": one.server_identity}, "EVALHUB_CLOUD_IDENTITY_PROJECTS")
            for name, one in CLOUDS.items()
        ),
    ]:
        assert words in str(api.refusal("PUT", CONNECTIONS, body(adapter, **fields)))
    assert (Connection.objects.count(), listener.requests) == (0, [])


@pytest.mark.parametrize(("adapter", "signature"), [(BEDROCK, "AKIAOFTHEHOST"), (VERTEX, TOKEN)])
def test_the_servers_identity_serves_while_it_is_allowed_and_goes_only_to_the_provider(
    api, provider, body, account, adapter, signature, settings, monkeypatch, tmp_path
):
    (key_file := tmp_path / "key.json").write_text(account())
    environment = {
        "AWS_ACCESS_KEY_ID": "AKIAOFTHEHOST",
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_ENDPOINT_URL": provider.url,
    }
    environment |= {"GOOGLE_APPLICATION_CREDENTIALS": str(key_file), "GOOGLE_VERTEX_BASE_URL": provider.url}
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    for remembered in (bedrock_converse._session, bedrock_converse._client, vertex_gemini._client):
        remembered.cache_clear()
    settings.CLOUD_IDENTITY_PROJECTS, provider.script = ["shop"], [GOOD[adapter]]
    borrowing = body(adapter, secretKey=CLOUDS[adapter].server_identity, baseURL=None)

    for more in ({"baseURL": provider.url}, {"extraHeaders": {"X-Goog-User-Project": "other"}}):
        assert "only to the provider" in str(api.refusal("PUT", CONNECTIONS, borrowing | more))
    api.call("PUT", CONNECTIONS, borrowing)
    assert api.try_judge()["scores"][0]["value"] is True
    settings.CLOUD_IDENTITY_PROJECTS = ["other"]
    assert "EVALHUB_CLOUD_IDENTITY_PROJECTS" in api.try_judge()["error"]["message"]
    [request] = provider.requests
    assert signature in request.headers["Authorization"]


@pytest.mark.parametrize("adapter", CLOUDS)
def test_a_missing_extra_is_named(api, body, call, adapter, monkeypatch):
    monkeypatch.setitem(cloud_keys.CLOUDS, adapter, CLOUDS[adapter]._replace(module="absent.package"))
    extra = f"django-evalhub[{CLOUDS[adapter].extra}]"

    assert extra in str(api.refusal("PUT", CONNECTIONS, body(adapter)))
    with pytest.raises(CallError) as raised:
        call(adapter, GOOD[adapter])
    assert (extra in str(raised.value), bool(raised.value.blocks)) == (True, True)


def test_the_form_takes_each_kind_of_key_tests_it_and_never_shows_it(api, editor, provider, account, pem):
    kinds = [
        (BEDROCK, {"access_key_id": "AKIATYPED", "key": SECRET}, "Credential=AKIATYPED/"),
        (BEDROCK, {"key": "ABSKbedrockapikey="}, "Bearer ABSKbedrockapikey="),
        (VERTEX, {"key": account().replace("\n", "")}, TOKEN),
    ]
    for number, (adapter, key, signature) in enumerate(kinds):
        typed = {"provider": number, "adapter": adapter, "base_url": provider.url, "region": "eu-west-1"}
        typed |= {"model_names": MODELS[adapter], "concurrency": 8}
        provider.script = [GOOD[adapter]]
        assert editor.post(ADD, typed | key).status_code == 302
        page = f"/project/shop{Connection.objects.last().get_absolute_url()}"

        assertContains(editor.post(page, typed | {"test": "1"}), "It works")
        assert signature in provider.requests[-1].headers["Authorization"]
        assertContains(shown := editor.get(page), 'value="eu-west-1"')
        for secret in (SECRET, "ABSKbedrock", pem.splitlines()[1]):
            assertNotContains(shown, secret)
            assert secret not in str([api.call("GET", CONNECTIONS), list(Connection.objects.values())])
