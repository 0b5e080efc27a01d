"""Keeps the sandbox's process of each recently checked program alive, so that the next check need not start one."""

import threading
import time

from evaluators.kinds import Scorer

# The sandbox ends a process that has been idle for ten seconds.
_EVERY_SECONDS = 4
_KEPT_SECONDS = 6 * 3600
_MAX_KEPT = 64


class Warmer:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        # By rule and evaluator, so that an edit replaces the program. The one that was used last comes last.
        self._used: dict[tuple[int, int], tuple[Scorer, float]] = {}
        self._keeper: threading.Thread | None = None

    def keep(self, rule_id: int, evaluator_id: int, program: Scorer) -> None:
        with self._lock:
            self._used.pop((rule_id, evaluator_id), None)
            self._used[rule_id, evaluator_id] = program, time.monotonic()
            if self._keeper is None:
                self._keeper = threading.Thread(target=self._keep_warm, name="check-warmer", daemon=True)
                self._keeper.start()

    def _keep_warm(self) -> None:
        while True:
            time.sleep(_EVERY_SECONDS)
            with self._lock:
                now, latest = time.monotonic(), list(self._used.items())[-_MAX_KEPT:]
                self._used = {key: use for key, use in latest if now - use[1] < _KEPT_SECONDS}
                idle = {program for program, used_at in self._used.values() if now - used_at > _EVERY_SECONDS}
            for program in idle:
                program.check()
