"""The names that a shared module offers to the code that imports it."""

import ast
import re

from ..sandbox import Language
from .pasting import parse_python

_MAX_LENGTH = 200
_DECLARED = re.compile(
    r"^export\s+(?:async\s+)?(?:function\*?|const|let|var|class|type|interface)\s+([\w$]+).*", re.MULTILINE
)
_LISTED = re.compile(r"^export\s+(?:type\s+)?\{([^{}]*)\}", re.MULTILINE)


def members(language: Language, source: str) -> dict[str, str]:
    """Return the first line of each one's definition, with a Python docstring, by its name."""
    if language is Language.TYPESCRIPT:
        listed = [item.split()[-1] for names in _LISTED.findall(source) for item in names.split(",") if item.strip()]
        return dict.fromkeys(listed, "") | {
            one[1]: one[0].rstrip(" {")[:_MAX_LENGTH] for one in _DECLARED.finditer(source)
        }
    lines, found = re.split(r"\r\n?|\n", source), {}
    for node in parse_python(source).body:
        line = lines[node.lineno - 1][:_MAX_LENGTH]
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            found[node.name] = f"{line}\n{ast.get_docstring(node) or ''}".strip()
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            found |= {one.id: line for target in targets for one in ast.walk(target) if isinstance(one, ast.Name)}
    return {name: about for name, about in found.items() if not name.startswith("_")}
