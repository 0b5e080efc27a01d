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
        spellings = list(map(_spellings, word))
        if connection.vendor == "sqlite" and all(len(one) == 1 for own in spellings for one in own):
            # Its regular expressions are Python's, and take several times as long.
            sql, parameters = compiler.compile(text)
            pattern = "".join(own[0] if own == ["^"] else f"[{''.join(own)}]" for own in spellings)
            return f"{sql} GLOB %s", [*parameters, f"*{pattern}*"]
        return compiler.compile(Regex(text, "".join(f"(?:{'|'.join(map(re.escape, own))})" for own in spellings)))


def _spellings(character: str) -> list[str]:
    spelled = {character, character.lower(), character.upper(), character.upper().lower()}
    return sorted(spelled | ({f"\\{character}"} if character in _ESCAPED else set()))
