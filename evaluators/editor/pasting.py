"""Takes a copy of the header out of a pasted file, where that changes nothing."""

import ast
import re

from ..sandbox import EntryPoint, Language
from ..sandbox.program import header
from .hints import HEADER_IMPORTS, header_names

# A pulled file imports the header's names, for the IDE's sake.
_TYPES_IMPORT = re.compile(r"^from evalhub_types import (?:\([^)]*\)|.*).*\n?(?:[ \t\r]*\n)*", re.MULTILINE)
# The parts of Score in Langfuse's header.
_LANGFUSE_TYPES = ("ScoreBase", "NumericScore", "BooleanScore", "CategoricalScore", "TextScore")
_SCRIPT_TYPE = r"^(?:/\*\*(?:[^*]|\*(?!/))*\*/\s*^)?(?:export )?(?:type (?:{0})(?=\s*=)|interface (?:{0})\b)"
_SCRIPT_TOKEN = re.compile(
    r"""//.*|/\*[\s\S]*?(?:\*/|\Z)|"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'|[=|&]\s*|\s+[=|&]\s*|\s+|\S"""
)
_REST_OF_LINE = re.compile(r"[ \t]*(?://.*)?(?:[ \t\r]*\n)*")


def parse_python(source: str) -> ast.Module:
    """Source that does not parse reads as an empty module."""
    try:
        return ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return ast.Module([], [])


def without_types_import(source: str, *, keep_lines: bool = False) -> str:
    return _TYPES_IMPORT.sub(lambda found: "\n" * found[0].count("\n") if keep_lines else "", source)


def without_header(language: Language, source: str) -> str:
    if language is Language.PYTHON:
        return _without_python_header(without_types_import(source))
    return _without_script_types(source)


def _without_script_types(source: str) -> str:
    """Types are erased before the code runs, so no copy of them changes anything."""
    names = "|".join([*header_names(Language.TYPESCRIPT), *_LANGFUSE_TYPES])
    declaration, kept, position = re.compile(_SCRIPT_TYPE.format(names), re.MULTILINE), [], 0
    while (found := declaration.search(source, position)) and (end := _end_of_type(source, found.end())):
        kept.append(source[position : found.start()])
        position = rest.end() if (rest := _REST_OF_LINE.match(source, end)) else end
    return "".join(kept) + source[position:]


def _end_of_type(source: str, start: int) -> int | None:
    """Outside brackets, a type ends with a semicolon, or with a line break that no operator stands beside."""
    depth = 0
    for token in _SCRIPT_TOKEN.finditer(source, start):
        text = token[0]
        depth += (text in ("{", "[", "(")) - (text in ("}", "]", ")"))
        if not depth and (text == ";" or (text.isspace() and "\n" in text)):
            return token.end() if text == ";" else token.start()
    return None if depth else len(source)


def _without_python_header(source: str) -> str:
    tree = parse_python(source)
    headers = "\n".join(header(Language.PYTHON, entry_point) for entry_point in EntryPoint)
    own = {node.name: node for node in ast.parse(headers).body if isinstance(node, ast.ClassDef)}
    positional = {ast.unparse(node.func) for node in ast.walk(tree) if isinstance(node, ast.Call) and node.args}
    namesakes = [node for node in tree.body if isinstance(node, ast.ClassDef) and node.name in own]
    copies: list[ast.stmt] = [node for node in namesakes if _is_copy(node, own[node.name], node.name in positional)]
    if not copies:
        return source
    lines: list[str | None] = list(source.split("\n"))
    for node in copies + [node for node in tree.body if _imports_what_is_predefined(node)]:
        first = min(part.lineno for part in [node, *getattr(node, "decorator_list", [])]) - 1
        last = node.end_lineno or node.lineno
        while isinstance(node, ast.ClassDef) and last < len(lines) - 1 and not (lines[last] or "").strip():
            last += 1
        lines[first:last] = [None] * (last - first)
    return "\n".join(line for line in lines if line is not None).lstrip("\n")


def _is_copy(pasted: ast.ClassDef, own: ast.ClassDef, is_called_positionally: bool) -> bool:
    """Whether code that works with the pasted class does the same with the header's."""
    texts = [node for node in pasted.body if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)]
    theirs, ours = _defaults(pasted), _defaults(own)
    same_order = own.name != "Score" and list(theirs) == list(ours)[: len(theirs)]
    return (
        _kind(pasted) == _kind(own)
        and len(theirs) + len(texts) == len(pasted.body)
        and all(name in ours and default in (None, ours[name]) for name, default in theirs.items())
        and (same_order or not is_called_positionally)
    )


def _kind(definition: ast.ClassDef) -> list[str]:
    """The bare names of its decorators and bases."""
    nodes = definition.decorator_list + definition.bases
    return [ast.unparse(node.func if isinstance(node, ast.Call) else node).rpartition(".")[2] for node in nodes]


def _defaults(definition: ast.ClassDef) -> dict[str, str | None]:
    fields = (node for node in definition.body if isinstance(node, ast.AnnAssign))
    return {ast.unparse(node.target): ast.unparse(node.value) if node.value else None for node in fields}


def _imports_what_is_predefined(node: ast.stmt) -> bool:
    if not isinstance(node, ast.ImportFrom) or node.col_offset:
        return False
    return all(alias.name in HEADER_IMPORTS.get(node.module or "", ()) and not alias.asname for alias in node.names)
