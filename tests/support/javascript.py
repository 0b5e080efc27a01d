import fcntl
import subprocess
from pathlib import Path

from .langsmith import langsmith_environment
from .needs import ROOT, program

FOLDER = ROOT / "tests" / "sdk" / "js"


def run_script(name, server):
    """Run a program on the real JS SDK against the server, and return what it printed."""
    with (FOLDER / "package-lock.json").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        installed = FOLDER / "node_modules" / ".package-lock.json"
        if not installed.exists() or installed.stat().st_mtime < Path(lock.name).stat().st_mtime:
            subprocess.run(
                [program("npm", "npm"), "ci", "--no-audit", "--no-fund", "--ignore-scripts"], cwd=FOLDER, check=True
            )
    command = [program("node", "nodejs"), name]
    return subprocess.run(
        command, cwd=FOLDER, env=langsmith_environment(server), check=True, stdout=subprocess.PIPE, text=True
    ).stdout
