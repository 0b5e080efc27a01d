"""What other apps call before they store anything from outside: `mask_of(project_id).text(…)` and its like.

Call these outside transactions, since they run the owner's patterns. Masking what is masked changes nothing.
"""

import hmac
import json
import re
from functools import cached_property, lru_cache, partial
from typing import Any

from django.utils.crypto import salted_hmac

from evalhub.db import Given, Prepared
from evalhub.lib.secrets import UnreadableError, unseal
from evalhub.lib.text import clean
from evalhub.media.references import REFERENCE

from .detectors.reading import MASKED, plainly
from .encoded import FILE_KEY, in_base64, in_data_uris, in_file
from .finding import OWN_KIND, Finder
from .models import Kind, Masking
from .scanning import SECRETS

# Equal values of these kinds get equal marks. The others are too dangerous to leave even a hash of.
_TOLD_APART = (Kind.EMAIL, Kind.PHONE, OWN_KIND)
_KEPT_WHOLE = re.compile(rf"{MASKED}|{REFERENCE.pattern}|;base64,[A-Za-z0-9+/]{{16,}}")
_GENERATED_ID = re.compile(r"[0-9a-fA-F]{16}|[0-9a-fA-F-]{32,36}")
_STRING = r'"(?:[^"\\]++|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*+"'
# Also JSON Lines, and what Python writes for numbers that JSON lacks.
_JSON = re.compile(
    rf'\s*+(?=[\[{{"])(?:{_STRING}|[\s\[\]{{}},:]++|(?:-?[0-9]++(?:\.[0-9]++)?(?:[eE][-+]?[0-9]++)?|true|false|null|NaN'
    r"|-?Infinity)(?=\s*+[,\]}]))*+"
)
_STRING_OR_INTEGER = re.compile(rf"({_STRING})(\s*+:)?|(?<![\d.eE+-])(-?\d++)(?:\.0)?(?![.\deE])")
# These keys say no more than the key before them does.
_VAGUE_KEYS = frozenset(["number", "value", "values", "home", "work", "primary"])
# What these hold is the label of a "value" beside them, as in a form's fields or a list of headers.
_NAMING_KEYS = frozenset(["name", "key", "field", "label", "type", "system"])
_MAX_NESTING = 8

_settings = Prepared(
    lambda: Masking.objects.filter(project_id=Given("project")).values(
        "kinds", "patterns", "phone_regions", "covers_datasets", "secrets"
    )
)


class Mask:
    """It masks nothing, and is false. A project that masks has an `ActiveMask`."""

    def __bool__(self) -> bool:
        return False

    def text(self, text: str, label: str = "") -> str:
        """Text that is JSON stays JSON. `label` is the key that it stands under."""
        return text

    def data(self, value: Any, label: str = "") -> Any:
        """A masked copy of any JSON value, keys and numbers included."""
        return value

    def file(self, data: bytes, content_type: str) -> bytes:
        """Only text is read, and no image, audio or PDF."""
        return data

    def key(self, text: str) -> str:
        """As `text`, but different texts stay different."""
        return text

    def id(self, text: str) -> str:
        """The id of a user or a session. One that holds anything to mask becomes a pseudonym as a whole."""
        return text

    def reference(self, text: str) -> str:
        """An id by which one record refers to another. The owner's patterns leave it alone."""
        return text


class ActiveMask(Mask):
    """It remembers what it has masked, and limits its slow work. So get a new one for each request or step."""

    def __init__(self, finder: Finder, sealed_key: str) -> None:
        self._finder, self._sealed_key = finder, sealed_key
        self._known: dict[tuple[str, str, bool], str] = {}
        self._has_anchors = any(re.search(r"[$^]|\\[Az]", pattern) for pattern in finder.patterns)
        self._names_secret: dict[str, bool] = {}

    def __bool__(self) -> bool:
        return True

    @cached_property
    def without_patterns(self) -> "ActiveMask":
        finder = self._finder
        return ActiveMask(Finder(finder.kinds, (), finder.regions), self._sealed_key) if finder.patterns else self

    def text(self, text: str, label: str = "") -> str:
        return self._mask(text, label, False, 0)

    def file(self, data: bytes, content_type: str) -> bytes:
        return in_file(data, content_type, self.text)

    def key(self, text: str) -> str:
        return self._mask(text, "", True, 0)

    def data(self, value: Any, label: str = "") -> Any:
        if isinstance(value, str):
            return self._mask(value, label, False, 0)
        if isinstance(value, dict):
            named = " ".join(item[:30] for key, item in value.items() if key in _NAMING_KEYS and isinstance(item, str))
            return {self.key(key): self.data(item, _label(label, key, named)) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.data(item, label) for item in value]
        if type(value) is int or (type(value) is float and value.is_integer()):
            masked = self.text(digits := str(int(value)), label)
            return value if masked == digits else masked
        return value

    def id(self, text: str) -> str:
        if self.key(text) == text:
            return text
        kinds = re.findall(MASKED, self.key(text))
        return _mark(kinds[0], text, self._sealed_key)

    def reference(self, text: str) -> str:
        return text if _GENERATED_ID.fullmatch(text) else self.without_patterns.id(text)

    def _mask(self, text: str, label: str, is_key: bool, depth: int) -> str:
        if (masked := self._known.get((text, label, is_key))) is None:
            if depth < _MAX_NESTING and FILE_KEY.search(label[-9:]):
                encoded = in_base64(text, "", partial(self._mask, label="", is_key=False, depth=depth + 1))
            else:
                encoded = text
            if encoded != text or not self._is_suspect(text, label):
                masked = encoded
            elif depth < _MAX_NESTING and _JSON.fullmatch(text):
                masked = self._mask_json(text, label, is_key, depth + 1)
            else:
                within = partial(self._mask, label="", is_key=False, depth=depth + 1)
                masked = self._mask_plain(in_data_uris(text, within) if depth <= _MAX_NESTING else text, label, is_key)
            self._known[text, label, is_key] = masked
        return masked

    def _is_suspect(self, text: str, label: str) -> bool:
        finder = self._finder
        # Escapes can hide a match of the owner's patterns from the scan, and quotes can hide that of an anchored one.
        if finder.scan(text) or (finder.patterns and "\\" in text) or (self._has_anchors and _JSON.match(text)):
            return True
        if label not in self._names_secret:
            self._names_secret[label] = SECRETS in finder.scan(label)
        return self._names_secret[label]

    def _mask_json(self, text: str, label: str, is_key: bool, depth: int) -> str:
        """Only the strings and integers that change are written anew."""
        outer, named, done = label, "", 0

        def replace(token: re.Match[str]) -> str:
            nonlocal label, named, done
            string, colon, integer = token.groups("")
            value = integer or (json.loads(string, strict=False) if "\\" in string else string[1:-1])
            masked = self._mask(value, "" if colon else label, is_key or bool(colon), depth)
            if named and "}" in text[done : token.start()]:
                named, label = "", outer
            if colon:
                label = _label(label, value, named)
            elif label in _NAMING_KEYS:
                named = f"{named[-60:]} {value[:30]}".lstrip()
            done = token.end()
            return token[0] if masked == value else clean(json.dumps(masked, ensure_ascii=string.isascii())) + colon

        return _STRING_OR_INTEGER.sub(replace, text)

    def _mask_plain(self, text: str, label: str, is_key: bool) -> str:
        parts, done = [], 0
        for start, end in [*(kept.span() for kept in _KEPT_WHOLE.finditer(text)), (len(text), len(text))]:
            piece, place = text[done:start], 0
            for kind, first, last in self._finder.find(piece, "" if done else label) if piece else ():
                is_told_apart = is_key or kind in _TOLD_APART
                value = piece[first:last] if is_key else plainly(piece[first:last])
                parts += [piece[place:first], _mark(kind, value, self._sealed_key if is_told_apart else "")]
                place = last
            parts += [piece[place:], text[start:end]]
            done = end
        return "".join(parts)


def mask_of(project_id: int) -> Mask:
    """It asks the database each time, so a change holds at once in every process."""
    return next((mask_for(**row) for row in _settings(project=project_id)), Mask())


def dataset_mask_of(project_id: int) -> Mask:
    """The mask for dataset items, which an owner can leave out."""
    return next((mask_for(**row) for row in _settings(project=project_id) if row["covers_datasets"]), Mask())


def mask_for(kinds: list[str], patterns: list[str], phone_regions: list[str], secrets: str, **_: object) -> Mask:
    """The mask of a setting, saved or not."""
    if not kinds and not patterns:
        return Mask()
    return ActiveMask(Finder(frozenset(kinds), tuple(patterns), tuple(phone_regions)), secrets)


def stored_ids(project_id: int, sent_id: str) -> list[str]:
    """All that a user's or a session's id may be stored as, whatever was masked when it arrived."""
    keys = [row["secrets"] for row in _settings(project=project_id)]
    return [sent_id, *(_mark(kind, sent_id, key) for key in keys for kind in [*Kind.values, OWN_KIND])]


def user_digest(user_id: str, sealed_key: str) -> str:
    """It tells whether an id is this one, and cannot be read."""
    return _mark("user", user_id, sealed_key)


def _label(outer: str, key: str, named: str) -> str:
    outer = named if named and key in ("value", "values") else outer
    return f"{outer[-30:]} {key}" if key in _VAGUE_KEYS else key


def _mark(kind: str, value: str, sealed_key: str) -> str:
    """With a key, it ends in a keyed hash of the value. That is in letters, which no detector takes for a number."""
    if not sealed_key:
        return f"[masked-{kind}]"
    number = int.from_bytes(hmac.digest(_opened(sealed_key), value.encode(errors="surrogatepass"), "sha256")[:12])
    return f"[masked-{kind}-{''.join(chr(97 + number // 26**place % 26) for place in range(13))}]"


@lru_cache(maxsize=256)
def _opened(sealed_key: str) -> bytes:
    try:
        return str(unseal(sealed_key)).encode()
    except UnreadableError:
        # The server's secret key was lost. Pseudonyms start anew, and ingestion goes on.
        return salted_hmac("evalhub.masking", sealed_key, algorithm="sha256").digest()
