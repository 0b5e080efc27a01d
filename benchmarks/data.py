"""Seeded traffic: traces of a root and three children, each span with about 2 KB in and 2 KB out."""

import json
import random
import time
from collections.abc import Iterator

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

_WORDS = "order refund invoice account delivery answer question policy customer the of and to with please status"
_SHAPE = [("answer", "span"), ("retrieve", "retriever"), ("lookup", "tool"), ("generate", "generation")]

PYTHON = """def evaluate(ctx):
    output = ctx.observation.output
    return EvaluationResult(scores=[Score(name="confident", value=output["confidence"] >= 0.5)])
"""
TYPESCRIPT = """function evaluate(ctx: EvaluationContext): EvaluationResult {
  return { scores: [{ name: "confident", value: ctx.observation.output.confidence >= 0.5 }] };
}
"""


class Traffic:
    def __init__(self, seed: int = 1, environment: str = "default", over: tuple[int, int] = (1, 0)) -> None:
        """`over` spreads that many spans over that many seconds up to now."""
        self._over = over
        self._chance, self._environment = random.Random(seed), environment
        self._texts = [" ".join(self._chance.choices(_WORDS.split(), k=500))[:2000] for _ in range(500)]
        # What the evaluators above must say of each span.
        self.expected: dict[str, bool] = {}

    def requests(self, spans: int, per_request: int = 512) -> Iterator[bytes]:
        for first in range(0, spans, per_request):
            yield self.request(min(per_request, spans - first))

    def _start_ns(self) -> int:
        count, length = self._over
        return time.time_ns() - int((1 + length * max(1 - len(self.expected) / count, 0)) * 1e9)

    def request(self, spans: int) -> bytes:
        request, chance = ExportTraceServiceRequest(), self._chance
        added = request.resource_spans.add().scope_spans.add().spans
        for number in range(spans):
            name, kind = _SHAPE[number % 4]
            span = added.add(name=name, span_id=chance.randbytes(8), start_time_unix_nano=self._start_ns())
            span.end_time_unix_nano = span.start_time_unix_nano + chance.randint(10**7, 10**9)
            if number % 4 == 0:
                trace_id, root_id = chance.randbytes(16), span.span_id
            else:
                span.parent_span_id = root_id
            span.trace_id = trace_id
            confidence = round(chance.random(), 2)
            self.expected[span.span_id.hex()] = confidence >= 0.5
            fields = {
                "type": kind,
                "input": json.dumps({"messages": [{"role": "user", "content": chance.choice(self._texts)}]}),
                "output": json.dumps({"answer": chance.choice(self._texts), "confidence": confidence}),
                "metadata.plan": chance.choice(["free", "pro"]),
            }
            if kind == "generation":
                tokens = {"input": chance.randint(300, 700), "output": chance.randint(300, 700)}
                fields |= {"model.name": "gpt-4o-mini", "usage_details": json.dumps(tokens)}
            attributes = {f"langfuse.observation.{key}": value for key, value in fields.items()}
            for key, value in (attributes | {"langfuse.environment": self._environment}).items():
                span.attributes.add(key=key).value.string_value = value
        return request.SerializeToString()
