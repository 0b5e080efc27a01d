"""The host's side of the conversation with one confined child.

The child is not trusted: it can forge or flood its output, so everything read from it is capped and checked. The clock
is here too, since nothing inside a process can end its own endless loop.
"""

import json
import re
import select
import signal
import socket
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache, lru_cache
from typing import Any

import msgspec
import psutil

from .forkserver import ForkServer
from .guest.limits import FRAME_START, MAX_LOG_BYTES, MAX_MESSAGE_LENGTH, MAX_RESULT_BYTES, MEMORY_BYTES, TEXT_FIELDS
from .modules import pin
from .packages import importable
from .program import EntryPoint, ErrorCode, Failure, Language, Outcome, Program, SandboxUnavailableError, header

_START_SECONDS = 30
_IMPORT_SECONDS = 60
_MEMORY_CHECK_SECONDS = 0.05
_MAX_FRAME_BYTES = MAX_RESULT_BYTES + 1024
_READ_BYTES = 1 << 18
_SOCKET_BYTES = 1 << 21
# While more answers than this are due, the host naps and then reads many at once, rather than waking for each.
_NAP_FROM_ITEMS, _NAP_SECONDS = 16, 0.001
# How often a child may start one item over, with empty logs and a new clock.
_MAX_RESTARTS = 3
_LIMIT_FAILURES = {
    ErrorCode.MEMORY_LIMIT: f"The evaluator needed more than {MEMORY_BYTES >> 20} MB of memory.",
    ErrorCode.RESULT_TOO_LARGE: f"The result is larger than {MAX_RESULT_BYTES >> 10} KiB.",
}
_GUEST_CODES = (ErrorCode.INVALID_SOURCE, ErrorCode.USER_CODE_ERROR, ErrorCode.INVALID_RESULT, *_LIMIT_FAILURES)
_OUT_OF_MEMORY_WORDS = (b"out of memory", b"memory allocation", b"invalid size error", b"invalid array length")


_process = lru_cache(psutil.Process)


def _resident_bytes(pid: int) -> int:
    with suppress(psutil.Error):
        return _process(pid).memory_info().rss
    return 0


class ChildEndedError(Exception):
    """The child is gone, and the item in flight has no answer.

    `by_accident` says that the item may not be at fault: it was killed from outside, or memory ran out or the process
    crashed after earlier items had used it.
    """

    def __init__(self, outcome: Outcome, *, by_accident: bool = False) -> None:
        self.outcome = outcome
        self.by_accident = by_accident


class Child:
    def __init__(self, server: ForkServer, request: dict[str, Any], max_resident_bytes: int | None = None) -> None:
        self._server = server
        self._max_resident_bytes = max_resident_bytes
        self._socket, theirs = socket.socketpair()
        with theirs:
            for end in (self._socket, theirs):
                with suppress(OSError):
                    end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SOCKET_BYTES)
            try:
                self._pid = server.fork(request, theirs)
            except SandboxUnavailableError:
                self._socket.close()
                raise
        self._socket.setblocking(False)
        self._poll = select.poll()
        self._unsent = memoryview(b"")
        # The frames that have arrived, each with the logs before it, and then the start of the next frame and its logs.
        self._frames: deque[tuple[bytes, bytes]] = deque()
        self._unread = self._logs = b""
        self._last_words = b""
        self._started = self._memory_checked_at = time.monotonic()
        self._parameters_json = "{}"
        self.served = 0
        self.is_alive = True
        self.is_spent = False
        self.is_deno = "deno" in request
        self.is_forking = bool(request.get("forking"))

    def load(self, program: Program) -> None:
        """Hand over the source, once the child has confined itself."""
        try:
            self._receive(_START_SECONDS)
        except ChildEndedError as ended:
            if ended.by_accident:
                raise
            raise SandboxUnavailableError(f"The sandbox did not start: {ended.outcome.logs[-500:]}") from None
        limits = {"logs": MAX_LOG_BYTES, "result": MAX_RESULT_BYTES, "message": MAX_MESSAGE_LENGTH}
        message: dict[str, Any] = {"source": program.source, "entry_point": program.entry_point, "limits": limits}
        message |= {"timeout": program.timeout, "fields": _context_fields(), "text_fields": TEXT_FIELDS}
        message["modules"] = dict(pin(program.language, program.source, dict(program.modules)))
        message["importable"] = importable(program.language)
        main = f"lib/{program.checked_module}" if program.checked_module else "evaluator"
        message["main_file"] = main + program.language.suffix
        self._unsent = memoryview(json.dumps(message).encode() + b"\n")
        frame, logs = self._receive(_IMPORT_SECONDS)
        if "shared" not in frame:
            raise self._end(self._failure(frame), logs)

    def run(self, lines: Sequence[bytes], timeout: float, parameters_json: str) -> Iterator[Outcome]:
        """Yield each item's outcome. All are sent ahead, so a caller that stops early must close the child."""
        if parameters_json != self._parameters_json:
            self._parameters_json = parameters_json
            lines = [json.dumps(json.loads(parameters_json)).encode() + b"\n" + lines[0], *lines[1:]]
        self._unsent = memoryview(b"".join(lines))
        still_to_send = len(self._unsent)
        for done, line in enumerate(lines):
            still_to_send -= len(line)
            for _ in range(1 + _MAX_RESTARTS):
                frame, logs = self._receive(timeout, still_to_send, len(lines) - done > _NAP_FROM_ITEMS)
                if "restart" not in frame:
                    break
            failure = None if "value" in frame else self._failure(frame)
            if failure and failure.code is ErrorCode.MEMORY_LIMIT:
                raise self._out_of_memory(logs)
            self.served += 1
            self.is_spent = "spent" in frame
            latency = frame.get("ms")
            if not (isinstance(latency, (float, int)) and 0 <= latency < 1e6):
                latency = 0.0
            unsent = _unsent(frame["unsent"]) if "unsent" in frame else ("", None)
            yield Outcome(frame.get("value"), failure, logs.decode(errors="ignore") if logs else "", latency, *unsent)
            if self.is_spent:
                return

    def added_bytes(self) -> int:
        """How much more memory it holds than the fork server."""
        return _resident_bytes(self._pid) - _resident_bytes(self._server.pid)

    def close(self) -> int | None:
        """End the child and return its exit code."""
        if not self.is_alive:
            return None
        self.is_alive = False
        exit_code = self._server.stop(self._pid)
        self._socket.close()
        return exit_code

    def _receive(self, timeout: float, once_unsent: int = 0, may_nap: bool = False) -> tuple[dict[str, Any], bytes]:
        """Return the next frame, and the logs that came before it."""
        if not self._frames:
            self._wait(timeout, once_unsent, may_nap)
        data, logs = self._frames.popleft()
        if len(data) > _MAX_FRAME_BYTES:
            raise self._end(self._failure({"code": ErrorCode.RESULT_TOO_LARGE}), logs)
        if not isinstance(frame := _decode(data), dict):
            raise self._end(self._failure({}), logs)
        return frame, logs

    def _wait(self, timeout: float, once_unsent: int, may_nap: bool) -> None:
        """Wait for a frame. The clock restarts until the child has been sent all of the item."""
        self._started = time.monotonic()
        is_late = False
        while not self._frames:
            if is_late:
                raise self._end(Failure(ErrorCode.TIMEOUT, f"The evaluator ran for longer than {timeout:g} s."))
            was_sending = len(self._unsent) > once_unsent
            if self._write() and was_sending:
                self._started = time.monotonic()
            # One more read follows the deadline, so that a stalled host does not blame a child that has answered.
            remaining = self._started + timeout - time.monotonic()
            is_late = remaining <= 0
            if may_nap:
                may_nap = False
                time.sleep(_NAP_SECONDS)
            else:
                self._poll.register(self._socket, select.POLLIN | (select.POLLOUT if self._unsent else 0))
                self._poll.poll(min(max(remaining, 0), _MEMORY_CHECK_SECONDS) * 1000)
            if time.monotonic() - self._memory_checked_at >= _MEMORY_CHECK_SECONDS:
                self._check_memory()
            self._read()

    def _check_memory(self) -> None:
        """Near its heap limit V8 collects garbage for seconds before it gives up, which would read as a timeout.

        Where Landlock is missing this is also the only cap on buffers, so output must not put it off.
        """
        self._memory_checked_at = time.monotonic()
        if self._max_resident_bytes and _resident_bytes(self._pid) > self._max_resident_bytes:
            raise self._out_of_memory()

    def _out_of_memory(self, logs: bytes | None = None) -> ChildEndedError:
        return self._end(self._failure({"code": ErrorCode.MEMORY_LIMIT}), logs, by_accident=self.served > 0)

    def _write(self) -> bool:
        with suppress(BlockingIOError, ConnectionError):
            if self._unsent:
                self._unsent = self._unsent[self._socket.send(self._unsent) :]
                return True
        return False

    def _read(self) -> None:
        try:
            data = self._socket.recv(_READ_BYTES)
        except BlockingIOError:
            return
        except ConnectionError:
            data = b""
        if not data:
            raise self._crash()
        logs, *pieces = (self._unread + data).split(FRAME_START)
        self._unread = b""
        self._log(logs)
        for number, piece in enumerate(pieces, 1):
            frame, newline, logs = piece.partition(b"\n")
            if not newline and number == len(pieces) and len(frame) <= _MAX_FRAME_BYTES:
                self._unread = FRAME_START + frame
                break
            self._frames.append((frame, self._logs))
            self._logs = self._last_words = b""
            if logs:
                self._log(logs)

    def _log(self, text: bytes) -> None:
        self._logs += text[: MAX_LOG_BYTES - len(self._logs)]
        self._last_words = (self._last_words + text[-8192:])[-8192:]

    def _failure(self, frame: dict[str, Any]) -> Failure:
        if frame.get("code") not in _GUEST_CODES:
            return Failure(ErrorCode.INVALID_RESULT, "The evaluator's answer could not be read.")
        code, line = ErrorCode(frame["code"]), frame.get("line")
        message = _LIMIT_FAILURES.get(code) or str(frame.get("message"))[:MAX_MESSAGE_LENGTH]
        return Failure(code, message, line if isinstance(line, int) and 0 < line < 1 << 20 else None)

    def _crash(self) -> ChildEndedError:
        exit_code = self.close()
        if any(words in self._last_words.lower() for words in _OUT_OF_MEMORY_WORDS):
            # What follows is the runtime's own report, not the evaluator's log.
            self._logs = self._logs.partition(b"\n<--- Last few GCs")[0].partition(b"\n#\n# Fatal")[0]
            return self._out_of_memory()
        was_killed = exit_code in (None, -signal.SIGKILL)
        if exit_code is None or exit_code < 0:
            cause = f"crashed ({signal.strsignal(-(exit_code or -signal.SIGKILL))})"
        else:
            cause = f"exited with status {exit_code}"
        failure = Failure(ErrorCode.USER_CODE_ERROR, f"The evaluator's process {cause} instead of returning a result.")
        return self._end(failure, by_accident=was_killed or self.served > 0)

    def _end(self, failure: Failure, logs: bytes | None = None, *, by_accident: bool = False) -> ChildEndedError:
        """`logs` are those of a frame that ends the child. Otherwise they are what came after the last frame."""
        latency_ms = (time.monotonic() - self._started) * 1000
        self.close()
        text = (self._logs if logs is None else logs).decode(errors="ignore")
        return ChildEndedError(Outcome(None, failure, text, latency_ms), by_accident=by_accident)


@cache
def _context_fields() -> dict[str, list[str]]:
    """The fields of the header's contexts. TypeScript's types are gone when it runs, so its runner is told them."""
    types = re.findall(
        r"^type (\w+Context) = \{(.*?)^\}", header(Language.TYPESCRIPT, EntryPoint.EVALUATE), re.M | re.S
    )
    return {name: re.findall(r"^  (\w+)", body, re.M) for name, body in types}


def _decode(data: bytes) -> Any:
    """None for what is no JSON."""
    try:
        return msgspec.json.decode(data)
    except (ValueError, RecursionError):
        # A result may hold NaN or half of a surrogate pair, which only the standard library reads.
        with suppress(ValueError, RecursionError):
            return json.loads(data)
    return None


def _unsent(report: Any) -> tuple[str, int | None]:
    match report:
        case [str(name), int() | None as position]:
            return name, position
    return "", None
