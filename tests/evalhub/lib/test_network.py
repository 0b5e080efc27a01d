import base64
import os

import httpx2
import pytest

from evalhub.lib import outbound
from evalhub.lib.network import proxy_for
from tests.support.company import PUBLIC, company_network
from tests.support.listener import Answer, Proxy

pytestmark = pytest.mark.without_database


@pytest.fixture(autouse=True)
def network(tmp_path, monkeypatch, settings):
    settings.ALLOWED_PRIVATE_HOSTS = []
    with company_network(tmp_path, monkeypatch) as network:
        yield network


def post(url):
    return outbound.post_json(url, b"{}", {"Authorization": "Bearer key"}, 10)


def test_a_call_is_tunnelled_with_the_proxys_password_and_neither_side_sees_the_others(network, monkeypatch):
    monkeypatch.setenv("https_proxy", f"ann:p%40ss%C3%A9@proxy.example:{network.proxy.server_port}")

    assert post("https://llm.example/v1?a=1").status_code == 200

    [asked], [arrived] = network.proxy.requests, network.target.requests
    assert (asked.path, asked.headers["Authorization"]) == ("llm.example:443", None)
    assert asked.headers["Proxy-Authorization"] == "Basic " + base64.b64encode("ann:p@ssé".encode()).decode()
    assert (arrived.path, arrived.headers["Authorization"]) == ("/v1?a=1", "Bearer key")
    assert arrived.headers["Proxy-Authorization"] is None


def test_the_proxy_itself_may_use_tls(network, monkeypatch):
    with Proxy(network.target, network.tls) as proxy:
        monkeypatch.setenv("HTTPS_PROXY", f"https://proxy.example:{proxy.server_port}")
        assert post("https://llm.example/").status_code == 200
    assert [request.path for request in proxy.requests] == ["llm.example:443"]


def test_a_private_authority_is_trusted_only_when_it_is_named(network, monkeypatch, tmp_path):
    authority = os.environ["SSL_CERT_FILE"]
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "missing.pem"))
    with pytest.raises(outbound.AddressRefusedError, match="SSL_CERT_FILE must name certificates"):
        post("https://llm.example/")
    monkeypatch.delenv("SSL_CERT_FILE")
    with pytest.raises(outbound.NoAnswerError, match=r"CERTIFICATE_VERIFY_FAILED.*SSL_CERT_FILE"):
        post("https://llm.example/")
    assert network.target.requests == []
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", authority)
    outbound._pool.cache_clear()
    assert post("https://llm.example/").status_code == 200


def test_a_private_target_is_refused_before_the_proxy_is_asked(network, monkeypatch, settings):
    monkeypatch.setenv("HTTP_PROXY", network.proxy.url)
    settings.PROXY_RESOLVES_NAMES = True
    for scheme in ("http", "https"):
        for host in ("intranet.example", "proxy.example", "127.0.0.1", "localhost", "2130706433", "[::ffff:7f00:1]"):
            with pytest.raises(outbound.AddressRefusedError, match="EVALHUB_ALLOWED_PRIVATE_HOSTS"):
                post(f"{scheme}://{host}:{network.target.server_port}/")
    assert network.proxy.requests == network.target.requests == []


def test_a_name_that_only_the_proxy_knows_needs_the_operators_word_unless_it_is_a_providers(network, settings):
    for name in ("unlisted.example", "api.openai.com.unlisted.example"):
        with pytest.raises(outbound.NoAnswerError, match="EVALHUB_PROXY_RESOLVES_NAMES"):
            post(f"https://{name}/")
    post("https://api.openai.com/")
    settings.ALLOWED_PRIVATE_HOSTS = ["unlisted.example"]
    post("https://unlisted.example:1/")
    settings.ALLOWED_PRIVATE_HOSTS, settings.PROXY_RESOLVES_NAMES = [], True
    post("https://unlisted.example:2/")

    asked = [request.path for request in network.proxy.requests]
    assert asked == ["api.openai.com:443", "unlisted.example:1", "unlisted.example:2"]


def test_plain_http_goes_to_the_address_that_was_checked(network, monkeypatch):
    monkeypatch.setenv("http_proxy", network.proxy.url)

    post("http://llm.example:81/hook")

    [asked] = network.proxy.requests
    assert (asked.path, asked.headers["Host"]) == (f"http://{PUBLIC}:81/hook", "llm.example:81")


def test_no_redirect_is_followed_through_the_proxy(network, listener):
    network.target.script = [Answer("", 307, {"Location": listener.url})]

    with pytest.raises(outbound.AddressRefusedError, match="redirect"):
        post("https://llm.example/")
    assert (len(network.proxy.requests), listener.requests) == (1, [])


def test_an_exempt_host_is_called_directly_and_is_still_checked(network, monkeypatch, settings):
    monkeypatch.setenv("no_proxy", ".example")
    url = f"https://intranet.example:{network.target.server_port}/"
    with pytest.raises(outbound.AddressRefusedError):
        post(url)
    settings.ALLOWED_PRIVATE_HOSTS = ["intranet.example"]

    assert (post(url).status_code, network.proxy.requests) == (200, [])


@pytest.mark.parametrize(
    ("scheme", "status", "error", "words"),
    [
        ("https", 407, outbound.AddressRefusedError, "password"),
        ("http", 407, outbound.AddressRefusedError, "password"),
        ("https", 403, outbound.AddressRefusedError, "403 Forbidden for llm.example"),
        ("https", 503, outbound.NoAnswerError, "503"),
    ],
)
def test_the_proxys_refusal_is_named_without_its_password(network, monkeypatch, scheme, status, error, words):
    monkeypatch.setenv(f"{scheme}_proxy", network.proxy.url.replace("//", "//ann:hunter2@"))
    network.proxy.script = [Answer("", status)]

    with pytest.raises(error, match=words) as raised:
        post(f"{scheme}://llm.example/")
    assert "hunter2" not in str(raised.value)


def test_a_proxy_setting_that_cannot_work_is_named_and_nothing_goes_around_it(network, monkeypatch):
    for given in ("socks5://ann:hunter2@proxy.example:1", "http://ann:hunter2/@proxy.example", "http://"):
        monkeypatch.setenv("HTTPS_PROXY", given)
        with pytest.raises(outbound.AddressRefusedError, match="HTTPS_PROXY must be") as raised:
            post("https://llm.example/")
        assert "hunter2" not in str(raised.value)


def test_no_proxy_takes_names_ports_and_ranges(monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", "http://proxy.example:3128")
    monkeypatch.setenv(
        "NO_PROXY", "Corp.example, *.lab.example ports.example:8443,10.0.0.0/8,[fd00::1],bücher.example,."
    )
    direct = "corp.example a.CORP.example. a.lab.example ports.example:8443 10.1.2.3 [fd00::1] xn--bcher-kva.example localhost 127.0.0.1"
    proxied = "notcorp.example corp.example.org ports.example 11.1.2.3 [fd00::2]"

    hosts = f"{direct} {proxied}".split()
    assert [host for host in hosts if proxy_for(httpx2.URL(f"https://{host}/"))] == proxied.split()
    assert proxy_for(httpx2.URL("http://notcorp.example/")) is None
    monkeypatch.setenv("no_proxy", "*")
    assert proxy_for(httpx2.URL("https://notcorp.example/")) is None
