"""Decides where Python source runs. Every choice is a sandbox: there is no unconfined mode."""

import os
from enum import StrEnum

from .guest import landlock
from .program import SandboxUnavailableError

_SETTING = "EVALHUB_PYTHON_SANDBOX"


class PythonSandbox(StrEnum):
    NATIVE = "native"
    PYODIDE = "pyodide"


def python_sandbox() -> PythonSandbox:
    """The sandbox in use, without starting it. Raises `SandboxUnavailableError` if the setting cannot be met."""
    match os.environ.get(_SETTING) or "auto":
        case "auto":
            return PythonSandbox.NATIVE if landlock.abi_version() else PythonSandbox.PYODIDE
        case "native" if not landlock.abi_version():
            raise SandboxUnavailableError(
                f"{_SETTING} is native, which needs Linux 5.13 or later with Landlock enabled, on x86-64 or arm64. "
                "Set it to auto to run Python evaluators on Pyodide."
            )
        case "native" | "pyodide" as name:
            return PythonSandbox(name)
        case other:
            raise SandboxUnavailableError(f"{_SETTING} must be auto, native or pyodide, not “{other}”.")
