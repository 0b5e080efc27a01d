"""Amazon Bedrock's Converse API, through boto3. That is an optional extra, so it is imported where it is used."""

import base64
import threading
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any, NoReturn

import httpx2

from evalhub.lib.text import dump_json
from evalhub.work.calls import MAX_ATTEMPTS, CallError

from .cloud_keys import BEDROCK, CLOUDS, aws_keys
from .content import Part, inline_image, text_of
from .exchange import TOOL, Endpoint, Mode, Reading, Request
from .failures import BAD_KEY
from .sdks import RequestBuilt, send_built, turns_of

if TYPE_CHECKING:
    from boto3 import Session
    from botocore.awsrequest import AWSPreparedRequest
    from botocore.client import BaseClient

# A session of boto3 serves one thread at a time. Its clients serve many.
_session_lock = threading.Lock()


def send(endpoint: Endpoint, request: Request) -> httpx2.Response:
    return send_built(endpoint, lambda: _converse(endpoint, request))


def _converse(endpoint: Endpoint, request: Request) -> None:
    from botocore.exceptions import BotoCoreError

    keys = _server_keys() if endpoint.key == CLOUDS[BEDROCK].server_identity else aws_keys(endpoint.key)
    try:
        _client(endpoint.region, endpoint.base_url, **keys).converse(**_parameters(request))
    except (BotoCoreError, ValueError) as error:
        raise CallError(endpoint.redact(f"The request cannot be sent to Bedrock: {error}")[:500]) from None


def _parameters(request: Request) -> dict[str, object]:
    system, turns = turns_of(request.messages)
    options = {"temperature": request.temperature, "maxTokens": request.max_tokens}
    parameters: dict[str, object] = {
        "modelId": request.model,
        "messages": [{"role": role, "content": list(map(_block, parts))} for role, parts in turns],
        "inferenceConfig": {name: value for name, value in options.items() if value is not None},
    }
    if system:
        parameters["system"] = [{"text": text} for text in system]
    if request.mode is Mode.SCHEMA:
        shape = {"jsonSchema": {"name": TOOL, "schema": dump_json(request.schema)}}
        parameters["outputConfig"] = {"textFormat": {"type": "json_schema", "structure": shape}}
    elif request.mode is Mode.TOOL:
        tool = {"toolSpec": {"name": TOOL, "inputSchema": {"json": request.schema}}}
        parameters["toolConfig"] = {"tools": [tool], "toolChoice": {"tool": {"name": TOOL}}}
    return parameters


def _block(part: Part) -> Part:
    if part["type"] == "text":
        return {"text": part["text"]}
    if not (image := inline_image(part["image_url"]["url"])):
        raise CallError("Bedrock takes an image only as data, and this one is an address.")
    source = {"bytes": base64.b64decode(image.base64 + "==")}
    return {"image": {"format": image.media_type.removeprefix("image/"), "source": source}}


@cache
def _session() -> "Session":
    from boto3 import Session

    return Session()


@lru_cache(maxsize=32)
def _client(region: str, base_url: str, **keys: str) -> "BaseClient":
    """The way of signing is always stated, or boto3 would prefer a Bedrock API key in the server's environment."""
    from botocore import UNSIGNED
    from botocore.config import Config

    def hand_over(request: "AWSPreparedRequest", **event: object) -> NoReturn:
        bearer = {"Authorization": f"Bearer {keys['apiKey']}"} if "apiKey" in keys else {}
        raise RequestBuilt(
            httpx2.Request("POST", request.url, headers={**request.headers, **bearer}, content=request.body)
        )

    config = Config(signature_version=UNSIGNED if "apiKey" in keys else "v4", retries={"total_max_attempts": 1})
    with _session_lock:
        client = _session().client(
            "bedrock-runtime",
            region_name=region,
            endpoint_url=base_url or None,
            aws_access_key_id=keys.get("accessKeyId"),
            aws_secret_access_key=keys.get("secretAccessKey"),
            aws_session_token=keys.get("sessionToken"),
            config=config,
        )
    client.meta.events.register("before-send", hand_over)
    return client


def _server_keys() -> dict[str, str]:
    """boto3 finds them in the environment, in its files or in the machine's role, and renews them."""
    from botocore.exceptions import BotoCoreError, ClientError

    try:
        with _session_lock:
            found = _session().get_credentials()
        keys = found and found.get_frozen_credentials()
    except (BotoCoreError, ClientError) as error:
        raise CallError(
            f"The server's AWS identity is not available ({type(error).__name__}).", tries=MAX_ATTEMPTS
        ) from None
    if not keys:
        raise CallError("The server has no AWS identity of its own. Enter a key.", blocks=BAD_KEY)
    return {"accessKeyId": keys.access_key, "secretAccessKey": keys.secret_key, "sessionToken": keys.token}


def read(answer: dict[str, Any]) -> Reading:
    blocks = answer["output"].get("message", {}).get("content", [])
    called = [text_of(block["toolUse"]["input"]) for block in blocks if "toolUse" in block]
    return Reading("\n".join(called) or "".join(block.get("text", "") for block in blocks), answer["stopReason"])
