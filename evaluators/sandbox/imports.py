"""Finds what a source imports without parsing it, so that half-written source has an answer too."""

import re
from collections.abc import Iterator

_PYTHON_TEXT = re.compile(
    r"""\#[^\n]* | \\\r?\n | ("{3}|'{3}) (?:\\.|[^\\])*? (?:\1|\\?\Z) | (["']) (?:\\\r?.|(?!\2)[^\\\n])*+ \2?""",
    re.DOTALL | re.VERBOSE,
)
_PYTHON_IMPORT = re.compile(r"(?:\bfrom\b([\w. \t]{1,300}?))?\bimport\b[ \t]*+(\([^()]*\)|[^;\n]*)")

_TYPESCRIPT_TOKEN = re.compile(
    r"""(?P<comment> //[^\n]* | /\*.*?(?:\*/|\Z) ) | (["']) (?:\\\r?.|(?!\2)[^\\\n])*+ \2? | [\w$]+ | \+\+ | -- | \S""",
    re.DOTALL | re.VERBOSE,
)
_TEMPLATE_TEXT = re.compile(r"(?:\\.|[^\\`$]|\$(?!\{))*+(`|\$\{)?", re.DOTALL)
_PATTERN_TEXT = re.compile(r"(?:\\.|\[(?:\\.|[^\\\]\n])*+\]?|[^\\/\[\n])*+/?")
# After one of these a slash starts a regular expression. After anything else it divides.
_BEFORE_PATTERN = re.compile(r"[-+*%&|^~<>=?:,;(\[{}]?|return|typeof|case|in|of|else|do|void|yield|await|throw")


def python_imports(source: str) -> Iterator[tuple[str, int]]:
    """Yield the dotted name and the position of each import. `from a import b` gives `a.b`."""
    code = _PYTHON_TEXT.sub(lambda text: " " * len(text[0]), source)
    for statement in _PYTHON_IMPORT.finditer(code):
        package = "".join((statement[1] or "").split())
        prefix = f"{package.removesuffix('.')}." if package else ""
        for part in statement[2].strip("()").split(","):
            if words := part.split():
                yield prefix + words[0], statement.start()


def typescript_imports(source: str) -> Iterator[tuple[str, int]]:
    """Yield the path and the position of each `import` and each `export … from`."""
    position = statement = 0
    before = previous = ""
    # For each open brace, whether it is a template's. For each open parenthesis, whether it holds a condition.
    braces: list[bool] = []
    parentheses: list[bool] = []
    while found := _TYPESCRIPT_TOKEN.search(source, position):
        token, position = found[0], found.end()
        if found["comment"]:
            continue
        if token in ("import", "export"):
            statement = found.start()
        elif token[0] in "\"'" and previous in ("from", "import") and before != ".":
            yield token[1:-1], statement
        elif token == "{":
            braces.append(False)
        elif token == "(":
            parentheses.append(previous in ("if", "while", "for"))
        elif token == ")" and parentheses and parentheses.pop():
            token = ";"
        elif token == "!":
            # It negates what follows or asserts what came before, and a slash means the same with it as without.
            continue
        elif token == "`" or (token == "}" and braces and braces.pop()):
            position = _end_of(_TEMPLATE_TEXT, source, position)
            if (token := source[position - 1]) == "{":
                braces.append(True)
        elif token == "/" and _BEFORE_PATTERN.fullmatch(previous):
            position = _end_of(_PATTERN_TEXT, source, position)
        before, previous = previous, token


def _end_of(text: re.Pattern[str], source: str, start: int) -> int:
    return found.end() if (found := text.match(source, start)) else start
