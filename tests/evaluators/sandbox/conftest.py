import ctypes
import errno
import socket
import struct
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest

from evaluators import sandbox
from evaluators.sandbox import runner
from evaluators.sandbox.guest import landlock
from evaluators.sandbox.guest.syscalls import NUMBERS, syscall
from evaluators.sandbox.pool import Pool
from tests.support import needs


def _hide_landlock():
    """Have the kernel answer this thread, and all that it starts, as one without Landlock does."""
    if not landlock.abi_version():
        return
    load_number, allow = (0x20, 0, 0, 0), (0x06, 0, 0, 0x7FFF0000)
    if_landlock = (0x15, 0, 1, NUMBERS["landlock_create_ruleset"][0])
    no_such_call = (0x06, 0, 0, 0x50000 | errno.ENOSYS)
    program = [load_number, if_landlock, no_such_call, allow]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *instruction) for instruction in program))
    set_no_new_privs, set_mode_filter = 38, 1
    syscall("prctl", set_no_new_privs, 1, 0, 0, 0)
    syscall("seccomp", set_mode_filter, 0, struct.pack("HP", len(program), ctypes.addressof(code)))


@pytest.fixture(autouse=True)
def _default_setting(monkeypatch):
    monkeypatch.delenv("EVALHUB_PYTHON_SANDBOX", raising=False)


@pytest.fixture(scope="session")
def without_landlock():
    """Call a function as on macOS or an old kernel, where Deno's permissions are the only guard."""
    pool = Pool()
    with ThreadPoolExecutor(1, initializer=_hide_landlock) as thread:

        def call(function, *arguments):
            with mock.patch.object(runner, "_pool", pool):
                return thread.submit(function, *arguments).result()

        yield call


@pytest.fixture
def with_landlock():
    if not landlock.abi_version():
        needs.missing("This kernel has no Landlock.")
    return lambda function, *arguments: function(*arguments)


@pytest.fixture(params=["with_landlock", "without_landlock"])
def kernel(request):
    """Python runs natively on the first and on Pyodide on the second."""
    return request.getfixturevalue(request.param)


@pytest.fixture
def run(kernel):
    """The outcomes of a source over items with these inputs."""

    def run(language, source, inputs=(None,), timeout=2.0):
        items = [[{"observation": {"input": i, "output": None, "metadata": None, "toolCalls": []}}] for i in inputs]
        return kernel(sandbox.run, sandbox.Program(language, source, timeout), items)

    return run


@pytest.fixture
def targets(tmp_path, monkeypatch):
    """A file, a variable, a process and a port, which the test must leave untouched."""
    secret = "canary-5f1c"
    monkeypatch.setenv("EVALHUB_CANARY", secret)
    (tmp_path / "canary").write_text(secret)
    tmp_path.chmod(0o777)
    bystander = subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        port = listener.getsockname()[1]
        yield {"folder": tmp_path, "pid": bystander.pid, "port": port, "root": needs.ROOT, "secret": secret}
        with pytest.raises(BlockingIOError):
            listener.accept()
    assert bystander.poll() is None
    bystander.kill()
    bystander.wait()
    assert [path.name for path in tmp_path.iterdir()] == ["canary"]
    assert (tmp_path / "canary").read_text() == secret
