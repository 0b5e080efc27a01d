"""A PgBouncer of the tests' own, on loopback, in transaction mode."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

import psycopg

from .api import eventually
from .needs import free_port, program

_SETTINGS = """
[databases]
* = host=127.0.0.1 port={behind} user=tests
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = 4
; Each transaction gets another connection than the last, if there is one.
server_round_robin = 1
"""


@contextmanager
def pooled(url):
    """The database's address through the pooler, which has opened all of its connections."""
    command = shutil.which("pgbouncer", path="/usr/sbin") or program("pgbouncer", "pgbouncer")
    direct, port = urlsplit(url), free_port()
    through = f"postgresql://tests@127.0.0.1:{port}{direct.path}"

    def fill_the_pool():
        with suppress(psycopg.OperationalError):
            for client in [one for one in (psycopg.connect(through) for _ in range(4)) if one.execute("SELECT 1")]:
                client.commit()
                client.close()
            return True

    with tempfile.NamedTemporaryFile("w") as file:
        Path(file.name).write_text(_SETTINGS.format(behind=direct.port, port=port))
        Path(file.name).chmod(0o644)
        # It refuses to run as root.
        user = "nobody" if os.geteuid() == 0 else None
        with subprocess.Popen([command, "--quiet", file.name], user=user, cwd="/") as process:
            try:
                eventually(fill_the_pool)
                yield through
            finally:
                process.kill()
