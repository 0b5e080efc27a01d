"""`evalhub serve`, as a process."""

import gzip
import json
import re
import signal
import socket
import sqlite3
import stat
import subprocess

import httpx
import psutil
import psycopg
import pytest

from tests.support import postgres
from tests.support.api import TRACES, Api, eventually
from tests.support.server import COMMAND, PASSWORD, USER
from tests.support.spans import export, span


def sign_in(url, user, password):
    browser = httpx.Client(base_url=url, follow_redirects=True, trust_env=False, timeout=60)
    form = browser.get("/")
    token = browser.cookies["evalhub_csrf"]
    return browser, browser.post(form.url, data={"username": user, "password": password, "csrfmiddlewaretoken": token})


@pytest.mark.without_database
def test_the_first_start_prints_working_secrets_once_and_ctrl_c_stops_everything(new_server):
    server = new_server
    server.environment = {key: value for key, value in server.environment.items() if "_INIT_" not in key}
    server.start()
    password, *keys = (
        re.search(rf"{label}(\S+)", server.log)[1] for label in ("Password +", "PUBLIC_KEY=", "SECRET_KEY=")
    )

    assert sign_in(server.url, "admin", password)[1].url.path == "/project/default/"
    assert Api(server.url, tuple(keys)).call("GET", "/api/public/health")["status"] == "OK"
    data = server.folder / "data"
    assert {stat.S_IMODE(path.stat().st_mode) & 0o077 for path in [data, *data.iterdir()]} == {0}
    assert [c.laddr.ip for c in psutil.Process(server.process.pid).net_connections() if c.status == "LISTEN"] == [
        "127.0.0.1"
    ]

    family = server.family()
    server.process.send_signal(signal.SIGINT)

    assert server.process.wait(30) == 0
    assert "Traceback" not in server.log
    eventually(lambda: not any(process.is_running() and process.status() != "zombie" for process in family))
    assert "Password" not in server.start().log
    assert Api(server.url, tuple(keys)).scores() == []


@pytest.mark.without_database
def test_a_taken_port_gets_a_plain_message_and_no_secret_is_lost(server):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        done = subprocess.run(
            [COMMAND, "serve", "--port", str(port)], env=server.environment, capture_output=True, text=True
        )

    assert (done.returncode, done.stderr.split(". ")[0]) == (1, f"Error: Port {port} is already in use")
    assert "Welcome" in server.start().log


@pytest.mark.without_database
def test_the_demo_is_added_once_and_scored_by_its_evaluators(server):
    server.start("--demo").kill()
    browser, landed = sign_in(server.start("--demo").url, USER, PASSWORD)

    assert landed.url.path == "/project/demo/"
    assert "/project/demo-2/" not in landed.text
    eventually(
        lambda: all(name in browser.get("/project/demo/").text for name in ("no_personal_data", "status_right")), 90
    )
    eventually(lambda: re.search(r"\b2[89]\d completed", browser.get("/project/demo/scoring/batch/").text), 90)
    assert "Nothing matches" in browser.get("/project/demo/scoring/execution/?status__exact=ERROR").text
    assert server.api.observations() == []


@pytest.mark.without_database
def test_a_chunked_and_zipped_body_arrives(server):
    body = gzip.compress(json.dumps(export(span())).encode())
    headers = {"Content-Type": "application/json", "Content-Encoding": "gzip"}

    response = server.start("--no-worker").api.post(TRACES, content=iter([body[:20], body[20:]]), headers=headers)

    assert response.request.headers["Transfer-Encoding"] == "chunked"
    assert len(server.api.observations()) == 1


@pytest.mark.without_database
def test_an_answer_to_head_has_no_body(server):
    server.start("--no-worker")
    address = httpx.URL(server.url)
    asked = [(path, "") for path in ("/api/public/health", "/login/", "/nothing", "/static/admin/css/base.css")]

    for path, header in [*asked, ("/", "Content-Length: 999999999\r\n")]:
        with socket.create_connection((address.host, address.port)) as connection:
            connection.sendall(f"HEAD {path} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n{header}\r\n".encode())
            head, _, body = connection.makefile("rb").read().partition(b"\r\n\r\n")
        assert (head[:8], body) == (b"HTTP/1.1", b""), path
    with httpx.Client(base_url=server.url, trust_env=False) as client:
        length = client.head("/api/public/health").headers["Content-Length"]
        assert len(client.get("/api/public/health").content) == int(length)


def test_a_busy_database_gets_503_and_the_retry_is_stored(server):
    api, sent = server.start("--no-worker").api, export(span())
    if postgres.WANTED:
        blocker = psycopg.connect(server.environment["DATABASE_URL"])
        blocker.execute("LOCK TABLE traces_observation IN EXCLUSIVE MODE")
    else:
        blocker = sqlite3.connect(server.folder / "data" / "evalhub.sqlite3")
        blocker.execute("BEGIN IMMEDIATE")

    response = api.post(TRACES, json=sent)
    blocker.close()

    assert (response.status_code, response.headers["Retry-After"]) == (503, "1")
    assert api.post(TRACES, json=sent).status_code == 200
    assert len(api.observations()) == 1
