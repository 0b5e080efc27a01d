"""Evaluators as files: `name.py` or `name.ts` holds the source, and `name.toml` the settings and test cases.

A judge has no source file: its definition is a table of `name.toml`.
"""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from types import UnionType
from typing import Any

from django.core.exceptions import ValidationError

from ..drafts import Draft
from ..editor.hints import HEADER_IMPORTS, header_names
from ..judges import Judge
from ..judges.definition import FIELDS
from ..kinds import Code
from ..sandbox import EntryPoint, Language
from ..sandbox.program import header
from .formats import FolderError, check_settings, parse_toml, read_text, toml_text
from .sources import LANGUAGES, TYPES_MODULE, is_source, read_source, write_source

RULES_FILE = "rules.toml"

_OTHER_TOML_FILES = (RULES_FILE, "pyproject.toml", "ruff.toml")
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
# Version 0.1.0 wrote a short test case in this form, where TOML takes it for a part of the table above.
_STRAY_CASE = re.compile(r'^cases = \[\n    \{ title = ".*\},\n\](?=\s*(?:\Z|cases = \[|\[\[cases\]\]))', re.MULTILINE)
_JUDGE_TABLES = {
    "modelConfig": ("provider", "model", "temperature", "maxTokens"),
    "outputDefinition": (
        *("dataType", "minValue", "maxValue", "categories", "shouldAllowMultipleMatches"),
        *("scoreReasoningInstructions", "scoreValueInstructions"),
    ),
}
_TSCONFIG = {
    "compilerOptions": {
        "target": "ESNext",
        "lib": ["ESNext", "WebWorker"],
        "types": [],
        "strict": True,
        "noEmit": True,
        "allowImportingTsExtensions": True,
        # Each file is a module of its own, so that their `evaluate` functions do not clash.
        "moduleDetection": "force",
    }
}


def source_files(folder: Path) -> dict[str, Path]:
    """The evaluators' source files by key, which is the file's name without its ending."""
    found: dict[str, Path] = {}
    for path in sorted(folder.iterdir()):
        if is_source(path) and not path.name.startswith(("_", TYPES_MODULE)):
            if path.stem in found:
                raise FolderError(f"{found[path.stem].name} and {path.name} would share {path.stem}.toml. Rename one.")
            if path.stem == Path(RULES_FILE).stem:
                raise FolderError(f"{RULES_FILE} holds the rules, so {path.name} needs another name.")
            found[path.stem] = path
    for path in sorted(folder.glob("*.toml")):
        if path.stem not in found and path.name not in _OTHER_TOML_FILES and not path.name.startswith((".", "_")):
            if "judge" not in _read_settings(path):
                raise FolderError(f"{path.name} has no {path.stem}.py or {path.stem}.ts beside it, and no [judge].")
            found[path.stem] = path
    return found


def read_definition(path: Path, *, keep_lines: bool = False) -> Draft:
    """With `keep_lines`, errors have the line numbers of the file."""
    settings_path = path.with_suffix(".toml")
    place, settings = settings_path.name, _read_settings(settings_path)
    check_settings(place, settings, _SETTINGS)
    body = {_API_NAMES.get(key, key): value for key, value in settings.items()}
    body["name"] = settings.get("name", path.stem).strip()
    if "judge" not in settings:
        source = read_source(path, keep_lines=keep_lines)
        body |= {"type": Code.api_type, "sourceCode": source, "sourceCodeLanguage": LANGUAGES[path.suffix.lower()]}
    elif path != settings_path:
        raise FolderError(f"{place} defines a judge, so {path.name} needs another name.")
    else:
        check_settings(f"{place}, [judge]", settings["judge"], dict.fromkeys(FIELDS, object))
        for name, keys in _JUDGE_TABLES.items():
            check_settings(f"{place}, [judge.{name}]", settings["judge"].get(name, {}), dict.fromkeys(keys, object))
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
        write_source(folder / f"{key}{program.language.suffix}", program.source)
    (folder / f"{key}.toml").write_text(settings_text(definition), "utf-8")


def remove_definition(folder: Path, key: str) -> None:
    for path in list(folder.iterdir()):
        if path.stem == key and (is_source(path) or path.suffix == ".toml"):
            path.unlink()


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
    return "\n".join([toml_text(settings), *(_case_text(case.to_json()) for case in definition.cases)])


def _case_text(case: dict[str, Any]) -> str:
    # The library would write a list of short tables on one line, which has to stand before every other table.
    return toml_text({"cases": case}).replace("[cases]", "[[cases]]", 1)


def _read_settings(path: Path) -> dict[str, Any]:
    text = read_text(path) if path.exists() else ""
    return parse_toml(path, _STRAY_CASE.sub(lambda found: _case_text(parse_toml(path, found[0])["cases"][0]), text))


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
