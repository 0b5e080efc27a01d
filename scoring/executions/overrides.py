"""What a rule, a batch or a dataset changes of an evaluator: its parameters, and a judge's variable mapping."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import Self, TypeVar

from evalhub.lib.text import dump_json
from evaluators.kinds import Scorer
from evaluators.parameters import Parameters, canonical, differing

MAX_VARIANT_LENGTH = 80

Program = TypeVar("Program", bound=Scorer)


@dataclass(frozen=True)
class Overrides:
    mapping: list[dict[str, str]] | None = None
    parameters: Parameters | None = None

    @classmethod
    def of(cls, program: Scorer, mapping: list[dict[str, str]] | None, parameters: Parameters | None) -> Self:
        """What equals the program's own is left out, so that the two share their executions."""
        remapped = program.remapped(mapping).mapping
        entries = [entry.to_json() for entry in remapped] if remapped != program.mapping else None
        return cls(entries, differing(parameters, program.parameters) or None)

    def apply(self, program: Program) -> Program:
        return program.remapped(self.mapping).with_parameters(self.parameters)

    @cached_property
    def key(self) -> str:
        """Empty if nothing is overridden. It is stored, so equal overrides must always get the same one."""
        text = (dump_json(self.mapping) if self.mapping else "") + (
            canonical(self.parameters) if self.parameters else ""
        )
        return hashlib.sha256(text.encode()).hexdigest()[:16] if text else ""

    @cached_property
    def variant(self) -> str:
        """The name under which figures keep these scores apart, such as `max_words=50`. Empty for the defaults."""
        parts = [f"{name}={canonical(value)}" for name, value in sorted((self.parameters or {}).items())]
        text = ", ".join([*parts, f"mapping {self.key[:6]}"] if self.mapping else parts)
        return text if len(text) <= MAX_VARIANT_LENGTH else f"{text[: MAX_VARIANT_LENGTH - 8]}… {self.key[:6]}"


NO_OVERRIDES = Overrides()
