"""Which of a run's costly fields `perform_eval` may read.

It gets a plain dictionary, which cannot report a read. So a field is left out only if the source does not name it and
does nothing with the run but take fields by their literal names.
"""

import re
from collections import defaultdict
from functools import lru_cache

from ..sandbox import Language, Program

CHILDREN, TOTALS, FEEDBACK, ATTACHMENTS = "trace", "totals", "feedback", "attachments"
_MARKS = {CHILDREN: "child_runs", TOTALS: "_tokens|total_cost", FEEDBACK: "feedback_stats", ATTACHMENTS: "attachments"}
RUN_FIELDS = frozenset(_MARKS)

_MAX_NAMES = 20
_ENTRY = "perform_eval|performEval"
_PYTHON_TEXT = re.compile(
    r"#.*|(?P<prefix>\b[a-zA-Z]{1,2})?(?P<quote>\"\"\"|'''|\"|')(?s:\\.|(?!(?P=quote))[^\\])*+"
    r"(?:(?P=quote)|\\?\Z)"
)
_TYPESCRIPT_COMMENT = re.compile(r"^[ \t]*+(?://|/\*\*|\* ).*", re.MULTILINE)
_FUNCTION = re.compile(
    rf"\b(?:(?:def|function)\s+|const\s+(?=(?:{_ENTRY})\b))(\w+)\s*+(?:=\s*+(?:async\s*+)?)?\(\s*+(\w+)"
)
_EXAMPLE = re.compile(rf"\b(?:{_ENTRY})\b[^(]{{0,40}}\((?:[^,()\[<]|\[[^\]]*+\]|<[^>]*+>)*+,\s*+(\w+)")
# A use of a name, with the function whose first argument it is, and the field that is taken from it.
_USE = r"(?:(?<![\w.])(?P<call>\w++)\(\s*+)?(?<!\w)(?<![^.]\.)(?P<name>{})\b(?:(?P<field>{})|\s*+(?P<end>[,)]))?"
_LITERAL = r"""\s*+(?:"\w*"|'\w*')\s*+"""
_FIELD = {
    Language.PYTHON: rf"\[{_LITERAL}\]|\.get\({_LITERAL}[,)]",
    Language.TYPESCRIPT: rf"(?:\?\.)?\[{_LITERAL}\]|\??\.\w++(?!\()",
}
# Ways to reach an argument without its name.
_REFLECTION = re.compile(
    rf"""(?<![.\w"'])(?:arguments\b(?!\s*+[:=])|(?:locals|vars|eval)\()|f_locals|^@.*\n(?:async )?def (?:{_ENTRY})\b""",
    re.MULTILINE,
)


def run_fields_read(program: Program) -> set[str]:
    if reads_whole_run(program):
        return set(RUN_FIELDS)
    named = {name for name, mark in _MARKS.items() if re.search(mark, program.whole_text)}
    code = _code(program)
    if found := _EXAMPLE.search(code):
        rest = code[: found.start(1)] + code[found.end(1) :]
        # Asking whether there is one reads nothing of it.
        rest = re.sub(rf"(?:\bif |\bnot |!){found[1]}(?=\s*+[:)]| else| or| and| is)|\b{found[1]} is\b", "", rest)
        named |= {ATTACHMENTS} if _is_used_whole(rest, program.language, found[1]) else set()
    return named


@lru_cache(maxsize=256)
def reads_whole_run(program: Program) -> bool:
    """The runs within it come whole, since the source may do anything with them."""
    code = _code(program)
    parameters = [name for function, name in _FUNCTION.findall(code) if re.fullmatch(_ENTRY, function)]
    if len(parameters) != 1 or len(re.findall(rf"\b(?:{_ENTRY})\b", code)) > 1 or _REFLECTION.search(code):
        return True
    return _MARKS[CHILDREN] in program.whole_text or _is_used_whole(code, program.language, parameters[0])


def _is_used_whole(code: str, language: Language, parameter: str) -> bool:
    """It follows the value into the source's own functions that take it first."""
    first_parameters, names = defaultdict(set), [parameter]
    for function, own in _FUNCTION.findall(code):
        first_parameters[function].add(own)
    body = _FUNCTION.sub("", code)
    for name in names:
        for use in re.finditer(_USE.format(name, _FIELD[language]), body):
            taken_as = first_parameters[use["call"]] if use["end"] else set()
            if not use["field"] and (not taken_as or len(names) > _MAX_NAMES):
                return True
            names += taken_as.difference(names)
    return False


def _code(program: Program) -> str:
    """The source without the comments and the texts that certainly hold no code."""
    if program.language is not Language.PYTHON:
        return _TYPESCRIPT_COMMENT.sub("", program.whole_text)
    return _PYTHON_TEXT.sub(_emptied, program.whole_text)


def _emptied(text: re.Match[str]) -> str:
    return text[0] if "f" in (text["prefix"] or "").lower() else '""' if text["quote"] else ""
