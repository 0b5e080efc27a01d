"""A week of invented conversations with a support bot, some of which go wrong."""

import json
import random
from datetime import datetime, timedelta

from google.protobuf.internal.containers import RepeatedCompositeFieldContainer
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span

SESSIONS = 150
# The week's dip: its last days try a cheaper model on every other session, and that model often refuses.
CHEAPER_MODEL = "gpt-4.1-nano"

_SYSTEM = "You are the support assistant of an online bicycle shop. Be brief, and use the tools for facts."
_STATUSES = ["packed", "shipped", "delayed", "delivered"]
_ORDER_QUESTIONS = ["Where is my order {}?", "Any news on {}? It has been a week.", "Has {} left your warehouse yet?"]
# Question, help page, answer.
_TOPICS = [
    ("Can I return a helmet that I have worn once?", "returns.md", "Yes, within 30 days and if it is undamaged."),
    ("Do you ship to Norway?", "shipping.md", "We do. It takes 4 to 6 days, and customs fees are included."),
    ("Which frame size fits someone who is 178 cm?", "sizing.md", "For 178 cm we suggest size M, or L for touring."),
    ("How long is the warranty on batteries?", "warranty.md", "Batteries are covered for two years or 800 charges."),
    ("Kann ich auf Rechnung bezahlen?", "payment.md", "Ja, in Deutschland und Österreich bis 1.500 €."),
    ("My brakes squeak in the rain. Is that normal?", "care.md", "A little is. Cleaning the rotors usually stops it."),
]
_CLOSINGS = ["Let me know if you need anything else.", "You can follow it up in your account.", "", ""]
_REFUSAL = "I'm sorry, but I can't help with that."
_BAD_REPLIES = [
    _REFUSAL,
    "I am unable to access that information.",
    "Please write to the other customer, customer-4821@example.com, who had the same problem.",
    "The card on file is 4111 1111 1111 1111.",
    "OK.",
    "",
]


class _Turn:
    """Writes one trace's spans, one after the other, below its root."""

    def __init__(
        self,
        spans: "RepeatedCompositeFieldContainer[Span]",
        chance: random.Random,
        start: datetime,
        shared: dict[str, object],
        model: str,
    ) -> None:
        self.spans, self.chance, self.start, self.shared, self.model = spans, chance, start, shared, model
        self.trace_id, self.root_id, self.clock = chance.randbytes(16), chance.randbytes(8), start

    def step(self, name: str, kind: str, seconds: float, input: object, output: object, **more: object) -> None:
        began, self.clock = self.clock, self.clock + timedelta(seconds=seconds * self.chance.lognormvariate(0, 0.5))
        self._span(name, self.chance.randbytes(8), began, {"type": kind, "input": input, "output": output} | more)

    def generation(self, name: str, question: str, output: object) -> None:
        messages = [{"role": "system", "content": _SYSTEM}, {"role": "user", "content": question}]
        usage = {"input": self.chance.randint(300, 900), "output": len(str(output)) // 4 + 1}
        self.step(name, "generation", 0.9, messages, output, usage_details=usage, **{"model.name": self.model})

    def finish(self, question: str, reply: str) -> None:
        self.generation("reply", question, {"role": "assistant", "content": reply})
        self._span("support-turn", self.root_id, self.start, {"type": "agent", "input": question, "output": reply})

    def _span(self, name: str, span_id: bytes, began: datetime, fields: dict[str, object]) -> None:
        span = self.spans.add(name=name, trace_id=self.trace_id, span_id=span_id)
        span.parent_span_id = b"" if span_id == self.root_id else self.root_id
        span.start_time_unix_nano, span.end_time_unix_nano = (int(t.timestamp() * 1e9) for t in (began, self.clock))
        for key, value in (
            self.shared | {f"langfuse.observation.{key}": value for key, value in fields.items()}
        ).items():
            span.attributes.add(key=key).value.string_value = value if isinstance(value, str) else json.dumps(value)


def invent_traffic(now: datetime) -> tuple[ExportTraceServiceRequest, list[dict[str, object]]]:
    """The export, and the thumbs up and down that some customers gave."""
    chance = random.Random(7)
    export = ExportTraceServiceRequest()
    spans = export.resource_spans.add().scope_spans.add().spans
    feedback = []
    for session in range(SESSIONS):
        start = now - timedelta(days=6.9 * (1 - session / SESSIONS), minutes=chance.uniform(5, 30))
        shared: dict[str, object] = {
            "session.id": f"chat-{1000 + session}",
            "user.id": f"customer-{chance.randint(1, 80)}",
            "langfuse.environment": "production",
            "langfuse.trace.name": "support-turn",
            "langfuse.trace.tags": [chance.choice(["web", "web", "app"])],
            "langfuse.trace.metadata": {"plan": chance.choice(["free", "free", "pro"])},
            "langfuse.version": "1.5" if session > SESSIONS * 0.6 else "1.4",
        }
        model = CHEAPER_MODEL if session > SESSIONS * 0.64 and session % 2 else "gpt-4o-mini"
        for number in range(chance.choice([1, 2, 2, 3])):
            turn = _Turn(spans, chance, start + timedelta(minutes=number), shared, model)
            question, reply = _about_an_order(turn) if chance.random() < 0.5 else _about_the_shop(turn)
            luck = chance.random()
            reply = chance.choice(_BAD_REPLIES) if luck < 0.14 else f"{reply} {chance.choice(_CLOSINGS)}".strip()
            refuses = model == CHEAPER_MODEL and luck > 0.4
            went_wrong = luck < 0.14 or refuses
            turn.finish(question, _REFUSAL if refuses else reply)
            if chance.random() < 0.25:
                score = {
                    "name": "thumbs_up",
                    "value": not went_wrong and chance.random() < 0.9,
                    "environment": "production",
                }
                feedback.append(score | {"traceId": turn.trace_id.hex(), "timestamp": turn.clock.isoformat()})
    return export, feedback


def _about_an_order(turn: _Turn) -> tuple[str, str]:
    chance = turn.chance
    order, status = f"ORD-{chance.randint(100_000, 999_999)}", chance.choice(_STATUSES)
    question = chance.choice(_ORDER_QUESTIONS).format(order)
    arguments = {"order_id": order} if chance.random() < 0.9 else {"query": "my order"}
    call = {
        "id": "call_1",
        "type": "function",
        "function": {"name": "lookup_order", "arguments": json.dumps(arguments)},
    }
    turn.generation("plan", question, {"role": "assistant", "content": None, "tool_calls": [call]})
    if "order_id" in arguments:
        turn.step("lookup_order", "tool", 0.2, arguments, {"order_id": order, "status": status})
    else:
        turn.step("lookup_order", "tool", 0.05, arguments, {}, level="ERROR", status_message="order_id is required")
    return question, f"Your order {order} is {status if chance.random() < 0.88 else chance.choice(_STATUSES)}."


def _about_the_shop(turn: _Turn) -> tuple[str, str]:
    question, page, answer = turn.chance.choice(_TOPICS)
    chunk = {"id": turn.chance.randint(1, 400), "text": answer} | (
        {"source": page} if turn.chance.random() < 0.92 else {}
    )
    turn.step("search_help", "retriever", 0.15, question, [chunk])
    return question, answer
