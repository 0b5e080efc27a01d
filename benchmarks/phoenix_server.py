"""A real `phoenix serve`, from its own environment, in a network namespace that has only loopback."""

import fcntl
import os
import socket
import sqlite3
import struct
import subprocess
import sys
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, Self

import click
import httpx
import psutil

from tests.support.api import eventually

_VERSION = "20.26.1"
# A newer OpenTelemetry SDK breaks Phoenix's import.
_PINS = (
    f"arize-phoenix=={_VERSION}",
    "opentelemetry-sdk==1.45.0",
    "opentelemetry-exporter-otlp==1.45.0",
    "opentelemetry-instrumentation==0.66b0",
)
_ENVIRONMENT = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "evalhub" / f"phoenix-{_VERSION}"
# Every port is free in a new namespace.
_PORT = 6006
_SETTINGS = {
    "PHOENIX_HOST": "127.0.0.1",
    "PHOENIX_PORT": str(_PORT),
    "PHOENIX_TELEMETRY_ENABLED": "false",
    "PHOENIX_ALLOW_EXTERNAL_RESOURCES": "false",
    "PHOENIX_DISABLE_AGENT_ASSISTANT": "true",
    "PHOENIX_ENABLE_MCP_SERVER": "false",
    "PHOENIX_ALLOWED_SANDBOX_PROVIDERS": "MONTY",
}
_UNSHARE = ("unshare", "--user", "--map-root-user", "--net")
_NEEDS_NAMESPACE = (
    "Phoenix listens for gRPC on all interfaces, so it only runs in a network namespace that has only loopback."
)
_SIOCSIFFLAGS, _IFF_UP = 0x8914, 1


def install() -> None:
    """Once. An interrupted installation has no marker, and is made again."""
    marker, pins = _ENVIRONMENT / "installed", "\n".join(_PINS)
    if marker.exists() and marker.read_text() == pins:
        return
    click.echo(f"Installing Phoenix (about 900 MB) into {_ENVIRONMENT}", err=True)
    for command in (
        [sys.executable, "-m", "venv", "--clear", _ENVIRONMENT],
        [_ENVIRONMENT / "bin" / "python", "-m", "pip", "install", "--quiet", *_PINS],
    ):
        if subprocess.run(command, stdout=sys.stderr).returncode:
            raise click.ClickException("Phoenix could not be installed. The reason is above.")
    marker.write_text(pins)


def namespace_prefix() -> tuple[str, ...]:
    """What to put before a command to give it a network namespace of its own."""
    try:
        subprocess.run([*_UNSHARE, "true"], capture_output=True, text=True, check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        reason = getattr(error, "stderr", "").strip() or error
        raise click.ClickException(
            f"{_NEEDS_NAMESPACE} It could not be made ({reason}). "
            "Use Linux with unshare and user namespaces, or leave out --phoenix."
        ) from error
    return _UNSHARE


def _prepare_loopback() -> None:
    """Refuse any other network, and switch on loopback, which is down in a new namespace."""
    if (names := [name for _, name in socket.if_nameindex()]) != ["lo"]:
        sys.exit(f"{_NEEDS_NAMESPACE} This one has {', '.join(names)}. Run `python -m benchmarks --phoenix`.")
    with socket.socket() as handle:
        fcntl.ioctl(handle, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))


class Phoenix:
    def __init__(self, folder: str) -> None:
        _prepare_loopback()
        self._folder, self._log = Path(folder), Path(folder) / "server.log"
        self._process: subprocess.Popen[bytes] | None = None
        self.http = httpx.Client(base_url=f"http://127.0.0.1:{_PORT}", timeout=120, trust_env=False)

    def start(self) -> None:
        """Returns at its first answer."""
        # Nothing else is inherited: the user's own PHOENIX_ variables could name a real database.
        environment = _SETTINGS | {"PATH": f"{_ENVIRONMENT / 'bin'}:{os.defpath}"}
        environment |= dict.fromkeys(("HOME", "PHOENIX_WORKING_DIR"), str(self._folder))
        with self._log.open("w") as log:
            self._process = process = subprocess.Popen(
                [_ENVIRONMENT / "bin" / "phoenix", "serve"],
                env=environment,
                cwd=self._folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

        def answers() -> bool:
            assert process.poll() is None, "Phoenix ended before it answered."
            with suppress(httpx.TransportError):
                return self.http.get("/healthz").is_success
            return False

        eventually(answers, 180)

    def graphql(self, query: str, **variables: Any) -> Any:
        """The value of the only field that the query asks for."""
        answer = self.http.post("/graphql", json={"query": query, "variables": variables}).json()
        assert not answer.get("errors"), answer["errors"]
        (value,) = answer["data"].values()
        return value

    def rows(self, query: str) -> list[Any]:
        with closing(sqlite3.connect(f"{(self._folder / 'phoenix.db').as_uri()}?mode=ro", uri=True)) as database:
            return database.execute(query).fetchall()

    def count(self, table: str) -> int:
        return self.rows(f"SELECT count(*) FROM {table}")[0][0]

    def family(self) -> list[psutil.Process]:
        if not self._process or self._process.poll() is not None:
            return []
        return [parent := psutil.Process(self._process.pid), *parent.children(recursive=True)]

    def kill(self) -> None:
        for process in self.family():
            with suppress(psutil.NoSuchProcess):
                process.kill()
        if self._process:
            self._process.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.kill()
        self.http.close()
        if isinstance(error, Exception) and self._log.exists():
            error.add_note(f"The end of Phoenix's log:\n{self._log.read_text()[-3000:]}")
