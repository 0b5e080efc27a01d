"""A Redis server of the tests' own, on loopback. It keeps nothing on disk, so a restart empties it."""

import subprocess
from contextlib import suppress

import redis

from .api import eventually
from .needs import free_port, program


class Redis:
    def __init__(self):
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self.client = redis.Redis.from_url(self.url)

    def start(self):
        command = [
            program("redis-server", "redis-server"),
            "--port",
            str(self.port),
            "--bind",
            "127.0.0.1",
            "--save",
            "",
        ]
        self.process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        eventually(self._answers)
        return self

    def _answers(self):
        with suppress(redis.ConnectionError):
            return self.client.ping()

    def calls(self, command):
        return self.client.info("commandstats").get(f"cmdstat_{command}", {}).get("calls", 0)

    def stop(self):
        self.process.kill()
        self.process.wait()
