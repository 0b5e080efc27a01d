"""`{{variables}}` in prompts. One pass, no logic and no escaping, so a value that holds braces stays as it is.

As in Langfuse's Python SDK, a name is whatever stands between the braces, without the spaces around it. Only what is
empty, spans lines or reads as JSON, such as `{{"score": 1}}`, is text. The judge editor's script has the same patterns.
"""

import re
from collections.abc import Iterable, Mapping

from evalhub.lib.text import as_text

_BRACES = re.compile(r"\{\{([^{}]*)\}\}")
_NO_NAME = re.compile(r"""^$|^["']|["']\s*:|:[\s"'0-9\[]|\n""")


def _name(between_braces: str) -> str | None:
    return None if _NO_NAME.search(name := between_braces.strip()) else name


def placeholders_in(texts: Iterable[str]) -> list[str]:
    """Return a variable's name for each time that it is used."""
    return [name for text in texts for inner in _BRACES.findall(text) if (name := _name(inner))]


def variables_in(texts: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(placeholders_in(texts)))


def fill(text: str, values: Mapping[str, object]) -> str:
    return _BRACES.sub(lambda found: as_text(values[name]) or "" if (name := _name(found[1])) else found[0], text)
