"""The two kinds of evaluator, code and judges, behind one interface. Importing this needs no Django."""

import json
import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Protocol, Self

from evalhub.lib.text import dump_json

from . import sandbox
from .contract import results
from .contract.contexts import SPAN_FIELDS, attributes_behind
from .contract.feeding import fields_read_by
from .contract.results import Result
from .contract.samples import Sample
from .judges import JUDGE, Judge, JudgeLanguage, Mapping, ModelChoice
from .parameters import Parameters, fitting
from .sandbox import EntryPoint, Failure, Language, Program
from .sandbox.program import DEFAULT_TIMEOUT_SECONDS


class Scorer(Protocol):
    """What one version of an evaluator holds and runs: a `Code` or a `Judge`."""

    # The evaluator's `type` in Langfuse's API.
    api_type: ClassVar[str]
    # Whether each evaluation is a call to a model, which needs the network and costs money.
    is_paid: ClassVar[bool]
    # The most samples that a preview of its impact evaluates.
    preview_limit: ClassVar[int]

    @property
    def language(self) -> Language | JudgeLanguage: ...

    @property
    def source(self) -> str: ...

    @property
    def timeout(self) -> float: ...

    @property
    def entry_point(self) -> EntryPoint: ...

    @property
    def parameters(self) -> Parameters:
        """The values that it runs with. For a version's own program, these are the defaults."""

    @property
    def modules(self) -> tuple[tuple[str, str], ...]:
        """The name and the text of each shared module that it imports. A judge has none."""

    @property
    def owner(self) -> int:
        """The id of its project."""

    @property
    def reads_spans(self) -> bool:
        """Whether it needs the other spans of a sample."""

    @property
    def fields_read(self) -> Collection[str]:
        """The optional fields of a context that it is likely to read. A judge gets no context."""

    @property
    def mapping(self) -> Mapping:
        """Where the variables of its prompt get their values. Code has none."""

    @property
    def model_choice(self) -> ModelChoice | None:
        """The model that it asks. Code asks none."""

    def remapped(self, override: list[dict[str, str]] | None) -> Self:
        """Return it with a rule's own variable mapping."""

    def with_parameters(self, overrides: Parameters | None) -> Self:
        """Return it with a rule's own values. One that it no longer declares with that type is left out."""

    def self_contained(self, sample: Sample) -> Sample:
        """Return the sample with all that it reads loaded, for a test case, a test run's log or a thread."""

    def to_json(self) -> dict[str, Any]:
        """Return its fields as the body of a request that creates the evaluator has them."""

    def check(self) -> Failure | None:
        """Load it without evaluating anything, and return what is wrong with it."""

    def evaluate(
        self, name: str, samples: Sequence[Sample], *, seconds: float = math.inf, interactive: bool = False
    ) -> list[Result]:
        """Return one result per sample, or fewer once `seconds` have passed.

        `name` is the evaluator's, which an unnamed score takes. `interactive` says that a person is waiting.
        """


@dataclass(frozen=True)
class Code(Program):
    """An evaluator that is Python or TypeScript source, which runs in the sandbox."""

    api_type: ClassVar[str] = "code"
    is_paid: ClassVar[bool] = False
    preview_limit: ClassVar[int] = 1000
    mapping: ClassVar[Mapping] = ()
    model_choice: ClassVar[None] = None

    @cached_property
    def parameters(self) -> Parameters:
        return json.loads(self.parameters_json)

    @property
    def reads_spans(self) -> bool:
        return not SPAN_FIELDS.isdisjoint(self.fields_read)

    @property
    def fields_read(self) -> Collection[str]:
        return fields_read_by(self)

    def self_contained(self, sample: Sample) -> Sample:
        with_events = self.entry_point is EntryPoint.PERFORM_EVAL
        return sample.self_contained(with_spans=self.reads_spans, with_events=with_events)

    def remapped(self, override: list[dict[str, str]] | None) -> Self:
        return self

    def with_parameters(self, overrides: Parameters | None) -> Self:
        values = fitting(overrides, self.parameters)
        return replace(self, parameters_json=dump_json(self.parameters | values)) if values else self

    def to_json(self) -> dict[str, Any]:
        return {
            "sourceCode": self.source,
            "sourceCodeLanguage": self.language.value,
            "timeoutSeconds": self.timeout,
            "parameters": self.parameters,
        }

    def check(self) -> Failure | None:
        return sandbox.check(self)

    def evaluate(
        self, name: str, samples: Sequence[Sample], *, seconds: float = math.inf, interactive: bool = False
    ) -> list[Result]:
        return results.evaluate(self, name, samples, seconds=seconds, interactive=interactive)


def load_program(
    language: str,
    source: str,
    timeout: float = DEFAULT_TIMEOUT_SECONDS,
    owner: int = 0,
    parameters: Parameters | None = None,
    modules: dict[str, str] | None = None,
) -> Scorer:
    """Return the code or the judge that a version's or a test run's columns hold."""
    if language == JUDGE:
        return Judge.from_source(source, owner, parameters)
    pinned = tuple(sorted((modules or {}).items()))
    return Code(Language(language), source, timeout, owner, dump_json(parameters or {}), pinned)


def attributes_read_by(programs: Iterable[Scorer]) -> set[str]:
    """The attributes of a sample that are worth loading ahead, since these programs are likely to read them."""
    return attributes_behind(name for one in programs for name in one.fields_read)
