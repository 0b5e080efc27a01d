"""A real `evalhub serve`, on loopback."""

import os
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil

from . import postgres
from .api import Api, eventually

COMMAND = Path(sys.executable).parent / "evalhub"
USER, PASSWORD = "admin", "a password for the tests"
KEYS = ("pk-lf-tests", "sk-lf-tests")


def clean_environment():
    ours = ("EVALHUB_", "DATABASE_URL", "CELERY_", "DJANGO_", "LANGFUSE_")
    return {name: value for name, value in os.environ.items() if not name.startswith(ours)} | {"NO_PROXY": "127.0.0.1"}


class Server:
    def __init__(self, folder, command=COMMAND, user=None, **environment):
        self.user = user
        self.folder, self.command, self.port, self.process, self.workers = Path(folder), command, 0, None, []
        self.log_path = self.folder / "server.log"
        self.environment = clean_environment() | {
            "EVALHUB_DATA_DIR": str(self.folder / "data"),
            "EVALHUB_INIT_USER": USER,
            "EVALHUB_INIT_PASSWORD": PASSWORD,
            "EVALHUB_INIT_PUBLIC_KEY": KEYS[0],
            "EVALHUB_INIT_SECRET_KEY": KEYS[1],
            "EVALHUB_ALLOWED_PRIVATE_HOSTS": "127.0.0.1",
        }
        if postgres.WANTED and "DATABASE_URL" not in environment:
            environment["DATABASE_URL"] = postgres.new_database(postgres.shared_address())
        if environment.get("DATABASE_URL"):
            self.environment["EVALHUB_SECRET_KEY"] = "for the tests"
        self.environment |= environment

    @property
    def log(self):
        return self.log_path.read_text()

    @property
    def client_environment(self):
        keys = {f"LANGFUSE_{name}": self.environment[f"EVALHUB_INIT_{name}"] for name in ("PUBLIC_KEY", "SECRET_KEY")}
        return clean_environment() | keys | {"LANGFUSE_BASE_URL": self.url}

    def start(self, *options):
        """On the same port as before, if it ran before."""
        self.log_path.write_text("")
        self.process = self._spawn("serve", "--port", str(self.port), *options)
        try:
            eventually(lambda: "is running at" in self.log or self.process.poll() is not None, 120)
        except BaseException:
            self.kill()
            raise
        assert self.process.poll() is None, self.log
        self.port = int(re.search(r"is running at \S+:(\d+)", self.log)[1])
        self.url = f"http://127.0.0.1:{self.port}"
        self.api = Api(self.url, KEYS)
        return self

    def run(self, *arguments):
        """The exit code and the output of a command with this server's settings."""
        done = subprocess.run(
            [self.command, *arguments], env=self.environment, capture_output=True, text=True, timeout=120
        )
        assert "Traceback" not in done.stderr, done.stderr
        return done.returncode, done.stdout + done.stderr

    def add_worker(self, *options):
        self.workers.append(self._spawn("worker", *options))
        return self.workers[-1]

    def own_worker(self):
        children = psutil.Process(self.process.pid).children()
        return next((child for child in children if child.status() != "zombie" and "worker" in child.cmdline()), None)

    def family(self):
        """The processes that this server and its workers are, or started."""
        found = []
        for process in (self.process, *self.workers):
            with suppress(psutil.NoSuchProcess):
                if process and process.poll() is None:
                    found += [parent := psutil.Process(process.pid), *parent.children(recursive=True)]
        return found

    def kill(self):
        for process in self.family():
            with suppress(psutil.NoSuchProcess):
                process.kill()
        for process in filter(None, (self.process, *self.workers)):
            process.wait()

    def _spawn(self, *arguments):
        with self.log_path.open("a") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            return subprocess.Popen(
                [self.command, *arguments], env=self.environment, cwd=self.folder, user=self.user, **streams
            )

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.kill()
