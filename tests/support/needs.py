"""What a test needs from the machine."""

import os
import shutil
import socket
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def missing(advice):
    """A developer may lack a program. CI may not."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(advice)


def program(name, package):
    return shutil.which(name) or missing(f"{name} is not installed. On Debian: apt-get install {package}")


def shared(path):
    """Outside data, which is not part of the repository."""
    found = ROOT.parent / "shared" / path
    if not found.exists():
        pytest.skip(f"../shared/{path} is absent.")
    return found


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]
