"""Groups comments that differ only in their details: numbers, ids, quotations, and words that keep changing."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import groupby, pairwise
from typing import NamedTuple

import regex
from rapidfuzz import process
from rapidfuzz.distance import Indel

from scoring.scores.parts import Wording

_MAX_GROUPS = 10
_MAX_SHAPES = 1500
_MAX_FAMILIES = 200
# Comments are related if this share of their words is the same, and so many of them show which words are details.
_RELATED, _MIN_FAMILY = 0.6, 5
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]"
_LETTER = rf"[\w--{_UNSPACED}]"
_TOKEN = regex.compile(
    rf"""(?P<detail>
        "[^"]*" | “[^“”]*” | „[^“”]*[“”] | «[^»]*» | 「[^」]*」 | 『[^』]*』 | ‘[^’]*’ | `[^`]*`
        | (?<!{_LETTER})'[^']*'(?!{_LETTER}) | \[[^\[\]]*\] | \{{[^{{}}]*\}}
        | https?://[!-~]+ | (?<![A-Za-z0-9.+_-])[A-Za-z0-9.+_-]++@[A-Za-z0-9.-]*[A-Za-z]
        | (?<![A-Za-z0-9_-])(?=[A-Za-z_-]*+\d)[A-Za-z\d_-]++(?:[.,:/]\d++)*+ | \d++(?:[.,:/٫٬]\d++)*+
    ) | [{_LETTER}--\d]+ | \X""",
    regex.VERSION1 | regex.VERBOSE,
)

# A comment's words and signs, with None for each detail.
_Shape = tuple[str | None, ...]


class CommentGroup(NamedTuple):
    text: str
    n: int
    # The commonest comments in it, each with its count.
    examples: list[tuple[str, int]]
    wording: Wording
    # The wordings of more particular groups, which have taken some of the comments that fit this one.
    others: tuple[Wording, ...]


def group_comments(comments: Iterable[str]) -> list[CommentGroup]:
    """The largest groups. No comment is in two."""
    counts = Counter(comment for comment in comments if comment.strip())
    shapes: Counter[_Shape] = Counter()
    for comment in sorted(counts):
        shape = tuple(None if detail else token for detail, token in _tokens(comment))
        shapes[shape if _says_something(shape) else (comment,)] += counts[comment]
    sizes: Counter[Wording] = Counter()
    for family in _families([shape for shape, _ in shapes.most_common(_MAX_SHAPES)]):
        for shape, general in zip(family, _generalize(family), strict=True):
            sizes[_wording(general)] += shapes[shape]
    wordings = sorted((one for one, _ in sizes.most_common(2 * _MAX_GROUPS)), key=lambda one: -len("".join(one)))
    members: dict[Wording, Counter[str]] = defaultdict(Counter)
    others: dict[Wording, dict[Wording, None]] = defaultdict(dict)
    for comment in sorted(counts):
        if fitting := [wording for wording in wordings if fits(comment, wording)]:
            members[fitting[0]][comment] = counts[comment]
            for wider in fitting[1:]:
                others[wider][fitting[0]] = None
    groups = [
        CommentGroup("…".join(wording), own.total(), own.most_common(3), wording, tuple(others[wording]))
        if len(own) > 1
        else CommentGroup(min(own), own.total(), [], (min(own),), ())
        for wording, own in members.items()
    ]
    return sorted(groups, key=lambda group: (-group.n, group.text))[:_MAX_GROUPS]


def fits(comment: str, wording: Wording) -> bool:
    """The same answer as the database gives for a group's link."""
    if len(wording) == 1:
        return comment == wording[0]
    if not comment.startswith(wording[0]):
        return False
    place = len(wording[0])
    for piece in wording[1:-1]:
        if (place := comment.find(piece, place)) < 0:
            return False
        place += len(piece)
    return comment.endswith(wording[-1], place)


def shortened(text: str, length: int) -> str:
    """It is cut after a whole word, or in a script without spaces after a whole grapheme."""
    if len(text) <= length:
        return text
    for piece in (rf"{_LETTER}+|\X", r"\X"):
        ends = [found.end() for found in regex.finditer(piece, text[: length + 1], regex.VERSION1)]
        if end := max((end for end in ends if end < length), default=0):
            break
    return f"{text[:end].rstrip()}…"


def _tokens(comment: str) -> Iterable[tuple[str | None, str]]:
    return ((found["detail"], found[0]) for found in _TOKEN.finditer(comment))


def _says_something(shape: _Shape) -> bool:
    return any(token and token.strip() for token in shape)


def _families(shapes: list[_Shape]) -> list[list[_Shape]]:
    """Each shape joins the family whose first member is most like it."""
    codes: dict[str | None, str] = {}
    heads: list[str] = []
    families: list[list[_Shape]] = []
    alone = []
    for shape in shapes:
        words = "".join(codes.setdefault(token, chr(len(codes))) for token in shape if token != " ")
        if found := process.extractOne(words, heads, scorer=Indel.normalized_similarity, score_cutoff=_RELATED - 1e-6):
            families[found[2]].append(shape)
        elif len(heads) < _MAX_FAMILIES:
            heads.append(words)
            families.append([shape])
        else:
            alone.append([shape])
    return families + alone


def _generalize(family: list[_Shape]) -> list[_Shape]:
    """A word is a detail if few of the family have it. A family as small as "too long" and "too short" stays apart."""
    if len(family) < _MIN_FAMILY:
        return family
    pairs = [list(pairwise(("", *shape, ""))) for shape in family]
    having, least = Counter(pair for own in pairs for pair in set(own)), max(3, len(family) / 4)
    # A word counts with its neighbours, since a character of a name may also be in the fixed text.
    general = [
        tuple(left[1] if max(having[left], having[right]) >= least else None for left, right in pairwise(own))
        for own in pairs
    ]
    return [new if _says_something(new) else old for new, old in zip(general, family, strict=True)]


def _wording(shape: _Shape) -> Wording:
    """Details with only a comma or a space between them are one, so that lists of any length are alike."""
    pieces = [""]
    for is_detail, tokens in groupby(shape, lambda token: token is None):
        if not is_detail:
            pieces[-1] += "".join(filter(None, tokens))
        elif len(pieces) > 1 and not pieces[-1].strip(" ,、，،"):
            pieces[-1] = ""
        else:
            pieces.append("")
    return tuple(pieces)
