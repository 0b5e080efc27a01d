"""Tries an owner's pattern on texts that are made to slow it down."""

import random
import re
import time
from functools import lru_cache
from itertools import combinations, islice

from django.core.exceptions import ValidationError

from evalhub.lib.patterns import compiled

_BYTES = 2**14
# Usual patterns take a hundredth of this, which is half a second for each megabyte.
_MAX_SECONDS = 0.008
_MAX_WORDS, _MAX_MATCHES, _TRIES = 6, 20, 3


@lru_cache(maxsize=256)
def check_speed(pattern: str) -> None:
    """RE2 is slow where it must follow many beginnings of a match at once, so the texts mix the pattern's own words."""
    own = re.findall(r"[^\W_]+|[@#%&=/~]", re.sub(r"\\[pPx]?\{.*?\}|\\[A-Za-z]|\{[\d,]+\}|\(\?\w*", " ", pattern))
    words = [*list(dict.fromkeys(own))[:_MAX_WORDS], "x", "7", " "]
    chooser = random.Random(0)
    for pair in combinations(dict.fromkeys(words), 2):
        text = "".join(chooser.choices(pair, k=2 * _BYTES // len("".join(pair).encode()))).encode()
        if all(_seconds(pattern, text) > _MAX_SECONDS for _ in range(_TRIES)):
            raise ValidationError("This is too slow on some texts. Make its counts smaller, or use + or * for them.")


def _seconds(pattern: str, text: bytes) -> float:
    matches, started = compiled(pattern, False).finditer(text), time.thread_time()
    list(islice(matches, _MAX_MATCHES))
    return time.thread_time() - started
