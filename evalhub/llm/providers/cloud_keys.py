"""The keys of Bedrock and Vertex connections, in the forms that Langfuse's API takes. It loads no SDK."""

import json
from importlib.util import find_spec
from typing import NamedTuple
from urllib.parse import urlsplit

from django.core.exceptions import ValidationError

from evalhub.lib.outbound import is_allowed, validate_url
from evalhub.lib.secrets import validate_headers

BEDROCK, VERTEX = "bedrock", "google-vertex-ai"
_GOOGLE_TOKEN_URLS = ("https://oauth2.googleapis.com/token", "https://accounts.google.com/o/oauth2/token")
_SECRET_PARTS = ("secretAccessKey", "sessionToken", "apiKey", "private_key")


class Cloud(NamedTuple):
    extra: str
    module: str
    # The region's name in a connection's config.
    region_key: str
    # The key that stands for the server's own identity.
    server_identity: str


CLOUDS = {
    BEDROCK: Cloud("bedrock", "boto3", "region", "__BEDROCK_DEFAULT_CREDENTIALS__"),
    VERTEX: Cloud("vertex", "google.genai", "location", "__VERTEXAI_DEFAULT_CREDENTIALS__"),
}


def check_key(adapter: str, key: str, *, may_borrow: bool, is_redirected: bool) -> None:
    """Raise ValidationError unless the server may call this cloud with this key. No message repeats the key.

    `may_borrow` says whether the project may use the server's identity. `is_redirected` says whether the connection
    has an address or headers of its own.
    """
    cloud = CLOUDS[adapter]
    if not _is_installed(cloud.module):
        raise ValidationError(
            f"This kind of connection needs the extra “{cloud.extra}” on the server and its workers: "
            f"pip install 'django-evalhub[{cloud.extra}]'"
        )
    if key != cloud.server_identity:
        (aws_keys if adapter == BEDROCK else service_account)(key)
    elif not may_borrow:
        raise ValidationError(
            "This project may not use the server's own cloud identity. Enter a key, or ask whoever runs the server "
            "to add the project to EVALHUB_CLOUD_IDENTITY_PROJECTS."
        )
    elif is_redirected:
        raise ValidationError("The server's own identity goes only to the provider. Clear the address and the headers.")


def _is_installed(module: str) -> bool:
    try:
        return find_spec(module) is not None
    except ModuleNotFoundError:
        return False


def aws_keys(key: str) -> dict[str, str]:
    """Either `apiKey`, or `accessKeyId` and `secretAccessKey` with an optional `sessionToken`."""
    keys = _texts_in(key) if key.lstrip().startswith("{") else {"apiKey": key}
    is_pair = keys.keys() - {"sessionToken"} == {"accessKeyId", "secretAccessKey"}
    if not (is_pair or keys.keys() == {"apiKey"}) or not all(keys.values()):
        raise ValidationError(
            "Bedrock needs an access key's ID with its secret, or a Bedrock API key. Through the API, send the JSON "
            'text {"accessKeyId": …, "secretAccessKey": …} or {"apiKey": …}.'
        )
    validate_headers(keys)
    return keys


def service_account(key: str) -> dict[str, str]:
    """Only the fields that signing in needs.

    Google's other kinds of credentials name files to read, programs to run and addresses to call, so they are refused.
    """
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey
    from cryptography.hazmat.primitives.serialization import load_pem_private_key

    given = {"token_uri": _GOOGLE_TOKEN_URLS[0], "private_key_id": ""} | _texts_in(key)
    if given.get("type") != "service_account":
        raise ValidationError('Vertex needs the JSON key file of a service account, with "type": "service_account".')
    if missing := [name for name in ("project_id", "client_email", "private_key") if not given.get(name)]:
        raise ValidationError(f"The service account's key file lacks {' and '.join(missing)}.")
    try:
        # Google's library validates the numbers when it loads the key, which is too slow to repeat for every call.
        private = load_pem_private_key(given["private_key"].encode(), None, unsafe_skip_rsa_key_validation=True)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        private = None
    if not isinstance(private, RSAPrivateKey):
        raise ValidationError("The private_key of the service account cannot be read. Paste the whole file.")
    validate_url(address := given["token_uri"])
    if address not in _GOOGLE_TOKEN_URLS and not is_allowed(urlsplit(address).hostname or ""):
        raise ValidationError(
            f"The token_uri of the service account must be {_GOOGLE_TOKEN_URLS[0]}, "
            "or be at a host in the server's setting EVALHUB_ALLOWED_PRIVATE_HOSTS."
        )
    return {name: given[name] for name in ("project_id", "client_email", "private_key", "private_key_id", "token_uri")}


def secrets_within(key: str) -> list[str]:
    return [value for name, value in _texts_in(key).items() if name in _SECRET_PARTS]


def _texts_in(key: str) -> dict[str, str]:
    try:
        return {name: value for name, value in json.loads(key).items() if isinstance(value, str)}
    except (ValueError, AttributeError, RecursionError):
        return {}
