import pytest

from evalhub.lib import outbound
from evalhub.work.calls import retry_after
from tests.support.listener import Answer

pytestmark = pytest.mark.without_database

PRIVATE = "127.0.0.1 127.8.8.8 0.0.0.0 10.1.2.3 172.16.0.1 192.168.1.1 169.254.1.1 100.64.0.1 224.0.0.1 255.255.255.255 :: ::1 fe80::1 fe80::1%eth0 fd00::1 fec0::1 ff02::1 ::ffff:127.0.0.1 ::10.0.0.1 64:ff9b::a00:1 2002:a00:1::"


@pytest.mark.parametrize("address", PRIVATE.split())
def test_an_address_that_is_not_public_is_refused_unless_its_host_is_allowed(address, settings):
    settings.ALLOWED_PRIVATE_HOSTS = ["other.example"]
    with pytest.raises(outbound.RefusedError, match="EVALHUB_ALLOWED_PRIVATE_HOSTS"):
        outbound.check_addresses("llm.example", ["8.8.8.8", address])
    settings.ALLOWED_PRIVATE_HOSTS = [" LLM.example"]
    outbound.check_addresses("llm.example", [address])


@pytest.mark.parametrize("address", ["8.8.8.8", "2606:4700::1111", "::ffff:8.8.8.8", "64:ff9b::808:808"])
def test_a_public_address_passes(address):
    assert outbound.is_public(address)


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "2130706433"])
def test_the_check_is_of_the_address_that_a_name_leads_to(listener, settings, host):
    settings.ALLOWED_PRIVATE_HOSTS = []

    with pytest.raises(outbound.RefusedError, match="loopback"):
        outbound.post_json(f"http://{host}:{listener.server_port}/", b"{}", {}, 5)
    assert listener.requests == []


def test_no_redirect_is_followed_no_cookie_kept_and_no_endless_answer_read(listener):
    listener.script = [
        Answer("", 307, {"Location": f"{listener.url}/elsewhere"}),
        Answer("x" * (outbound.MAX_ANSWER_BYTES + 1)),
        Answer("", 200, {"Set-Cookie": "session=1"}),
    ]
    for reason in ("redirect", "larger than 8 MiB"):
        with pytest.raises(outbound.RefusedError, match=reason):
            outbound.post_json(listener.url, b"{}", {}, 30)
    for _ in range(2):
        outbound.post_json(listener.url, b"{}", {}, 30)

    assert [(request.path, request.headers["Cookie"]) for request in listener.requests] == [("/", None)] * 4


def test_retry_after_is_seconds_or_a_date_and_at_most_an_hour():
    headers = ["7", "1.5", "Fri, 31 Dec 2999 23:59:59 GMT", "Thu, 01 Jan 1998 00:00:00 GMT", "soon", "nan", "-4", ""]
    assert list(map(retry_after, headers)) == [7, 1.5, 3600, 0, 0, 0, 0, 0]
