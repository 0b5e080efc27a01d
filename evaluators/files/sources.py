"""The source files of evaluators and modules, and how they differ from the text that the server holds."""

import ast
import re
from pathlib import Path

from ..editor.hints import header_names
from ..editor.pasting import parse_python, without_types_import
from ..sandbox import Language
from .formats import read_text

TYPES_MODULE = "evalhub_types"
LANGUAGES = {language.suffix: language for language in Language}


def is_source(path: Path) -> bool:
    return path.suffix.lower() in LANGUAGES and not path.name.startswith(".") and not path.name.endswith(".d.ts")


def plain_source(source: str, *, keep_lines: bool = False) -> str:
    """Leave out what Git, editors and `write_source` change, since that is no new version."""
    return without_types_import(re.sub(r"\r\n?", "\n", source), keep_lines=keep_lines).lstrip("\ufeff")


def read_source(path: Path, *, keep_lines: bool = False) -> str:
    return plain_source(read_text(path), keep_lines=keep_lines)


def write_source(path: Path, source: str) -> None:
    typed = _with_types_import(source) if path.suffix == Language.PYTHON.suffix else source
    path.write_text(typed if plain_source(typed) == source else source, "utf-8", newline="")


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
