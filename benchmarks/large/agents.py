"""Seeded traffic of support agents: conversations in five scripts, whose words follow Zipf's law."""

import base64
import json
import random
import time
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

DAYS = 28
_WORDS = 50_000
# Each script's syllables, the separator of its words, and its share of the conversations.
_SCRIPTS = [
    ([a + b + c for a in "bcdfghlmnprstvw" for b in "aeiou" for c in ("", "n", "r", "s", "t")], " ", 70),
    ([chr(0x4E00 + 7 * number) for number in range(2500)], "", 12),
    ([a + b for a in "бвгдклмнпрст" for b in "аеиоуя"], " ", 8),
    ([a + b for a in "بتجدرسعفقلمن" for b in "اوي"], " ", 5),
    ([a + b for a in "กขคงจดตนบปมรลวส" for b in "าิีุู"], "", 5),
]
# The share of the conversations in whose first question each of these stands.
PLANTED = {"注文": 0.001, "can\u2019t": 0.1, "chargeback": 0.0002, "warranty": 0.015, "invoice": 0.03}
# Each of these has common values and a rare one.
_TURNS = {1: 55, 3: 30, 8: 14, 40: 1}
_AGENTS = {"support": 80, "sales": 19.9, "legal": 0.1}
_ENVIRONMENTS = {"production": 90, "staging": 9.95, "canary": 0.05}
_MODELS = {"gpt-4o-mini": 70, "gpt-4o": 29.9, "o3": 0.1}
_TOOLS = {"find_order": 70, "track_parcel": 29.95, "close_account": 0.05}
_PLANS = {"free": 60, "pro": 39.95, "enterprise": 0.05}
_TAGS = {"web": 60, "mobile": 39.95, "escalated": 0.05}
_USERS, _OPEN_CONVERSATIONS, _ERRORS, _IMAGES = 20_000, 100, 0.01, 0.0005


class Texts:
    def __init__(self) -> None:
        self.chance = chance = random.Random(1)
        self.vocabularies = [
            ["".join(chance.choices(syllables, k=chance.randint(1 + (rank > 200), 3))) for rank in range(_WORDS)]
            for syllables, _, _ in _SCRIPTS
        ]
        self._weights = list(accumulate(1 / rank for rank in range(1, _WORDS + 1)))
        self.prompts = [self.text(0, 80) for _ in range(5)]
        self.documents = [self.text(0, 60) for _ in range(2000)]

    def text(self, script: int, words: int) -> str:
        chosen = self.chance.choices(self.vocabularies[script], cum_weights=self._weights, k=words)
        return _SCRIPTS[script][1].join(chosen)


@dataclass
class _Conversation:
    script: int
    turns_left: int
    agent: str
    model: str
    planted: list[str]
    history: list[dict[str, Any]]
    attributes: dict[str, Any]


class Agents:
    """Each turn is a trace: an agent with a retrieval, a tool call and a model call, which repeats the history."""

    def __init__(self, spans: int, seed: int = 1, days: float = DAYS, *, small: bool = False) -> None:
        """The spans cover the days up to now. Small ones have short answers, and no history, document or image."""
        self._small = small
        self._texts, self._turns, self._seconds = Texts(), spans // 4, days * 86_400
        self._chance = self._texts.chance
        self._chance.seed(seed)
        self._open = [self._conversation() for _ in range(_OPEN_CONVERSATIONS)]

    def requests(self, per_request: int = 512) -> Iterator[bytes]:
        start = time.time() - self._seconds - 10
        for first in range(0, self._turns, per_request // 4):
            request = ExportTraceServiceRequest()
            spans = request.resource_spans.add().scope_spans.add().spans
            for turn in range(first, min(first + per_request // 4, self._turns)):
                self._add_turn(spans, start + self._seconds * turn / self._turns, f"1.{10 * turn // self._turns}")
            yield request.SerializeToString()

    def _pick(self, shares: dict[Any, Any]) -> Any:
        return self._chance.choices(list(shares), list(shares.values()))[0]

    def _conversation(self) -> _Conversation:
        chance = self._chance
        # A few users have most of the conversations.
        attributes = {
            "session.id": chance.randbytes(8).hex(),
            "user.id": f"user-{int(_USERS ** chance.random())}",
            "langfuse.environment": self._pick(_ENVIRONMENTS),
            "langfuse.observation.metadata.plan": self._pick(_PLANS),
            "langfuse.trace.tags": json.dumps([self._pick(_TAGS)]),
        }
        return _Conversation(
            script=self._pick({number: share for number, (*_, share) in enumerate(_SCRIPTS)}),
            turns_left=self._pick(_TURNS),
            agent=self._pick(_AGENTS),
            model=self._pick(_MODELS),
            planted=[word for word, share in PLANTED.items() if chance.random() < share],
            history=[{"role": "system", "content": chance.choice(self._texts.prompts)}],
            attributes=attributes,
        )

    def _add_turn(self, spans: Any, moment: float, release: str) -> None:
        chance, place = self._chance, self._chance.randrange(_OPEN_CONVERSATIONS)
        talk, trace_id, root_id = self._open[place], chance.randbytes(16), chance.randbytes(8)
        shared = talk.attributes | {"langfuse.release": release, "langfuse.trace.name": talk.agent}
        for step, (name, fields) in enumerate(self._steps(talk)):
            span = spans.add(name=name, trace_id=trace_id, span_id=chance.randbytes(8) if step else root_id)
            span.parent_span_id = root_id if step else b""
            span.start_time_unix_nano = int((moment + step / 10) * 1e9)
            span.end_time_unix_nano = span.start_time_unix_nano + int(chance.lognormvariate(20, 0.8))
            for key, value in (shared | {f"langfuse.observation.{key}": fields[key] for key in fields}).items():
                text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
                span.attributes.add(key=key).value.string_value = text
        talk.turns_left, talk.planted = talk.turns_left - 1, []
        if not talk.turns_left:
            self._open[place] = self._conversation()

    def _steps(self, talk: _Conversation) -> Iterator[tuple[str, dict[str, Any]]]:
        chance, texts = self._chance, self._texts
        question = " ".join([texts.text(talk.script, 12), *talk.planted])
        answer = texts.text(talk.script, 12 if self._small else 45)
        yield talk.agent, {"type": "agent", "input": question, "output": answer}
        documents = [text[: 20 if self._small else None] for text in chance.sample(texts.documents, 2)]
        yield "retrieve", {"type": "retriever", "input": question, "output": documents}
        call = {"type": "tool", "input": {"order": f"A-{chance.randrange(10**7)}"}, "output": {"status": "shipped"}}
        failure = {"level": "ERROR", "status_message": "The service timed out."} if chance.random() < _ERRORS else {}
        yield self._pick(_TOOLS), call | failure
        asked: dict[str, Any] = {"role": "user", "content": question}
        sent, reply = [*([] if self._small else talk.history), asked], {"role": "assistant", "content": answer}
        if chance.random() < _IMAGES and not self._small:
            url = "data:image/png;base64," + base64.b64encode(chance.randbytes(100_000)).decode()
            sent.append({"role": "user", "content": [{"type": "image_url", "image_url": {"url": url}}]})
        usage = {"input": 60 * len(sent) + chance.randrange(100), "output": chance.randint(40, 120)}
        yield (
            "chat",
            {"type": "generation", "input": sent, "output": reply, "model.name": talk.model, "usage_details": usage},
        )
        talk.history += [asked, reply]
