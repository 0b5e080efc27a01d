import io
import warnings
from datetime import UTC, datetime, timedelta
from uuid import uuid4

import pytest
import requests
from django.db import connections
from django.test import Client

from evalhub.projects.services import issue_key

ENDPOINT = "http://localhost/api/langsmith"
START = datetime(2026, 3, 1, 12, tzinfo=UTC)


class InProcess(requests.adapters.BaseAdapter):
    """Hands the SDK's requests to Django's test client, so that no socket is opened."""

    def __init__(self):
        self.connection = connections["default"]

    def send(self, request, **options):
        # The SDK makes some calls from a thread, which must see the test's transaction.
        connections["default"] = self.connection
        headers = {name: value for name, value in request.headers.items() if not name.startswith("Content-")}
        body = request.body.read() if hasattr(request.body, "read") else request.body or b""
        kind = request.headers.get("Content-Type", "")
        answer = Client().generic(request.method, request.path_url, body, kind, headers=headers)
        response = requests.Response()
        response.status_code, response.raw, response.request = answer.status_code, io.BytesIO(answer.content), request
        return response

    def close(self):
        pass


@pytest.fixture
def secret(project):
    return issue_key(project, "tests", "full").secret


@pytest.fixture
def http(secret):
    return Client(headers={"X-API-Key": secret})


@pytest.fixture
def smith(secret, monkeypatch):
    """The unmodified Python SDK, sending each call at once."""
    monkeypatch.setenv("LANGSMITH_ENDPOINT", ENDPOINT)
    import langsmith

    session = requests.Session()
    session.mount(ENDPOINT, InProcess())
    connections["default"].inc_thread_sharing()
    with warnings.catch_warnings(action="ignore"):
        yield langsmith.Client(ENDPOINT, api_key=secret, session=session, auto_batch_tracing=False)
    connections["default"].dec_thread_sharing()


def run(name="answer", parent=None, seconds=1, at=0, **fields):
    """A run that has ended, as the SDKs send it."""
    id, start = str(uuid4()), START + timedelta(seconds=at)
    order = f"{start:%Y%m%dT%H%M%S%f}Z{id}"
    return {
        "id": id,
        "trace_id": parent["trace_id"] if parent else id,
        "parent_run_id": parent and parent["id"],
        "dotted_order": f"{parent['dotted_order']}.{order}" if parent else order,
        "name": name,
        "run_type": "chain",
        "session_name": parent["session_name"] if parent else "shop",
        "start_time": start.isoformat(),
        "end_time": (start + timedelta(seconds=seconds)).isoformat(),
        "inputs": {"question": "Why?"},
        "outputs": {"answer": "Because."},
    } | fields


def send(http, post=(), patch=(), status=202):
    answer = http.post("/api/langsmith/runs/batch", {"post": post, "patch": patch}, "application/json")
    assert answer.status_code == status, answer.text
    return answer.json()["message"]
