import errno
import gc
import ipaddress
import json
import os
import signal
import socket
import threading
import time
from contextlib import nullcontext, suppress
from functools import lru_cache
from importlib import import_module
from typing import Any, Literal

import click
from django.urls import Resolver404, resolve
from waitress.channel import HTTPChannel
from waitress.parser import HTTPRequestParser
from waitress.server import create_server
from waitress.task import ErrorTask, Task, ThreadedTaskDispatcher, WSGITask
from waitress.utilities import RequestEntityTooLarge

from evalhub.api.protobuf import PROTOBUF, media_type, rpc_status

from .startup import set_up

Pool = Literal["checks", "applications", "others"]

# Each kind of request has threads of its own, so that slow ones of one kind hold up no other kind.
_THREADS: dict[Pool, int] = {"checks": 48, "applications": 8, "others": 12}
_PROBES = ("/api/public/health", "/api/public/ready")
_TRUSTED_PROXY: dict[str, Any] = {"trusted_proxy": "*", "trusted_proxy_headers": "x-forwarded-proto x-forwarded-for"}
_READ_BYTES = 2**20
# The largest file, and the form around it.
_MAX_BODY_BYTES = 200 * 2**20 + 2**16
_COLLECT_AFTER_BYTES = 32 * 2**20


class _TooLarge(RequestEntityTooLarge):
    def __init__(self, content_type: str) -> None:
        super().__init__("")
        self.request_type = media_type(content_type)

    def to_response(self, ident: str | None = None) -> Any:
        status, message = f"{self.code} {self.reason}", "The request is larger than 200 MB. Split it."
        if self.request_type == PROTOBUF:
            return status, [("Content-Type", PROTOBUF)], rpc_status(self.code, message).SerializeToString()
        body = {"message": message, "code": "invalid_request"}
        return status, [("Content-Type", "application/json")], json.dumps(body).encode()


class _Parser(HTTPRequestParser):
    """Waitress refuses a large body from its header, before reading it. This gives that the API's words."""

    def received(self, data: bytes) -> int:
        consumed = super().received(data)
        self.received_at = time.monotonic()
        if isinstance(self.error, RequestEntityTooLarge):
            self.error = _TooLarge(self.headers.get("CONTENT_TYPE", ""))
        return consumed


class _HeadAwareTask(Task):
    """Django and Waitress leave the body in an answer to HEAD, and a client would read it as the next answer."""

    @property
    def is_head(self) -> bool:
        return getattr(self.request, "command", "") == "HEAD"

    def write(self, data: bytes) -> None:
        super().write(b"" if self.is_head else data)
        if self.is_head:
            # The mark that ends the chunks is part of the body too.
            self.chunked_response = False


class _ErrorTask(_HeadAwareTask, ErrorTask):
    pass


class _Task(_HeadAwareTask, WSGITask):
    def get_environment(self) -> Any:
        """A check's time limit includes its wait for a thread."""
        environment = super().get_environment()
        environment["evalhub.received_at"] = self.request.received_at  # type: ignore[attr-defined]
        if self.is_head:
            # A wrapped file would be sent without `write`.
            del environment["wsgi.file_wrapper"]
        return environment


class _Channel(HTTPChannel):
    """A request and its answer refer to each other, so only the cycle collector frees them.

    It goes by the number of objects, and a large body is only one. So this also runs it by the bytes that passed.
    """

    parser_class = _Parser
    task_class = _Task
    error_task_class = _ErrorTask
    _uncollected = 0

    def write_soon(self, data: bytes) -> int:
        _Channel._uncollected += len(data)
        return super().write_soon(data)

    def service(self) -> None:
        _Channel._uncollected += self.requests[0].body_bytes_received
        super().service()
        if _Channel._uncollected > _COLLECT_AFTER_BYTES:
            _Channel._uncollected = 0
            gc.collect()


class _LatestFirst(threading.Condition):
    """Wakes the thread that was busy last. It has its memory and its connection, and the others need none."""

    def notify(self, n: int = 1) -> None:
        self._waiters.rotate()  # type: ignore[attr-defined]
        super().notify(n)


@lru_cache(maxsize=256)
def pool_for(method: str, path: str) -> Pool:
    """What a running application asks for is whatever its key may do: send spans and scores, and fetch prompts."""
    if path == "/api/v1/checks":
        return "checks"
    if path in _PROBES:
        return "applications"
    if not path.startswith(("/api/", "/v1/")):
        return "others"
    try:
        view: Any = resolve(path).func
    except Resolver404:
        return "others"
    action, viewset = getattr(view, "actions", {}).get(method.lower()), getattr(view, "cls", None)
    theirs = (*getattr(viewset, "ingestion_actions", ()), *getattr(viewset, "application_actions", ()))
    return "applications" if action in theirs else "others"


def _start_threads(server: Any) -> None:
    pools: dict[Pool, Any] = {name: ThreadedTaskDispatcher() for name in _THREADS}
    pools["others"] = server.task_dispatcher
    for name, threads in pools.items():
        threads.queue_cv = _LatestFirst(threads.lock)
        threads.set_thread_count(_THREADS[name])

    def add_task(channel: Any) -> None:
        # A request that could not be read has no method and no path.
        request = channel.requests[0]
        pools[pool_for(getattr(request, "command", ""), getattr(request, "path", ""))].add_task(channel)

    server.add_task = add_task


def serve(host: str, port: int, *, with_worker: bool, with_demo: bool) -> None:
    # Before anything is created: the first start's secrets are printed only once.
    listener = _listen(host, port)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        set_up()
        from django.conf import settings
        from django.core.handlers.wsgi import WSGIHandler
        from django.db import connection

        from .first_start import prepare
        from .supervisor import supervised_worker

        address, port = listener.getsockname()[:2]
        name = f"[{host}]" if ":" in host else host
        if ipaddress.ip_address(address).is_unspecified:
            name = "localhost"
            settings.ALLOWED_HOSTS += (
                [] if os.environ.get("EVALHUB_ALLOWED_HOSTS") or settings.PUBLIC_URL.hostname else ["*"]
            )
        settings.ALLOWED_HOSTS.append(name)
        url = f"http://{name}:{port}"
        has_added_demo = prepare(settings.PUBLIC_URL.geturl().rstrip("/") or url, with_demo=with_demo)
        with supervised_worker(listener, may_fork=not has_added_demo) if with_worker else nullcontext():
            server = create_server(
                WSGIHandler(),
                sockets=[listener],
                threads=0,
                ident="evalhub",
                recv_bytes=_READ_BYTES,
                inbuf_overflow=8 * _READ_BYTES,
                max_request_body_size=_MAX_BODY_BYTES,
                connection_limit=1000,
                asyncore_use_poll=True,
                **(_TRUSTED_PROXY if settings.BEHIND_TLS else {}),
            )
            server.channel_class = _Channel  # type: ignore[union-attr]
            _start_threads(server)
            # The views stay too, so the collector need not look at them again.
            import_module(settings.ROOT_URLCONF)
            import_module("rules.checks.storing").store_waiting()
            connection.close()
            gc.freeze()
            click.echo(f"evalhub is running at {url}. Stop it with Ctrl-C.")
            server.run()
    click.echo("Stopped.")


def _listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=1024
        )
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            advice = "Stop the program that has it, or choose another with --port (with make: make run PORT=8001)."
            raise click.ClickException(f"Port {port} is already in use. {advice}") from None
        raise click.ClickException(f"Cannot listen on {host}, port {port}: {error}.") from None
