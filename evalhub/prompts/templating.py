"""`{{variables}}` in prompts. One pass, no logic and no escaping, so a value that holds braces stays as it is."""

import re
from collections.abc import Iterable, Mapping

from evalhub.lib.text import as_text

# As in Langfuse's Python SDK, a name is whatever stands between the braces, without the spaces around it. Only what is
# empty, spans lines or reads as JSON is text. The judge editor uses this pattern too, so it must be valid JavaScript.
VARIABLE = re.compile(
    r"\{\{"
    r"""(?!\s*["'])(?![^{}]*(?:["']\s*:|:["'0-9\[]|:\s+[^\s}]))"""
    r"\s*([^{}\s](?:[^{}\n]*[^{}\s])?)\s*"
    r"\}\}"
)


def variables_in(texts: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(name for text in texts for name in VARIABLE.findall(text)))


def fill(text: str, values: Mapping[str, object]) -> str:
    return VARIABLE.sub(lambda found: as_text(values[found[1]]) or "", text)
