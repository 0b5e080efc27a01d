"""Keeps what a Pyodide child starts from in the user's cache folder, and makes it on first use.

The package is Pyodide as published on npm. The image is our guest code and the pure-Python libraries, with a snapshot
of the interpreter's memory after loading that code, from which a child starts in a tenth of the time. Neither ever
holds an evaluator's source or data.
"""

import hashlib
import json
import logging
import os
import subprocess
import threading
import zipfile
from collections.abc import Callable
from functools import cache
from importlib import metadata
from pathlib import Path
from tempfile import TemporaryDirectory

from deno import find_deno_bin
from platformdirs import user_cache_path

from .deno_command import ENVIRONMENT, deno_command
from .guest.limits import LIBRARIES
from .packages import added_packages, top_paths, with_dependencies
from .program import EntryPoint, Language, SandboxUnavailableError, header

logger = logging.getLogger(__name__)

_VERSION = "314.0.8"
# It holds the checksums, and Deno refuses a download that differs. docs/sandbox.md says how to renew it.
_LOCK_FILE = Path(__file__).resolve().with_name("pyodide.lock")
_GUEST = _LOCK_FILE.with_name("guest")
_STEP_SECONDS = 300
_making = threading.Lock()

SCRIPT = _GUEST / "pyodide_runner.js"


def pyodide_folders() -> list[Path]:
    """Return the folders of the Pyodide package and of the image, and make them if they are missing."""
    root = user_cache_path("evalhub").resolve()
    if "," in str(root):
        # Deno would read it as a list, and allow other folders.
        raise SandboxUnavailableError(f"Pyodide cannot run from {root}. Set XDG_CACHE_HOME to a path without a comma.")
    added = tuple(added_packages().values())
    package, image = root / f"pyodide-{_VERSION}", root / f"pyodide-{_VERSION}-image-{_image_digest(added)}"
    try:
        with _making:
            _make_once(package, _download)
            _make_once(image, lambda scratch: _build_image(scratch, package, added))
    except (OSError, subprocess.TimeoutExpired) as error:
        raise SandboxUnavailableError(f"Pyodide could not be set up in {root}: {error}") from None
    return [package, image]


def _make_once(target: Path, make: Callable[[Path], Path]) -> None:
    """The folder appears whole or not at all. Of several processes that make it at once, the first one wins."""
    if target.exists():
        return
    target.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=target.parent) as scratch:
        made = make(Path(scratch))
        try:
            made.rename(target)
        except OSError:
            if not target.exists():
                raise


def _download(scratch: Path) -> Path:
    """Deno is the npm client, with this process's proxy and registry settings. It runs none of what it fetches."""
    command = [find_deno_bin(), "cache", "--no-config", f"--lock={_LOCK_FILE}", "--frozen", f"npm:pyodide@{_VERSION}"]
    ours = {"DENO_DIR": str(scratch), "DENO_NO_PACKAGE_JSON": "1", "DENO_NO_UPDATE_CHECK": "1", "NO_COLOR": "1"}
    complaint = "Python evaluators run on Pyodide here, and its one download, from the npm registry, failed."
    _run(command, {"DENO_TLS_CA_STORE": "system,mozilla", **os.environ, **ours}, scratch, complaint)
    return next(scratch.rglob("pyodide.asm.wasm")).parent


def _build_image(scratch: Path, package: Path, added: tuple[str, ...]) -> Path:
    image = scratch / "image"
    image.mkdir()
    tops = [top for library in _libraries(added) for top in top_paths(library)]
    files = {path: top.parent for top in tops for path in (top, *top.rglob("*"))}
    files |= dict.fromkeys(_GUEST.glob("*.py"), _GUEST.parent)
    # Every child holds this file in memory.
    with zipfile.ZipFile(image / "modules.zip", "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as modules:
        for path, root in files.items():
            if path.is_file() and path.suffix not in (".pyc", ".so", ".dylib"):
                modules.write(path, path.relative_to(root))
    command = [*deno_command(SCRIPT, folders=[package, image]), _headers()]
    (image / "snapshot").write_bytes(_run(command, ENVIRONMENT, scratch, "Pyodide did not start."))
    return image


def _run(command: list[str], environment: dict[str, str], folder: Path, complaint: str) -> bytes:
    done = subprocess.run(
        command, env=environment, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, timeout=_STEP_SECONDS
    )
    if done.returncode:
        # It may name a private registry, which is not for whoever wrote the evaluator to see.
        logger.error("%s\n%s", complaint, done.stderr.decode(errors="replace"))
        raise SandboxUnavailableError(f"{complaint} The server's log has the cause.")
    return done.stdout


def _libraries(added: tuple[str, ...]) -> list[metadata.Distribution]:
    """The server's own copies. `guest/plain_rpds.py` replaces the only one that cannot do without compiled code."""
    portable = [library.distribution for library in LIBRARIES.values() if library.is_portable]
    return [each for each in with_dependencies(["tzdata", *portable, *added]) if each.name != "rpds-py"]


def _headers() -> str:
    return json.dumps([header(Language.PYTHON, entry_point) for entry_point in EntryPoint])


@cache
def _image_digest(added: tuple[str, ...]) -> str:
    """Changes with whatever goes into an image, so that an upgrade never runs an old one."""
    sources = [path.read_bytes() for path in (SCRIPT, *sorted(_GUEST.glob("*.py")))]
    versions = [f"{library.name} {library.version}" for library in _libraries(added)]
    return hashlib.sha256(b"".join([*sources, _headers().encode(), repr(versions).encode()])).hexdigest()[:16]
