"""Gemini on Vertex AI, through google-genai. That is an optional extra, so it is imported where it is used."""

import base64
import mimetypes
import re
import threading
from collections.abc import Mapping
from functools import lru_cache, partial
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, NoReturn
from urllib.parse import urlsplit

import httpx2

from evalhub.lib import outbound
from evalhub.work.calls import MAX_ATTEMPTS, CallError

from .cloud_keys import CLOUDS, VERTEX, service_account
from .content import Part, inline_image, text_of
from .endings import NO_ANSWER
from .exchange import TOOL, Endpoint, Mode, Reading, Request
from .failures import BAD_KEY, NO_MODEL
from .sdks import RequestBuilt, send_built, turns_of

if TYPE_CHECKING:
    from google.auth.credentials import Credentials
    from google.genai import Client

_SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]
_TOKEN_TIMEOUT_SECONDS = 20
_MEND_KEY = "Check that the service account is enabled and the server's clock is right, or paste a new key file."
_MEND_IDENTITY = "Whoever runs the server can check its Google Cloud credentials and its clock."
# The name becomes a part of the address, and must not lead to another method or to another Google Cloud project.
_MODEL = re.compile(r"(?!.*\.\.)(?:publishers/google/models/|google/)?(?!claude)[-\w.@]+", re.ASCII)
_TUNED_MODEL = re.compile(r"projects/[-\w]+/locations/[-\w]+/endpoints/[-\w]+", re.ASCII)


def send(endpoint: Endpoint, request: Request) -> httpx2.Response:
    return send_built(endpoint, lambda: _generate(endpoint, request))


def _generate(endpoint: Endpoint, request: Request) -> None:
    from google.auth.exceptions import GoogleAuthError, TransportError

    is_borrowed = endpoint.key == CLOUDS[VERTEX].server_identity
    if not (_MODEL.fullmatch(request.model) or (_TUNED_MODEL.fullmatch(request.model) and not is_borrowed)):
        raise CallError("A Vertex connection calls Gemini models, by names such as gemini-2.5-flash.", blocks=NO_MODEL)
    try:
        credentials, project, lock = _identity(endpoint.key)
        with lock:
            if not credentials.valid:
                credentials.refresh(partial(_fetch_token, is_trusted=is_borrowed))
    except (GoogleAuthError, ValueError) as error:
        # After its message, an error of google-auth holds the whole answer or the error that caused it.
        reason = str(error.args[0] if isinstance(error, GoogleAuthError) and error.args else error)
        reason = endpoint.redact(reason).removesuffix(": None")[:300].rstrip(". ")
        said = f"Google gave no token for the {'server' if is_borrowed else 'key'}: {reason}."
        if isinstance(error, TransportError) or getattr(error, "retryable", False):
            raise CallError(said, tries=MAX_ATTEMPTS) from None
        raise CallError(f"{said} {_MEND_IDENTITY if is_borrowed else _MEND_KEY}", blocks=BAD_KEY) from None
    try:
        system, turns = turns_of(request.messages)
        roles = {"user": "user", "assistant": "model"}
        contents: Any = [{"role": roles[role], "parts": list(map(_part, parts))} for role, parts in turns]
        client = _client(credentials.token, project, endpoint.region or "global", endpoint.base_url)
        client.models.generate_content(model=request.model, contents=contents, config=_config(request, system))
    except ValueError as error:
        raise CallError(endpoint.redact(f"The request cannot be sent to Vertex: {error}")[:500]) from None


def _config(request: Request, system: list[str]) -> Any:
    config: dict[str, object] = {
        "system_instruction": system or None,
        "temperature": request.temperature,
        "max_output_tokens": request.max_tokens,
        "automatic_function_calling": {"disable": True},
    }
    if request.mode is Mode.SCHEMA:
        config |= {"response_mime_type": "application/json", "response_json_schema": request.schema}
    elif request.mode is Mode.TOOL:
        config["tools"] = [{"function_declarations": [{"name": TOOL, "parameters_json_schema": request.schema}]}]
        config["tool_config"] = {"function_calling_config": {"mode": "ANY", "allowed_function_names": [TOOL]}}
    return config


def _part(part: Part) -> Part:
    if part["type"] == "text":
        return {"text": part["text"]}
    if image := inline_image(url := part["image_url"]["url"]):
        return {"inline_data": {"mime_type": image.media_type, "data": base64.b64decode(image.base64 + "==")}}
    address = urlsplit(url)
    # Vertex would read a gs:// address with the account's rights, and a traced text chooses it.
    if address.scheme not in ("http", "https"):
        raise CallError("Vertex is given an image only as data or by its web address.")
    return {"file_data": {"file_uri": url, "mime_type": mimetypes.guess_type(address.path)[0] or "image/jpeg"}}


@lru_cache(maxsize=32)
def _identity(key: str) -> tuple["Credentials", str, threading.Lock]:
    """The credentials, which keep their token, their Google Cloud project, and the lock for renewing the token."""
    import google.auth
    from google.oauth2.service_account import Credentials

    if key == CLOUDS[VERTEX].server_identity:
        credentials, project = google.auth.default(_SCOPES)
    else:
        account = service_account(key)
        credentials, project = Credentials.from_service_account_info(account, scopes=_SCOPES), account["project_id"]
    if not project or not re.fullmatch(r"\w[-\w.:]*", project):
        raise ValueError("its Google Cloud project is not known. For the server's identity, set GOOGLE_CLOUD_PROJECT.")
    return credentials, project, threading.Lock()


def _fetch_token(
    url: str,
    method: str = "GET",
    body: bytes | None = None,
    headers: Mapping[str, str] | None = None,
    *,
    is_trusted: bool,
    **options: object,
) -> SimpleNamespace:
    """The transport of google-auth. The server's own identity may come from a private address."""
    request = httpx2.Request(method, url, headers=headers, content=body)
    answer = outbound.send(request, _TOKEN_TIMEOUT_SECONDS, is_trusted=is_trusted)
    if answer.is_server_error or answer.status_code == 429:
        # The library would wait and ask again by itself, while every other call waits for the lock.
        raise outbound.NoAnswerError(f"its token service answered {answer.status_code}.")
    return SimpleNamespace(status=answer.status_code, headers=answer.headers, data=answer.content)


def _hand_over(request: httpx2.Request) -> NoReturn:
    raise RequestBuilt(request)


@lru_cache(maxsize=32)
def _client(token: str, project: str, location: str, base_url: str) -> "Client":
    """It gets only the token, so that it never looks for credentials or calls anything by itself."""
    from google.genai import Client, types
    from google.oauth2.credentials import Credentials

    transport = httpx2.MockTransport(_hand_over)
    options = types.HttpOptions(
        api_version="v1",
        base_url=re.sub(r"(/v1)?/*$", "", base_url, count=1) or None,
        httpx_client=httpx2.Client(transport=transport, trust_env=False),
        httpx_async_client=httpx2.AsyncClient(transport=transport, trust_env=False),
    )
    return Client(
        vertexai=True, credentials=Credentials(token), project=project, location=location, http_options=options
    )


def read(answer: dict[str, Any]) -> Reading:
    if answer.get("promptFeedback", {}).get("blockReason"):
        return Reading("", "content_filter")
    if "usageMetadata" in answer and not answer.get("candidates"):
        return Reading("", NO_ANSWER)
    candidate = answer["candidates"][0]
    parts = [part for part in candidate.get("content", {}).get("parts", []) if not part.get("thought")]
    called = [text_of(part["functionCall"].get("args")) for part in parts if "functionCall" in part]
    text = "\n".join(called) or "".join(part.get("text", "") for part in parts)
    return Reading(text, candidate.get("finishReason", "unspecified"))
