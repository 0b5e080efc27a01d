"""What goes into the sandbox, what comes out, and the limits on both."""

import re
from dataclasses import dataclass
from enum import StrEnum
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import msgspec

from .imports import python_imports

DEFAULT_TIMEOUT_SECONDS = 2.0
MIN_TIMEOUT_SECONDS = 0.1
MAX_TIMEOUT_SECONDS = 30.0
MAX_SOURCE_BYTES = 256 * 1024
MAX_PAYLOAD_BYTES = 5632 * 1024

_DEFINITION = (
    r"^(?:export\s+(?:default\s+)?)?(?:(?:async\s+)?(?:def|function)\s+{0}\b|(?:(?:const|let|var)\s+)?{0}\s*[:=])"
)
_PERFORM_EVAL = "(?:perform_eval|performEval)"


class SandboxUnavailableError(Exception):
    """No confined process can be had, so nothing runs."""


class Language(StrEnum):
    PYTHON = "PYTHON"
    TYPESCRIPT = "TYPESCRIPT"

    @property
    def label(self) -> str:
        return "Python" if self is Language.PYTHON else "TypeScript"

    @property
    def suffix(self) -> str:
        return ".py" if self is Language.PYTHON else ".ts"


class EntryPoint(StrEnum):
    EVALUATE = "evaluate"
    PERFORM_EVAL = "perform_eval"

    @classmethod
    def of(cls, source: str) -> "EntryPoint":
        """The entry point of a source. Where it defines both, the one that it calls is a helper."""
        if not re.search(_DEFINITION.format(_PERFORM_EVAL), source, re.MULTILINE):
            return cls.EVALUATE
        defines_evaluate = re.search(_DEFINITION.format("evaluate"), source, re.MULTILINE)
        calls_perform_eval = re.search(rf"(?<!def )(?<!function )\b{_PERFORM_EVAL}\(", source)
        return cls.EVALUATE if defines_evaluate and calls_perform_eval else cls.PERFORM_EVAL


class ErrorCode(StrEnum):
    INVALID_SOURCE = "INVALID_SOURCE"
    TIMEOUT = "TIMEOUT"
    MEMORY_LIMIT = "MEMORY_LIMIT"
    SOURCE_TOO_LARGE = "SOURCE_TOO_LARGE"
    PAYLOAD_TOO_LARGE = "PAYLOAD_TOO_LARGE"
    RESULT_TOO_LARGE = "RESULT_TOO_LARGE"
    INVALID_RESULT = "INVALID_RESULT"
    USER_CODE_ERROR = "USER_CODE_ERROR"
    INVALID_MAPPING = "INVALID_MAPPING"
    MODEL_ERROR = "MODEL_ERROR"
    SANDBOX_UNAVAILABLE = "SANDBOX_UNAVAILABLE"
    INTERNAL_ERROR = "INTERNAL_ERROR"


@dataclass(frozen=True)
class Program:
    """Source to run. A process only ever serves one source, so two projects (`owner`) never share one."""

    language: Language
    source: str
    timeout: float = DEFAULT_TIMEOUT_SECONDS
    owner: int = 0
    # What `ctx.parameters` holds, as a JSON object.
    parameters_json: str = "{}"
    # The name and the text of each shared module that it imports, directly or not, in the order of their names.
    modules: tuple[tuple[str, str], ...] = ()
    # The module whose lines a failure gives, where the source is there only to load it.
    checked_module: str = ""

    @cached_property
    def entry_point(self) -> EntryPoint:
        return EntryPoint.of(self.source)

    @cached_property
    def without_parameters(self) -> "Program":
        """What a process has loaded. Parameters travel with the items, so all their values share the process."""
        return Program(self.language, self.source, self.timeout, self.owner, "{}", self.modules, self.checked_module)

    @cached_property
    def whole_text(self) -> str:
        """The source and its modules, to search for what any of them names."""
        return "\n".join(self._texts)

    @cached_property
    def size(self) -> int:
        return sum(len(text.encode()) for text in self._texts)

    @cached_property
    def packages(self) -> frozenset[str]:
        """The Python packages that it imports, to have them loaded before the clock starts."""
        texts = self._texts if self.language is Language.PYTHON else []
        return frozenset(name.partition(".")[0] for text in texts for name, _ in python_imports(text))

    @property
    def _texts(self) -> list[str]:
        return [self.source, *(text for _, text in self.modules)]


@dataclass(frozen=True, slots=True)
class Failure:
    code: ErrorCode
    message: str
    line: int | None = None


class Outcome(msgspec.Struct, frozen=True):
    """What one item came to: the value that the entry point returned, as JSON data, or a failure."""

    value: Any = None
    failure: Failure | None = None
    logs: str = ""
    latency_ms: float = 0.0
    # The source read this field of the context, which the item left out. The item has to be run again with it.
    unsent_field: str = ""
    # The position in the trace of the span that lacked it. None for any other part of the context.
    unsent_span: int | None = None


@cache
def header(language: Language, entry_point: EntryPoint) -> str:
    """The type definitions that a source may rely on."""
    return (Path(__file__).parent / "headers" / f"{entry_point}{language.suffix}").read_text()
