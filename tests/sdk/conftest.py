import secrets

import pytest
from langfuse import Langfuse
from opentelemetry.sdk.trace import TracerProvider

from tests.support.api import Api


@pytest.fixture
def sdk(server, monkeypatch):
    """The unmodified Python SDK, against a running server. It keeps one client per key, so each test has its own."""
    keys = (f"pk-{secrets.token_hex(8)}", "sk-tests")
    server.environment |= {"EVALHUB_INIT_PUBLIC_KEY": keys[0], "EVALHUB_INIT_SECRET_KEY": keys[1]}
    # Tasks that take no time outrun the exporter, whose queue then drops spans.
    monkeypatch.setenv("OTEL_BSP_MAX_QUEUE_SIZE", "100000")
    server.start()
    server.api = Api(server.url, keys)
    client = Langfuse(
        public_key=keys[0], secret_key=keys[1], base_url=server.url, tracer_provider=TracerProvider(), timeout=30
    )
    yield client
    client.shutdown()
