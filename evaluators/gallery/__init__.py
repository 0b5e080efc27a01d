"""Evaluators to start from. Each folder here is a category, in the format that `evalhub pull` writes."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

from ..folder import Definition, read_definition
from ..sandbox import Language

CATEGORIES = {
    "blank": "Start from scratch",
    "text": "Text",
    "expected": "Against an expected output",
    "structure": "JSON and numbers",
    "tools": "Tools and retrieval",
    "safety": "Safety",
    "budgets": "Budgets",
}


@dataclass(frozen=True)
class Template:
    key: str
    category: str
    # Both languages share the name, the description and the test cases.
    definitions: dict[Language, Definition]

    @property
    def about(self) -> Definition:
        return self.definitions[Language.PYTHON]


@cache
def templates() -> dict[str, Template]:
    found = {}
    for folder, category in CATEGORIES.items():
        for settings in sorted((Path(__file__).parent / folder).glob("*.toml")):
            paths = {language: settings.with_suffix(language.suffix) for language in Language}
            definitions = {language: read_definition(path) for language, path in paths.items() if path.exists()}
            found[settings.stem] = Template(settings.stem, category, definitions)
    return found
