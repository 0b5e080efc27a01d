"""The lookup by which the admin's lists are searched."""

import re
from typing import Any

from django.db import models
from django.db.models.functions import Cast
from django.db.models.lookups import IContains, Regex

# JSON writes a backslash before these.
_ESCAPED = '"\\'


@models.Field.register_lookup
class Mentions(models.Lookup):
    """As `icontains`, which on SQLite knows letter case only in ASCII. It is much the quicker where it will do."""

    lookup_name = "mentions"
    prepare_rhs = False

    def as_sql(self, compiler: Any, connection: Any) -> Any:
        text, word = Cast(self.lhs, models.TextField()), self.rhs
        if all(one not in _ESCAPED and (one.isascii() or one.lower() == one.upper()) for one in word):
            return compiler.compile(IContains(text, word))
        return compiler.compile(Regex(text, "".join(map(_spellings, word))))


def _spellings(character: str) -> str:
    spelled = {character, character.lower(), character.upper(), character.upper().lower()}
    spelled |= {f"\\{character}"} if character in _ESCAPED else set()
    return f"(?:{'|'.join(map(re.escape, sorted(spelled)))})"
