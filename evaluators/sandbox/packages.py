"""The installed packages that Python source may import: the usual ones, and those that an administrator adds."""

import os
import sys
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from .choice import PythonSandbox, python_sandbox
from .guest.limits import LIBRARIES
from .program import Language, SandboxUnavailableError

_SETTING = "EVALHUB_SANDBOX_PACKAGES"
_OWN_DISTRIBUTION = "django-evalhub"
# evalhub's own packages, and the names that the sandbox gives to other things.
_RESERVED = frozenset({"evalhub", "evaluators", "scoring", "rules", "lib", "guest", "header", "evaluator"})


def importable(language: Language) -> list[str]:
    """What source can import here, beside the standard library and shared modules. Raises SandboxUnavailableError."""
    if language != Language.PYTHON:
        return []
    is_native = python_sandbox() is PythonSandbox.NATIVE
    usual = [name for name, library in LIBRARIES.items() if (is_native or library.is_portable) and _is_installed(name)]
    return sorted({*usual, *added_packages()}, key=str.lower)


def added_packages() -> dict[str, str]:
    """The import names that the setting adds, each with its distribution. Raises SandboxUnavailableError."""
    return _read_setting(os.environ.get(_SETTING, ""))


def with_dependencies(names: Iterable[str]) -> list[metadata.Distribution]:
    """Return the named distributions that are installed, and all that they need."""
    found: dict[str, metadata.Distribution] = {}
    waiting = [(name, "") for name in names]
    seen = set()
    for name, extra in waiting:
        if (name := canonicalize_name(name), extra) not in seen:
            seen.add((name, extra))
            with suppress(metadata.PackageNotFoundError):
                found[name] = metadata.distribution(name)
                for needed in map(Requirement, found[name].requires or []):
                    if needed.marker is None or needed.marker.evaluate({"extra": extra}):
                        waiting += [(needed.name, each) for each in ("", *needed.extras)]
    return [found[name] for name in sorted(found)]


def top_paths(distribution: metadata.Distribution) -> list[Path]:
    """Return the distribution's folders and files in site-packages."""
    tops = {path.split("/")[0] for path in _recorded(distribution)}
    return [Path(str(distribution.locate_file(top))) for top in sorted(tops - {"", ".", "..", "__pycache__"})]


@cache
def readable_paths(distributions: tuple[str, ...]) -> tuple[str, ...]:
    """The folders and files of these distributions and of their dependencies."""
    return tuple(sorted({str(path) for each in with_dependencies(distributions) for path in top_paths(each)}))


@cache
def _is_installed(name: str) -> bool:
    return find_spec(name) is not None


def _recorded(distribution: metadata.Distribution) -> list[str]:
    # Parsing RECORD through `distribution.files` takes a second for the science packages.
    return [line.split(",")[0] for line in (distribution.read_text("RECORD") or "").splitlines()]


def _import_names(distribution: metadata.Distribution) -> set[str]:
    code = [path for path in _recorded(distribution) if path.endswith((".py", ".so"))]
    tops = {path.split("/")[0] if "/" in path else path.split(".")[0] for path in code}
    return {name for name in tops if name.isidentifier()}


@cache
def _read_setting(setting: str) -> dict[str, str]:
    added: dict[str, str] = {}
    for name in setting.replace(",", " ").split():
        for distribution in _distributions_of(name):
            for needed in with_dependencies([distribution.name]):
                if canonicalize_name(needed.name) == _OWN_DISTRIBUTION or _RESERVED & _import_names(needed):
                    raise _refusal(name, "would let evaluators import evalhub's own code, or a package named like it")
            names = {each for each in _import_names(distribution) - sys.stdlib_module_names if each[0] != "_"}
            if not names:
                raise _refusal(name, "has no code in site-packages. Install it from a wheel, not in editable mode")
            added |= {each: distribution.name for each in sorted(names) if each not in LIBRARIES}
    return added


def _distributions_of(name: str) -> list[metadata.Distribution]:
    with suppress(metadata.PackageNotFoundError):
        return [metadata.distribution(name)]
    if found := [each for each in metadata.distributions() if name in _import_names(each)]:
        return found
    if name in _RESERVED:
        raise _refusal(name, "evaluators may never import")
    raise _refusal(name, "is not installed in evalhub's Python environment. Install it, or take it off the list")


def _refusal(name: str, reason: str) -> SandboxUnavailableError:
    return SandboxUnavailableError(f"{_SETTING} names “{name}”, which {reason}.")
