"""LangSmith's endpoints in a project of 1,000 runs, and again in one of 100,000."""

import json
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any
from uuid import UUID

import httpx
import zstandard

from tests.support.server import KEYS

from .steps import Figure, fresh_server, median_ms, seconds

SIZES = (1000, 100_000)
_RUNS_PER_REQUEST = 100
_RUNS_PER_TRACE = 4
_START = datetime(2026, 3, 1, tzinfo=UTC)
_HEADERS = {"Content-Type": "multipart/form-data; boundary=edge", "Content-Encoding": "zstd"}


def _id(number: int) -> str:
    return str(UUID(int=2**127 + number))


def _parts(number: int) -> Iterator[tuple[str, Any]]:
    """A run that has ended, in the parts in which the SDK sends it. Every tenth trace has feedback."""
    id, root = _id(number), _id(number - number % _RUNS_PER_TRACE)
    start, is_root = _START + timedelta(seconds=number), id == root
    run = {"trace_id": root, "parent_run_id": None if is_root else root, "session_name": "shop", "name": "step"}
    times = {"start_time": start.isoformat(), "end_time": (start + timedelta(seconds=number % 7)).isoformat()}
    usage = {"ls_model_name": "gpt-4o", "usage_metadata": {"input_tokens": 90, "output_tokens": 30}}
    yield f"post.{id}", run | times | {"run_type": "chain" if is_root else "llm"}
    yield f"post.{id}.inputs", {"messages": [{"role": "user", "content": f"Where is order {number}? " * 10}]}
    yield f"post.{id}.outputs", {"role": "assistant", "content": f"Order {number} is on its way. " * 10}
    yield f"post.{id}.extra", {"metadata": {"plan": f"plan-{number % 997}"} | ({} if is_root else usage)}
    if number % (10 * _RUNS_PER_TRACE) == 0:
        yield f"feedback.{id}", {"run_id": id, "trace_id": id, "key": "thumbs", "score": number % 3}


def _body(first: int) -> bytes:
    head = '--edge\r\nContent-Disposition: form-data; name="{}"\r\nContent-Type: application/json\r\n\r\n'
    parts = (part for number in range(first, first + _RUNS_PER_REQUEST) for part in _parts(number))
    text = "".join(f"{head.format(name)}{json.dumps(value)}\r\n" for name, value in parts) + "--edge--\r\n"
    return zstandard.compress(text.encode())


def _call(client: httpx.Client, method: str, path: str, **options: Any) -> Any:
    return client.request(method, path, **options).raise_for_status().json()


def _send(client: httpx.Client, bodies: list[bytes]) -> None:
    for body in bodies:
        _call(client, "POST", "/runs/multipart", content=body, headers=_HEADERS)


def _reads(client: httpx.Client, size: int) -> Iterator[Figure]:
    get, home = partial(_call, client, "GET"), _call(client, "GET", "/sessions?name=shop")[0]["id"]

    def query(**fields: Any) -> Any:
        return _call(client, "POST", "/runs/query", json={"session": [home]} | fields)["runs"]

    assert get(f"/sessions/{home}?include_stats=true")["run_count"] == size // _RUNS_PER_TRACE
    for name, action in {
        "read_run": lambda: get(f"/runs/{_id(400)}"),
        "list_runs, a page of 100 roots": lambda: query(is_root=True),
        "list_runs, one trace": lambda: query(trace=_id(400)),
        "list_runs, by a rare metadata value": lambda: query(filter="""has(metadata, '{"plan": "plan-5"}')"""),
        "list_runs, by feedback": lambda: query(filter='and(eq(feedback_key, "thumbs"), eq(feedback_score, 0))'),
        "list_feedback of a run": lambda: get(f"/feedback?run={_id(400)}"),
        "read_project with statistics": lambda: get(f"/sessions/{home}?include_stats=true"),
    }.items():
        assert action(), name
        yield Figure(f"LangSmith, {size:,} runs: {name}", median_ms(action, 3), "ms")


def langsmith(sizes: tuple[int, ...] = SIZES) -> Iterator[Figure]:
    with fresh_server("--no-worker") as server:
        client = httpx.Client(
            base_url=f"{server.url}/api/langsmith", headers={"X-API-Key": KEYS[1]}, timeout=60, trust_env=False
        )
        for stored, size in zip((0, *sizes), sizes, strict=False):
            bodies = [_body(first) for first in range(stored, size, _RUNS_PER_REQUEST)]
            rate = (size - stored) / seconds(partial(_send, client, bodies))
            yield Figure(f"LangSmith, up to {size:,} runs: multipart with zstd", rate, "runs/s")
            yield from _reads(client, size)
