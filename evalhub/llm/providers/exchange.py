"""A request and its reply, in the same terms for every provider."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, NamedTuple, Self

from evalhub.lib.secrets import credentials_among, redact
from evalhub.work.calls import CallError

from .cloud_keys import CLOUDS, secrets_within
from .content import Messages

DEFAULT_URLS = {
    "openai": "https://api.openai.com/v1",
    "anthropic": "https://api.anthropic.com",
    "google-ai-studio": "https://generativelanguage.googleapis.com/v1beta/openai",
}
# The name of the answer's schema, and of the tool that stands in for it.
TOOL = "verdict"


class Mode(StrEnum):
    """The ways of asking for JSON, best first."""

    SCHEMA = "structured output"
    TOOL = "tool call"
    PLAIN = "plain JSON"


@dataclass(frozen=True)
class Endpoint:
    adapter: str
    base_url: str
    api_version: str
    key: str = field(repr=False)
    headers: tuple[tuple[str, str], ...] = field(repr=False)
    uses_responses: bool = False
    region: str = ""
    # Whether the operator lets its project use the server's own cloud identity.
    may_borrow: bool = False

    @property
    def url(self) -> str:
        return (self.base_url or DEFAULT_URLS[self.adapter]).rstrip("/")

    @property
    def is_third_party(self) -> bool:
        """Whether it only speaks a provider's protocol, as Ollama and the routers do."""
        if self.adapter == "azure" or self.adapter in CLOUDS:
            return False
        return self.url.removesuffix("/v1") != DEFAULT_URLS[self.adapter].removesuffix("/v1")

    def redact(self, text: str) -> str:
        return redact(text, [self.key, *secrets_within(self.key), *credentials_among(self.headers)])


@dataclass(frozen=True)
class Request:
    model: str
    messages: Messages
    temperature: float | None = None
    max_tokens: int | None = None
    schema: dict[str, object] | None = None
    mode: Mode = Mode.PLAIN


class Reading(NamedTuple):
    """What a protocol's answer says."""

    text: str
    # The provider's word for why the model stopped.
    ending: str
    # The provider's error object, where the answer holds one.
    error: object = None


@dataclass
class Reply:
    """An answer with the status 200. It may have been paid for even if it has a problem or an error."""

    # The whole answer, as it came.
    raw: str
    model: str
    # In the vocabulary of observations. Empty if the provider did not say.
    usage: dict[str, int]
    # In US dollars, where the provider says what it charged.
    cost: float | None
    text: str = ""
    # Why the model's text is not a whole answer, if it is not.
    problem: str = ""
    # The provider's own failure, which may pass.
    error: CallError | None = None


@dataclass
class Habits:
    """What calls have shown about a model, so that later ones are not sent in a way that fails.

    Calls in several threads may learn at once. Each change goes one way, so their order does not matter.
    """

    mode: Mode = Mode.SCHEMA
    takes_temperature: bool = True

    @classmethod
    def from_json(cls, stored: dict[str, Any] | str | None) -> Self:
        """Version 0.1.0 stored the mode alone."""
        known: dict[str, Any] = {"mode": stored} if isinstance(stored, str) else stored or {}
        return cls(Mode(known.get("mode", Mode.SCHEMA)), known.get("temperature", True))

    def to_json(self) -> dict[str, str | bool]:
        return {"mode": self.mode.value, "temperature": self.takes_temperature}

    def learn(self, other: "Habits") -> None:
        self.mode = max(self.mode, other.mode, key=list(Mode).index)
        self.takes_temperature &= other.takes_temperature
