import json
import re
import unicodedata
from typing import NamedTuple

# What masking at ingestion leaves in the place of a finding. The group is its kind.
MASKED = r"\[masked-([a-z]+)(?:-[a-z]{13})?\]"
# The escapes of JSON, Markdown and Python, which have more backslashes where they are held in JSON; emphasis within
# a number; unusual characters.
DISGUISED = r"""(?x) (?=[\\%&*_`\ .\-\xa0-\U0010ffff]) (?:
    (?<!\\) \\++ (?: (?P<escape> u[0-9a-fA-F]{4} | ["/nrt] ) | (?P<mark> [_.+@-] )
      | (?P<bytes> x[cd][0-9a-f] \\++x[89ab][0-9a-f] | xe[0-9a-f] (?:\\++x[89ab][0-9a-f]){2}
        | xf[0-4] (?:\\++x[89ab][0-9a-f]){3} | x[0-9a-f]{2} ) )
    | (?P<encoded> %40 | %2[0B] | &\#64; )
    | (?<=\d) (?: [*_`]{1,3} (?P<gap>[ .-]) [*_`]{0,3} | (?P<bare_gap>[ .-]) [*_`]{1,3} | ー ) (?=\d)
    | [\xa0\xad\u2000-\u2015\u2024\u202a-\u202f\u205f-\u2069\u2212\u3000\ufe50-\ufe6b\ufeff-\uff5e\U0001d400-\U0001d7ff]
    | (?![0-9])\d )
"""
ENCODED = {"%40": "@", "%20": " ", "%2B": "+", "&#64;": "@"}


class Finding(NamedTuple):
    kind: str
    start: int
    end: int


def plainly(text: str) -> str:
    """The text as the detectors read it."""
    return re.sub(DISGUISED, undisguised, text)


def undisguised(found: re.Match[str]) -> str:
    """One character, or none for an invisible one."""
    if plain := found["gap"] or found["bare_gap"] or found["mark"] or ENCODED.get(found[0]):
        return plain
    char = json.loads(f'"\\{found["escape"]}"') if found["escape"] else found[0]
    if found["bytes"]:
        data = bytes.fromhex(re.sub(r"[\\x]", "", found["bytes"]))
        char = data.decode("utf-8" if len(data) > 1 else "latin-1", "replace")[0]
    if char.isdecimal():
        return str(int(char))
    # Japanese uses its mark for a long vowel as a dash between digits.
    is_dash = char == "ー" and re.match(r"\d|\\+u(?i:ff1)", found.string[found.end() : found.end() + 12])
    if is_dash or "\u2010" <= char <= "\u2015" or char == "\u2212":
        return "-"
    return "" if unicodedata.category(char) == "Cf" else unicodedata.normalize("NFKC", char)[0]
