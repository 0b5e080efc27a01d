"""A PostgreSQL server of the tests' own, on loopback."""

import atexit
import os
import secrets
import shutil
import subprocess
import tempfile
from pathlib import Path

import psycopg

from .needs import free_port

WANTED = os.environ.get("EVALHUB_TEST_DATABASE") == "postgresql"
_INITDB = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
BIN = _INITDB and Path(_INITDB).parent
# PostgreSQL refuses to run as root.
_USER = "nobody" if os.geteuid() == 0 else None


class Cluster:
    def __init__(self, durable=False):
        self.folder, self.port, self.durable = tempfile.mkdtemp(prefix="evalhub-postgres-"), free_port(), durable
        self.address = f"postgresql://tests@127.0.0.1:{self.port}"
        if _USER:
            shutil.chown(self.folder, _USER)
        self._run("initdb", "--auth=trust", "--username=tests", "--encoding=UTF8", "--locale=C.UTF-8", "--no-sync")
        self.start()

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -k '' -c max_connections=300 -c fsync={'on' if self.durable else 'off'}"
        self._run("pg_ctl", "start", "--wait", "--log", f"{self.folder}/log", "--options", options)

    def stop(self):
        self._run("pg_ctl", "stop", "--mode=immediate")

    def remove(self):
        self.stop()
        shutil.rmtree(self.folder)

    def _run(self, name, *arguments):
        command = [BIN / name, *arguments, "--pgdata", self.folder]
        subprocess.run(command, user=_USER, cwd="/", check=True, stdout=subprocess.DEVNULL)


def shared_address(durable=False):
    """One server for the whole run. The first process starts it, and its workers inherit the address."""
    if "EVALHUB_TEST_POSTGRES" not in os.environ:
        cluster = Cluster(durable)
        atexit.register(cluster.remove)
        os.environ["EVALHUB_TEST_POSTGRES"] = cluster.address
    return os.environ["EVALHUB_TEST_POSTGRES"]


def new_database(address, template="template1"):
    name = f"server_{secrets.token_hex(6)}"
    with psycopg.connect(f"{address}/postgres", autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name} TEMPLATE {template}")
    return f"{address}/{name}"
