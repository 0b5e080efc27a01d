"""How Deno is started. Without Landlock, these flags and this environment are all that confines it."""

from collections.abc import Sequence
from pathlib import Path

from deno import find_deno_bin

from .guest.limits import MEMORY_BYTES

_FLAGS = ["--no-config", "--no-prompt", "--no-remote", "--no-npm", "--no-lock", "--no-code-cache"]
_HEAP_FLAGS = [f"--max-old-space-size={MEMORY_BYTES >> 20}", "--max-semi-space-size=64"]
# A folder that cannot be made: macOS has no /proc, and its root folder is read-only.
_NOWHERE = "/proc/absent"

ENVIRONMENT = {
    # Deno finds no configuration and keeps its caches in memory.
    "HOME": _NOWHERE,
    # In Deno 2.5 the Cache API writes here, without asking for a permission.
    "TMPDIR": _NOWHERE,
    "DENO_NO_PACKAGE_JSON": "1",
    "DENO_NO_UPDATE_CHECK": "1",
    "NO_COLOR": "1",
    "NODE_NO_WARNINGS": "1",
    "TZ": "UTC",
    "LANG": "en_US.UTF-8",
    "MALLOC_ARENA_MAX": "1",
}


def deno_command(script: Path, *, folders: Sequence[Path] = (), v8_flags: Sequence[str] = ()) -> list[str]:
    """Run a script whose only permission is to read `folders`, which it gets as its arguments."""
    permissions = [f"--allow-read={folder}" for folder in folders]
    v8 = f"--v8-flags={','.join([*_HEAP_FLAGS, *v8_flags])}"
    return [find_deno_bin(), "run", *_FLAGS, *permissions, v8, str(script), *map(str, folders)]
