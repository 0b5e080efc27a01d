"""What masking adds to the web process's CPU time for each span of about 4.4 KB."""

import random
from collections.abc import Iterator

import psutil
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support.pages import signed_in

from .data import Traffic
from .steps import Figure, fresh_server, send

_SPANS = 8192
_KINDS = {"kinds": ["email", "phone", "card", "iban", "ssn", "secret"], "phone_regions": "US, GB, DE"}
_SETTINGS = {
    "off": {},
    "on": _KINDS,
    "on, with two patterns": _KINDS | {"patterns": "CUST-\\d{6}\n(?i)project [a-z]+-\\d"},
}


def masking() -> Iterator[Figure]:
    with fresh_server("--no-worker") as server:
        pages, process, traffic = signed_in(server), psutil.Process(server.process.pid), Traffic()
        for traits, change in (
            ("nothing to mask", bytes),
            ("an address, a phone number and a time in each", _with_leaks),
        ):
            for name, setting in _SETTINGS.items():
                pages.submit("masking/masking/", **setting)
                send(server.api, map(change, traffic.requests(64)))
                bodies = [change(body) for body in traffic.requests(_SPANS)]
                before = sum(process.cpu_times()[:2])
                send(server.api, bodies)
                spent = sum(process.cpu_times()[:2]) - before
                yield Figure(f"CPU per span, {traits}: masking {name}", spent / _SPANS * 1e6, "µs")


def _with_leaks(body: bytes) -> bytes:
    """No two spans have the same, so nothing that was masked before helps."""
    request, chance = ExportTraceServiceRequest.FromString(body), random.Random(body[:64])
    for span in request.resource_spans[0].scope_spans[0].spans:
        [input] = (pair.value for pair in span.attributes if pair.key == "langfuse.observation.input")
        number = chance.randrange(1000, 10_000)
        leaks = f"I am user{number}@example.com.\\nOn 2026-03-14T09:30:00Z, call 415-555-{number}. "
        input.string_value = input.string_value.replace('"content": "', f'"content": "{leaks}')
    return request.SerializeToString()
