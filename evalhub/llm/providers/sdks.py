"""What the providers that are called through their makers' SDKs share.

An SDK builds and signs a request, and `outbound` sends it. So the checks of addresses, the proxy, the limits and the
sorting of errors are the same as for every other provider, and the answer is kept as it came.
"""

from collections.abc import Callable
from itertools import groupby

import httpx2
from django.core.exceptions import ValidationError

from evalhub.lib import outbound
from evalhub.lib.secrets import redact
from evalhub.work.calls import CallError

from .clients import TIMEOUT_SECONDS
from .cloud_keys import check_key
from .content import Messages, Part, text_of
from .exchange import Endpoint
from .failures import BAD_KEY


class RequestBuilt(Exception):
    """Raised where an SDK would send, to take the request out of it."""

    def __init__(self, request: httpx2.Request) -> None:
        self.request = request


def send_built(endpoint: Endpoint, call_sdk: Callable[[], object]) -> httpx2.Response:
    """The key is checked again, since the operator may have withdrawn a permission, or a worker may lack the extra."""
    try:
        is_redirected = bool(endpoint.base_url or endpoint.headers)
        check_key(endpoint.adapter, endpoint.key, may_borrow=endpoint.may_borrow, is_redirected=is_redirected)
        call_sdk()
    except ValidationError as error:
        raise CallError(error.messages[0], blocks=BAD_KEY) from None
    except RequestBuilt as built:
        return _send(endpoint, built.request)
    raise AssertionError("The SDK did not hand over its request.")


def _send(endpoint: Endpoint, request: httpx2.Request) -> httpx2.Response:
    """An error may repeat the request's headers, whose tokens the endpoint does not know."""
    tokens = [request.headers.get(name, "") for name in ("Authorization", "X-Amz-Security-Token")]
    request.headers.update(dict(endpoint.headers))
    answer = outbound.send(request, TIMEOUT_SECONDS)
    if answer.is_success:
        return answer
    return httpx2.Response(answer.status_code, headers=answer.headers, text=redact(answer.text, tokens))


def turns_of(messages: Messages) -> tuple[list[str], list[tuple[str, list[Part]]]]:
    """The system's texts, and the parts of each turn by its role.

    These APIs refuse blank text, two turns of one role in a row, and a prompt without any turn.
    """
    system = [text for one in messages if one["role"] == "system" and (text := text_of(one["content"])).strip()]
    said = [
        ("assistant" if one["role"] == "assistant" else "user", part)
        for one in messages
        if one["role"] != "system"
        for part in ([_text(one["content"])] if isinstance(one["content"], str) else one["content"])
        if part["type"] != "text" or part["text"].strip()
    ]
    if not said:
        return [], [("user", list(map(_text, system)))]
    return system, [(role, [part for _, part in parts]) for role, parts in groupby(said, key=lambda pair: pair[0])]


def _text(text: str) -> Part:
    return {"type": "text", "text": text}
