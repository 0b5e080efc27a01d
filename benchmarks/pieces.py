"""How fast spans that come in pieces are stored, in a small project and in a large one."""

import json
import secrets
import uuid
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

from tests.support.api import TRACES, Api
from tests.support.spans import as_attributes, export, span

from .data import Traffic
from .steps import Figure, fresh_server, seconds, send

_SPANS = 1000
_PER_REQUEST = 100
_CALL = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "gpt-4o-mini"}
_INGESTION, _LOGS = "/api/public/ingestion", "/v1/logs"

Body = dict[str, Any]


def events_and_logs() -> Iterator[Figure]:
    with fresh_server() as server:
        api, traffic, stored = server.api, Traffic(), 0
        for rows in (1000, 100_000):
            send(api, traffic.requests(rows - stored))
            yield from _figures(api, f"at {rows:,} rows")
            stored = rows + 3 * _SPANS


def _figures(api: Api, size: str) -> Iterator[Figure]:
    """Each span has 1 KB of input and 1 KB of output. A request has a hundred events, spans or records."""
    ids = [(str(uuid.uuid4()), str(uuid.uuid4())) for _ in range(_SPANS)]
    now, model = datetime.now(UTC).isoformat(), {"model": "gpt-4o-mini", "usage": {"input": 500, "output": 500}}
    events = {
        "generation-create": [{"id": own, "traceId": trace, "startTime": now, "input": _text()} for trace, own in ids],
        "generation-update": [{"id": own, "endTime": now, "output": _text(), **model} for _, own in ids],
        "trace-create": [{"id": trace, "name": "turn", "userId": "ann"} for trace, _ in ids],
    }
    for kind, bodies in events.items():
        batch = [{"id": str(uuid.uuid4()), "type": kind, "timestamp": now, "body": body} for body in bodies]
        taken = _post(api, _INGESTION, [{"batch": part} for part in _parts(batch)])
        yield Figure(f"Events of type {kind} {size}", _SPANS / taken, "per second")
    [last] = api.observations(traceId=ids[-1][0])
    assert (last["userId"], len(last["input"]), len(last["output"])) == ("ann", 1000, 1000)

    for order in ((TRACES, _LOGS), (_LOGS, TRACES)):
        calls = [span(attributes=_CALL) for _ in range(_SPANS)]
        requests = {
            TRACES: [export(*part) for part in _parts(calls)],
            _LOGS: [
                {"resourceLogs": [{"scopeLogs": [{"logRecords": list(map(_record, part))}]}]} for part in _parts(calls)
            ],
        }
        taken = sum(_post(api, path, requests[path]) for path in order)
        first = "log record" if order[0] == _LOGS else "span"
        yield Figure(f"Calls joined with their log record, the {first} first, {size}", _SPANS / taken, "per second")
        assert api.observations(traceId=calls[-1]["traceId"])[0]["output"]


def _text() -> str:
    return secrets.token_hex(500)


def _record(call: Body) -> Body:
    messages = {
        f"gen_ai.{side}.messages": [{"role": role, "parts": [{"type": "text", "content": _text()}]}]
        for side, role in (("input", "user"), ("output", "assistant"))
    }
    ids = {key: call[key] for key in ("traceId", "spanId")}
    return ids | {"eventName": "gen_ai.client.inference.operation.details", "attributes": as_attributes(messages)}


def _parts(entries: list[Body]) -> list[list[Body]]:
    return [entries[start : start + _PER_REQUEST] for start in range(0, len(entries), _PER_REQUEST)]


def _post(api: Api, path: str, bodies: list[Body]) -> float:
    texts, headers = [json.dumps(body) for body in bodies], {"Content-Type": "application/json"}
    return seconds(lambda: [api.post(path, content=text, headers=headers).raise_for_status() for text in texts])
