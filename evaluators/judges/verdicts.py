"""The answer that a judge must give, and how a reply is read. What cannot be read is never a score."""

import json
import math
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from evalhub.lib.text import as_text, clean, dump_json
from evalhub.prompts.templating import fill, variables_in

from ..contract.values import MAX_NAME_LENGTH, DataType, ScoreValue, describe, typed
from .replies import find_verdict

_TYPES = (DataType.NUMERIC, DataType.BOOLEAN, DataType.CATEGORICAL)
_MAX_CATEGORIES = 200
_NUMBER = re.compile(r"-?\d+(\.\d+)?")
_WORDS = {"yes": True, "no": False}


@dataclass(frozen=True)
class Output:
    """A judge's output definition: the type of its score, and the values that the model may give."""

    data_type: DataType
    minimum: float | None = None
    maximum: float | None = None
    categories: tuple[str, ...] = ()
    several: bool = False
    about_reasoning: str = ""
    about_score: str = ""

    @classmethod
    def from_json(cls, given: object) -> "Output":
        """Raises ValueError."""
        if not isinstance(given, dict) or given.get("dataType") not in _TYPES:
            raise ValueError(f"The output definition needs a dataType, one of {', '.join(_TYPES)}.")
        output = cls(
            DataType(given["dataType"]),
            about_reasoning=as_text(given.get("scoreReasoningInstructions")) or "",
            about_score=as_text(given.get("scoreValueInstructions")) or "",
        )
        if output.data_type is DataType.NUMERIC:
            low, high = (optional_number(given, key) for key in ("minValue", "maxValue"))
            if low is not None and high is not None and low > high:
                raise ValueError("The lowest score must not be above the highest.")
            return replace(output, minimum=low, maximum=high)
        if output.data_type is DataType.CATEGORICAL:
            several = bool(given.get("shouldAllowMultipleMatches"))
            return replace(output, categories=_categories(given.get("categories")), several=several)
        return output

    def filled(self, parameters: Mapping[str, Any]) -> "Output":
        """Return it with a parameter's texts in place of each category that is its `{{name}}`. Raises ValueError."""
        labels: list[object] = []
        for label in self.categories:
            name = _parameter_named_by(label)
            if name and name not in parameters:
                raise ValueError(f"The category {label} needs a parameter named “{name}”.")
            given = parameters[name] if name else label
            labels += given if isinstance(given, list) else [given]
        if labels == list(self.categories):
            return self
        return replace(self, categories=_categories(list(dict.fromkeys(map(as_text, labels)))))

    def to_json(self) -> dict[str, object]:
        values = {
            "dataType": self.data_type.value,
            "minValue": self.minimum,
            "maxValue": self.maximum,
            "categories": list(self.categories) or None,
            "shouldAllowMultipleMatches": self.several if self.categories else None,
            "scoreReasoningInstructions": self.about_reasoning or None,
            "scoreValueInstructions": self.about_score or None,
        }
        return {key: value for key, value in values.items() if value is not None}

    @property
    def wanted(self) -> str:
        """What the score must be, in words."""
        if self.data_type is DataType.BOOLEAN:
            return "true or false"
        if self.categories:
            return f"{'a list of one or more' if self.several else 'one'} of {dump_json(self.categories)}"
        bounds = (("at least", self.minimum), ("at most", self.maximum))
        return ", ".join(["a number", *(f"{word} {bound:.12g}" for word, bound in bounds if bound is not None)])

    @property
    def schema(self) -> dict[str, Any]:
        """The reasoning comes first, so the score follows from it. Bounds are in words, which every provider takes."""
        score: dict[str, object] = {"type": "boolean" if self.data_type is DataType.BOOLEAN else "number"}
        if self.categories:
            label: dict[str, object] = {"type": "string", "enum": list(self.categories)}
            score = {"type": "array", "items": label} if self.several else label
        return {
            "type": "object",
            "properties": {
                "reasoning": {"type": "string", "description": self.about_reasoning or "Why, in a few sentences."},
                "score": score | {"description": f"{self.about_score} The score is {self.wanted}.".strip()},
            },
            "required": ["reasoning", "score"],
            "additionalProperties": False,
        }

    @property
    def instruction(self) -> str:
        """Stands in for the schema where a provider takes none."""
        fields = "\n".join(f'"{name}": {field["description"]}' for name, field in self.schema["properties"].items())
        return f"Answer with one JSON object and nothing else. Its two keys:\n{fields}"

    def read(self, reply: str, name: str, judged: Sequence[str] = ()) -> list[ScoreValue]:
        """Read the scores in a reply. `judged` is the texts that the model was shown. Raises ValueError."""
        verdict = find_verdict(reply, judged)
        given = verdict["score"]
        values = [self._value(one) for one in (given if self.several and isinstance(given, list) else [given])]
        if not values or None in values:
            raise ValueError(f"The score must be {self.wanted}, and the model gave {describe(given)}.")
        reasoning = verdict.get("reasoning")
        comment = clean(reasoning if isinstance(reasoning, str) else "" if reasoning is None else json.dumps(reasoning))
        distinct = dict.fromkeys(value for value in values if value is not None)
        return [ScoreValue(name, value, self.data_type, comment, is_typed=True) for value in distinct]

    def _value(self, given: object) -> bool | float | str | None:
        """Return the given score in this definition's type, or None if it does not fit."""
        text = str(given).strip()
        if self.categories:
            alike = [label for label in self.categories if label.casefold() == text.casefold()]
            label = text if text in self.categories else alike[0] if len(alike) == 1 else None
            return None if given is None else label
        if self.data_type is DataType.BOOLEAN:
            given = _WORDS.get(text.lower(), given)
        elif _NUMBER.fullmatch(text):
            given = float(text)
        with suppress(ValueError):
            value = typed(given, self.data_type)[0]
            low, high = -math.inf if self.minimum is None else self.minimum, self.maximum
            if float(value) >= low and (high is None or float(value) <= high):
                return value
        return None


def optional_number(given: Mapping[str, object], key: str) -> float | None:
    if given.get(key) in (None, ""):
        return None
    try:
        return float(typed(given[key], DataType.NUMERIC)[0])
    except ValueError:
        raise ValueError(f"{key} must be a number.") from None


def _parameter_named_by(label: str) -> str | None:
    names = variables_in([label])
    return names[0] if len(names) == 1 and not fill(label, {names[0]: ""}) else None


def _categories(given: object) -> tuple[str, ...]:
    labels = [label.strip() if isinstance(label, str) else "" for label in given] if isinstance(given, list) else []
    fit = all(0 < len(label) <= MAX_NAME_LENGTH for label in labels)
    fewest = 1 if any(map(_parameter_named_by, labels)) else 2
    if not fit or not fewest <= len(set(labels)) == len(labels) <= _MAX_CATEGORIES:
        raise ValueError(f"Give 2 to {_MAX_CATEGORIES} different categories, none of them empty.")
    return tuple(labels)
