"""Evaluators to start from. Each folder here is a category, in the format that `evalhub pull` writes."""

from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from ..drafts import Draft
from ..files.folder import read_definition
from ..kinds import Code
from ..sandbox import Language
from .including import with_detectors

CATEGORIES = {
    "blank": "Start from scratch",
    "text": "Text",
    "expected": "Against an expected output",
    "structure": "JSON and numbers",
    "tools": "Tools and retrieval",
    "safety": "Safety",
    "budgets": "Budgets",
    "judges": "LLM judges",
}


@dataclass(frozen=True)
class Template:
    key: str
    category: str
    # Both languages share the name, the description and the test cases.
    definitions: dict[str, Draft]

    @property
    def about(self) -> Draft:
        return next(iter(self.definitions.values()))

    @property
    def is_blank(self) -> bool:
        return self.category == CATEGORIES["blank"]


@cache
def templates() -> dict[str, Template]:
    found = {}
    for folder, category in CATEGORIES.items():
        for settings in sorted((Path(__file__).parent / folder).glob("*.toml")):
            sources = [path for language in Language if (path := settings.with_suffix(language.suffix)).exists()]
            read = [_read(path) for path in sources or [settings]]
            definitions = {str(definition.program.language): definition for definition in read}
            found[settings.stem] = Template(settings.stem, category, definitions)
    return found


def _read(path: Path) -> Draft:
    draft = read_definition(path).with_defaults_in_cases()
    if not isinstance(code := draft.program, Code):
        return draft
    return replace(draft, program=replace(code, source=with_detectors(code.source)))
