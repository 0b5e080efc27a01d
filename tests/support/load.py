"""Traffic that goes on through faults, and the check that each acknowledged span was scored exactly once."""

import threading
import time
from collections import Counter
from contextlib import suppress

import httpx

from .api import TRACES, Api, eventually
from .server import KEYS
from .spans import export, span

# Slow enough that a worker is always in the middle of a chunk.
SLOW = """import time
def evaluate(ctx):
    time.sleep(0.002)
    return EvaluationResult(scores=[Score(name="ok", value=True)])
"""


class Load:
    """Sends each request again until it is acknowledged, as an exporter does."""

    def __init__(self, server):
        self.server, self.acknowledged, self.answers = server, [], Counter()
        server.api.rule(server.api.evaluator(SLOW))
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._send, daemon=True)
        self._thread.start()

    def _send(self):
        api, spans = Api(self.server.url, KEYS), []
        while not self._stopping.wait(0.1):
            spans = spans or [span(output="ok") for _ in range(12)]
            with suppress(httpx.TransportError):
                status = api.post(TRACES, json=export(*spans)).status_code
                self.answers[status] += 1
                if status == 200:
                    self.acknowledged += [one["spanId"] for one in spans]
                    spans = []

    def go_on(self, chance=None):
        """Until more has been acknowledged, and then for a random moment."""
        count = len(self.acknowledged)
        eventually(lambda: len(self.acknowledged) >= count + 36)
        time.sleep(chance.uniform(0, 0.4) if chance else 0)
        return self

    def assert_all_scored_once(self, since=0):
        """`since` is how many spans were there before the load."""
        self._stopping.set()
        self._thread.join()
        api = self.server.api
        stored = [observation["id"] for observation in api.observations(fields="core")]
        stored = stored[: len(stored) - since]
        assert set(self.acknowledged) <= set(stored)
        eventually(lambda: len(api.executions()) >= len(stored) and not api.executions(status="PENDING"), 120)
        assert Counter(subject for subject, _ in api.verdicts()) == Counter(set(stored))
        assert self.answers.keys() <= {200, 503}
