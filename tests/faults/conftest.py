import pytest


@pytest.fixture
def server(server):
    server.environment["EVALHUB_LEASE_SECONDS"] = "3"
    return server
