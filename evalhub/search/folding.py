"""The form in which texts are compared. The index stores it, so a change here needs a migration that refills it."""

import re
import unicodedata

# Accents, Hebrew's and Arabic's optional vowels, and what is invisible. Cyrillic й and ё are letters of their own.
_IGNORED = re.compile(
    "[\u0300-\u036f\u0591-\u05bd\u05c1\u05c2\u0640\u064b-\u0655\u0670\u00ad\u200b-\u200f\u2060\ufe0e\ufe0f\ufeff]"
    "(?<![ие][\u0306\u0308])"
)
_CONTROL = re.compile("[\x00-\x08\x0e-\x1b\x7f]")
_ALIKE = {"\u0131": "i", "\u2019": "'", "\u2018": "'", "\u02bc": "'", "\u201c": '"', "\u201d": '"'}


def fold(text: str) -> str:
    """The text without letter case, accents and typographic variants, and with one space between its words."""
    if text.isascii():
        text = text.lower()
    else:
        text = unicodedata.normalize("NFKD", text).casefold()
        text = unicodedata.normalize("NFC", _IGNORED.sub("", text))
        for variant, plain in _ALIKE.items():
            text = text.replace(variant, plain)
    if text.isprintable() and "  " not in text:
        return text.strip()
    return " ".join(_CONTROL.sub(" ", text).split())
