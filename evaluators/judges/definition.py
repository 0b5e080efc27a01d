"""A judge as one version has it. Its JSON is that of Langfuse's API, and its source is the same as TOML."""

import json
import math
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

from evalhub.lib.text import as_text, dump_json, dump_toml
from evalhub.prompts.templating import VARIABLE, fill, variables_in

from ..contract.results import Result
from ..contract.samples import Sample
from ..parameters import Parameters, fitting, read_defaults
from ..sandbox import EntryPoint, ErrorCode, Failure
from ..sandbox.program import MAX_PAYLOAD_BYTES, MAX_SOURCE_BYTES
from .images import Images
from .sources import SPAN_SOURCES, is_blank
from .variables import Mapping, MappingError, NothingToJudgeError, read_mapping
from .verdicts import Output, optional_number

FIELDS = ("prompt", "variableMapping", "modelConfig", "outputDefinition")
_ROLES = ("system", "user", "assistant")
_MAX_VARIABLES = 50
_MAX_IMAGES = 100
_TOOL_SOURCES = ("tool_calls", "trajectory")


class JudgeLanguage(StrEnum):
    JUDGE = "JUDGE"

    @property
    def label(self) -> str:
        return "LLM judge"


# Stands where a code evaluator has its language.
JUDGE = JudgeLanguage.JUDGE


class ModelChoice(NamedTuple):
    """A connection's name and one of its models. Both are empty for the project's default."""

    provider: str
    model: str


@dataclass(frozen=True)
class Judge:
    """An evaluator that fills a prompt from the sample and asks a model for the verdict."""

    # Each message is a role and a template.
    messages: tuple[tuple[str, str], ...]
    mapping: Mapping
    # As it was written, with a category such as `{{topics}}` where a parameter gives the categories.
    output_template: Output
    # Both empty for the project's default.
    provider: str = ""
    model: str = ""
    temperature: float | None = None
    max_tokens: int | None = None
    owner: int = 0
    parameters_json: str = "{}"

    language: ClassVar[JudgeLanguage] = JUDGE
    entry_point: ClassVar[EntryPoint] = EntryPoint.EVALUATE
    timeout: ClassVar[float] = 0
    api_type: ClassVar[str] = "llm_as_judge"
    is_paid: ClassVar[bool] = True
    preview_limit: ClassVar[int] = 20
    fields_read: ClassVar[frozenset[str]] = frozenset()
    modules: ClassVar[tuple[tuple[str, str], ...]] = ()

    @classmethod
    def from_json(cls, given: dict[str, Any], owner: int = 0) -> "Judge":
        """Read the API's fields. Raises ValueError.

        The mapping may be left out whole, for rules to supply. What `check` refuses is read all the same, so that a
        stored judge with such a fault can be opened, renamed and pulled.
        """
        messages, parameters = _messages(given.get("prompt")), read_defaults(given.get("parameters") or {})
        output = Output.from_json(given.get("outputDefinition"))
        config = read_model_config(given.get("modelConfig") or {})
        judge = cls(messages, (), output, *config, owner, dump_json(parameters))
        if (entries := given.get("variableMapping")) is None:
            return judge
        for entry in entries if isinstance(entries, list) else ():
            if isinstance(entry, dict) and (name := str(entry.get("variable"))) in parameters:
                raise ValueError(f"“{name}” is both a parameter and a mapped variable. Remove one of the two.")
        return replace(judge, mapping=read_mapping(entries, judge.variables, partly=True))

    @classmethod
    def from_source(cls, source: str, owner: int = 0, parameters: Parameters | None = None) -> "Judge":
        return cls.from_json(tomllib.loads(source) | {"parameters": parameters}, owner)

    def to_json(self) -> dict[str, object]:
        """Return its fields as the API has them. Empty ones are left out, since TOML has no null."""
        config = self.model_choice._asdict() | {"temperature": self.temperature, "maxTokens": self.max_tokens}
        values = {
            "prompt": [{"role": role, "content": text} for role, text in self.messages],
            "variableMapping": [entry.to_json() for entry in self.mapping],
            "outputDefinition": self.output_template.to_json(),
            "modelConfig": {key: value for key, value in config.items() if value not in (None, "")},
            "parameters": self.parameters,
        }
        return {key: value for key, value in values.items() if value}

    @cached_property
    def source(self) -> str:
        """The parameters are stored beside it, since they may hold null."""
        return dump_toml({key: value for key, value in self.to_json().items() if key != "parameters"})

    @cached_property
    def parameters(self) -> Parameters:
        return json.loads(self.parameters_json)

    @property
    def variables(self) -> list[str]:
        """The variables that need a mapping. One that has the name of a parameter is filled from that."""
        return [name for name in variables_in(text for _, text in self.messages) if name not in self.parameters]

    @cached_property
    def output(self) -> Output:
        """Raises MappingError if the parameters give no usable categories."""
        try:
            return self.output_template.filled(self.parameters)
        except ValueError as error:
            raise MappingError(str(error)) from None

    @property
    def reads_spans(self) -> bool:
        return any(entry.source in SPAN_SOURCES for entry in self.mapping)

    @property
    def model_choice(self) -> ModelChoice:
        return ModelChoice(self.provider, self.model)

    def check(self) -> Failure | None:
        try:
            if len(self.variables) > _MAX_VARIABLES:
                raise ValueError(f"A prompt has at most {_MAX_VARIABLES} variables.")
            if self.mapping:
                read_mapping([entry.to_json() for entry in self.mapping], self.variables)
            self.output_template.filled(self.parameters)
        except ValueError as error:
            return Failure(ErrorCode.INVALID_MAPPING, str(error))
        return None

    def evaluate(
        self, name: str, samples: Sequence[Sample], *, seconds: float = math.inf, interactive: bool = False
    ) -> list[Result]:
        # Asking a model needs the database, and `evalhub check` reads definitions without one.
        from .interactive import judge_now

        return judge_now(self, name, [self.self_contained(sample) for sample in samples], seconds=seconds)

    def self_contained(self, sample: Sample) -> Sample:
        """Return a copy of the sample with all that the prompt takes from it, for a thread without the database."""
        sources = {"conversation" if entry.source == "threads" else entry.source for entry in self.mapping}
        readings = sources & {"question", "reply", "conversation", "trajectory"}
        return sample.self_contained(with_spans=self.reads_spans, readings=readings)

    def remapped(self, override: list[dict[str, str]] | None) -> Self:
        """Apply a rule's own mapping. A variable that was added to the prompt since keeps the judge's."""
        if not override:
            return self
        entries = {entry["variable"]: entry for entry in [*(own.to_json() for own in self.mapping), *override]}
        names = [name for name in self.variables if name in entries]
        return replace(self, mapping=read_mapping([entries[name] for name in names], names))

    def with_parameters(self, overrides: Parameters | None) -> Self:
        values = fitting(overrides, self.parameters)
        return replace(self, parameters_json=dump_json(self.parameters | values)) if values else self

    def material(self, sample: Sample) -> list[str]:
        """The variables' values as they stand in the prompt."""
        return [as_text(Images().take_from(entry.value(sample))) or "" for entry in self.mapping]

    def render(self, sample: Sample, *, with_instruction: bool = False) -> list[dict[str, Any]]:
        """The messages as the provider gets them. Images follow the last user message's text. Raises MappingError."""
        mapped = {entry.variable for entry in self.mapping}
        if unmapped := [name for name in self.variables if name not in mapped]:
            raise MappingError("{{" + unmapped[0] + "}} is not mapped. Map it in the judge, or in the rule.")
        images, instruction = Images(), self.output.instruction
        values = {entry.variable: images.take_from(entry.value(sample)) for entry in self.mapping}
        # That no tool was used is something to judge.
        if values and all(is_blank(values[e.variable]) and e.source not in _TOOL_SOURCES for e in self.mapping):
            raise NothingToJudgeError("There is nothing to judge: all of the prompt's variables are empty.")
        texts = {name: as_text(value) or "" for name, value in (self.parameters | values).items()}
        # The size is worked out first, since a variable may be used many times.
        size = sum(len(text) + sum(len(texts[name]) for name in VARIABLE.findall(text)) for _, text in self.messages)
        if size > MAX_PAYLOAD_BYTES:
            raise MappingError(f"The prompt is larger than {MAX_PAYLOAD_BYTES / 2**20:g} MiB.")
        messages: list[dict[str, Any]] = [{"role": role, "content": fill(text, texts)} for role, text in self.messages]
        if len(images.marks) > _MAX_IMAGES:
            raise MappingError(f"The prompt has more than {_MAX_IMAGES} images.")
        last = next(message for message in reversed(messages) if message["role"] == "user")
        if with_instruction:
            last["content"] += f"\n\n{instruction}"
        return images.added_to(messages)


class ModelConfig(NamedTuple):
    provider: str
    model: str
    temperature: float | None
    max_tokens: int | None


def read_model_config(config: object) -> ModelConfig:
    if not isinstance(config, dict):
        raise ValueError("modelConfig must be an object with a provider and a model.")
    provider, model = config.get("provider") or "", config.get("model") or ""
    if not isinstance(provider, str) or not isinstance(model, str) or bool(provider) != bool(model) or len(model) > 200:
        raise ValueError("Name both a provider and a model, or neither for the project's default.")
    temperature, limit = optional_number(config, "temperature"), optional_number(config, "maxTokens")
    if not 0 <= (temperature or 0) <= 2:
        raise ValueError("The temperature must be 0 to 2.")
    if limit is not None and not (limit.is_integer() and 0 < limit <= 10**6):
        raise ValueError("The token limit must be a whole number from 1 to 1,000,000.")
    return ModelConfig(provider, model, temperature, int(limit) if limit else None)


def _messages(prompt: object) -> tuple[tuple[str, str], ...]:
    given = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
    if not isinstance(given, list) or not all(isinstance(message, dict) for message in given):
        raise ValueError("The prompt must be text, or a list of messages.")
    for number, message in enumerate(given, 1):
        if message.get("role") not in _ROLES:
            raise ValueError(f"The role of message {number} must be one of {', '.join(_ROLES)}.")
        if not isinstance(message.get("content"), str) or not message["content"].strip():
            raise ValueError(f"Message {number} has no text.")
    if not any(message["role"] == "user" for message in given):
        raise ValueError("The prompt needs a user message.")
    if sum(len(message["content"].encode()) for message in given) > MAX_SOURCE_BYTES:
        raise ValueError(f"The prompt is larger than {MAX_SOURCE_BYTES >> 10} KiB.")
    return tuple((message["role"], message["content"]) for message in given)
