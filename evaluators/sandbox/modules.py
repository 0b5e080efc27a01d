"""Which shared modules a source needs, and whether they are there."""

import re
from collections.abc import Mapping
from functools import lru_cache

from .imports import python_imports, typescript_imports
from .program import ErrorCode, Failure, Language, Program

_MAX_LISTED = 50
# How an evaluator names a module, and how another module may.
_PATHS = {
    (Language.PYTHON, False): r"lib\.(\w+).*",
    (Language.PYTHON, True): r"(?:lib|\.\.lib|)\.(\w+).*",
    (Language.TYPESCRIPT, False): r"(?:\./|(?:\.\./)+)lib/([^/.]+)(?:\.ts)?",
    (Language.TYPESCRIPT, True): r"(?:\./|\.\.?/lib/)([^/.]+)(?:\.ts)?",
}
_IMPORTERS = {
    Language.PYTHON: "import lib.{}\ndef evaluate(ctx): pass",
    Language.TYPESCRIPT: 'import "./lib/{}.ts";\nfunction evaluate() {{}}',
}


def imported_modules(language: Language, source: str, *, is_module: bool = False) -> set[str]:
    """The names of the modules that the source imports directly."""
    return set(_positions(language, source, is_module))


def pin(language: Language, source: str, available: Mapping[str, str]) -> tuple[tuple[str, str], ...]:
    """The name and the text of each available module that the source imports, directly or not."""
    return tuple((name, available[name]) for name in sorted(_reach(language, source, available)) if name in available)


def missing_module(
    language: Language, source: str, available: Mapping[str, str], *, is_module: bool = False
) -> Failure | None:
    """The failure of a source that needs a module which is not available, with the list of those that are."""
    for name, (first, importer) in _reach(language, source, available, is_module).items():
        if name not in available:
            listed = ", ".join(sorted(available)[:_MAX_LISTED])
            message = f"There is no shared {Language(language).label} module “{name[:100]}”"
            if importer:
                line = _line(language, available[importer], name, is_module=True)
                message += f" (in lib/{importer}{Language(language).suffix}, line {line})"
            message += f". Available: {listed}." if listed else "."
            return Failure(ErrorCode.INVALID_SOURCE, message, _line(language, source, first, is_module=is_module))
    return None


def check_module(language: Language, name: str, available: Mapping[str, str]) -> Failure | None:
    """Load one of the available modules, and return what is wrong with it. The failure's line is that module's."""
    from .runner import check

    source = _IMPORTERS[language].format(name)
    program = Program(Language(language), source, modules=pin(language, source, available), checked_module=name)
    return missing_module(language, available[name], available, is_module=True) or check(program)


def _reach(
    language: Language, source: str, available: Mapping[str, str], is_module: bool = False
) -> dict[str, tuple[str, str]]:
    """For each module that is needed, the source's own import that leads there, and the module that imports it."""
    reached = {name: (name, "") for name in _positions(language, source, is_module)}
    waiting = list(reached)
    for importer in waiting:
        for name in _positions(language, available.get(importer, ""), True):
            if name not in reached:
                reached[name] = reached[importer][0], importer
                waiting.append(name)
    return reached


def _line(language: Language, source: str, name: str, *, is_module: bool) -> int:
    return source.count("\n", 0, _positions(language, source, is_module)[name]) + 1


@lru_cache(maxsize=512)
def _positions(language: Language, source: str, is_module: bool) -> dict[str, int]:
    """Where the source first imports each module."""
    positions: dict[str, int] = {}
    for path, position in (python_imports if language == Language.PYTHON else typescript_imports)(source):
        if found := re.fullmatch(_PATHS[language, is_module], path):
            positions.setdefault(found[1], position)
    return positions
