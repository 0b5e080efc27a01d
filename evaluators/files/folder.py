"""Evaluators as files: `name.py` or `name.ts` holds the source, and `name.toml` the settings and test cases.

A judge has no source file: its definition is a table of `name.toml`.
"""

import ast
import json
import re
from collections.abc import Mapping
from pathlib import Path
from types import UnionType

from django.core.exceptions import ValidationError

from ..drafts import Draft
from ..editor.hints import HEADER_IMPORTS, header_names
from ..editor.pasting import parse_python, without_types_import
from ..judges import Judge
from ..judges.definition import FIELDS
from ..kinds import Code
from ..sandbox import EntryPoint, Language
from ..sandbox.program import header
from .formats import FolderError, check_settings, read_text, read_toml, toml_text

RULES_FILE = "rules.toml"
TYPES_MODULE = "evalhub_types"

_OTHER_TOML_FILES = (RULES_FILE, "pyproject.toml", "ruff.toml")
_LANGUAGES = {language.suffix: language for language in Language}
_SETTINGS: dict[str, type | UnionType] = {
    "name": str,
    "description": str,
    "active": bool,
    "timeout_seconds": int | float,
    "daily_budget": int | float,
    "parameters": dict,
    "judge": dict,
    "cases": list,
}
# The settings that the API calls something else.
_API_NAMES = {"timeout_seconds": "timeoutSeconds", "daily_budget": "dailyBudget", "cases": "testCases"}
_TSCONFIG = {
    "compilerOptions": {
        "target": "ESNext",
        "lib": ["ESNext", "WebWorker"],
        "types": [],
        "strict": True,
        "noEmit": True,
        # Each file is a module of its own, so that their `evaluate` functions do not clash.
        "moduleDetection": "force",
    }
}


def source_files(folder: Path) -> dict[str, Path]:
    """The evaluators' source files by key, which is the file's name without its ending."""
    found: dict[str, Path] = {}
    for path in sorted(folder.iterdir()):
        if path.suffix.lower() in _LANGUAGES and not path.name.startswith((".", "_", TYPES_MODULE)):
            if path.stem in found:
                raise FolderError(f"{found[path.stem].name} and {path.name} would share {path.stem}.toml. Rename one.")
            if path.stem == Path(RULES_FILE).stem:
                raise FolderError(f"{RULES_FILE} holds the rules, so {path.name} needs another name.")
            found[path.stem] = path
    for path in sorted(folder.glob("*.toml")):
        if path.stem not in found and path.name not in _OTHER_TOML_FILES and not path.name.startswith((".", "_")):
            if "judge" not in read_toml(path):
                raise FolderError(f"{path.name} has no {path.stem}.py or {path.stem}.ts beside it, and no [judge].")
            found[path.stem] = path
    return found


def read_definition(path: Path, *, keep_lines: bool = False) -> Draft:
    """With `keep_lines`, errors have the line numbers of the file."""
    settings_path = path.with_suffix(".toml")
    place, settings = settings_path.name, read_toml(settings_path)
    check_settings(place, settings, _SETTINGS)
    body = {_API_NAMES.get(key, key): value for key, value in settings.items()}
    body["name"] = settings.get("name", path.stem).strip()
    if "judge" not in settings:
        source = without_types_import(read_text(path), keep_lines=keep_lines)
        body |= {"type": Code.api_type, "sourceCode": source, "sourceCodeLanguage": _LANGUAGES[path.suffix.lower()]}
    elif path != settings_path:
        raise FolderError(f"{place} defines a judge, so {path.name} needs another name.")
    elif unknown := settings["judge"].keys() - FIELDS:
        raise FolderError(f"{place}: [judge] has no setting “{min(unknown)}”. It has {', '.join(FIELDS)}.")
    else:
        body |= dict.fromkeys(FIELDS) | settings["judge"] | {"type": Judge.api_type}
    try:
        return Draft.from_json(body)
    except ValidationError as error:
        raise FolderError(f"{place}: {' '.join(error.messages)}") from None


def check_names(names: Mapping[str, str]) -> None:
    """Refuse two evaluators of one name. `names` has each name by the key of its files."""
    first: dict[str, str] = {}
    for key, name in names.items():
        if first.setdefault(name, key) != key:
            raise FolderError(f"The evaluators {first[name]} and {key} would both be named “{name}”. Rename one.")


def write_definition(folder: Path, key: str, definition: Draft) -> None:
    program = definition.program
    remove_definition(folder, key)
    if isinstance(program.language, Language):
        source = _with_types_import(program.source) if program.language is Language.PYTHON else program.source
        (folder / f"{key}{program.language.suffix}").write_text(source, "utf-8", newline="")
    (folder / f"{key}.toml").write_text(settings_text(definition), "utf-8")


def remove_definition(folder: Path, key: str) -> None:
    for suffix in (*_LANGUAGES, ".toml"):
        (folder / f"{key}{suffix}").unlink(missing_ok=True)


def settings_text(definition: Draft) -> str:
    program = definition.program
    settings = {key: getattr(definition, key) for key in ("name", "description", "active")}
    if definition.daily_budget is not None:
        settings["daily_budget"] = definition.daily_budget
    if program.parameters:
        settings["parameters"] = program.parameters
    if program.is_paid:
        settings["judge"] = {key: value for key, value in program.to_json().items() if key in FIELDS}
    else:
        settings["timeout_seconds"] = program.timeout
    # The library would write a list of short tables on one line, which has to stand before every other table.
    cases = [toml_text({"cases": case.to_json()}).replace("[cases]", "[[cases]]", 1) for case in definition.cases]
    return "\n".join([toml_text(settings), *cases])


def write_types(folder: Path) -> None:
    """The headers, for IDEs and type checkers."""
    note = "Written by `evalhub pull`, for IDEs. On the server these names need no import."
    imports = "".join(f"from {module} import {', '.join(names)}\n" for module, names in HEADER_IMPORTS.items())
    classes = [header(Language.PYTHON, entry_point).split("\n", 2)[2] for entry_point in EntryPoint]
    exported = json.dumps(header_names(Language.PYTHON))
    (folder / f"{TYPES_MODULE}.py").write_text(f'"""{note}"""\n\n{imports}\n__all__ = {exported}\n{"".join(classes)}')
    declarations = [header(Language.TYPESCRIPT, entry_point) for entry_point in EntryPoint]
    (folder / f"{TYPES_MODULE}.d.ts").write_text("\n".join([f"// {note}", *declarations]))
    if not (folder / "tsconfig.json").exists():
        (folder / "tsconfig.json").write_text(json.dumps(_TSCONFIG, indent=2) + "\n")


def _with_types_import(source: str) -> str:
    """The source with an import of the header's names that it uses, after its `__future__` imports."""
    nodes = list(ast.walk(parse_python(source)))
    used = {node.id for node in nodes if isinstance(node, ast.Name)}
    defined = {node.name for node in nodes if isinstance(node, ast.alias | ast.ClassDef)}
    names = sorted((used - defined) & set(header_names(Language.PYTHON)))
    if not names:
        return source
    futures = [
        node.end_lineno or 0 for node in nodes if isinstance(node, ast.ImportFrom) and node.module == "__future__"
    ]
    before = re.match(rf"(?:.*\n){{{max(futures, default=0)}}}(?:[ \t\r]*\n)*", source)
    start = before.end() if before else 0
    gap = "\n\n" if re.match(r"def |async |class |@", source[start:]) else "\n"
    return f"{source[:start]}from {TYPES_MODULE} import {', '.join(names)}\n{gap}{source[start:]}"
