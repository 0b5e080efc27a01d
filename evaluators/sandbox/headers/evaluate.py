from dataclasses import dataclass, field
from typing import Any


@dataclass
class ToolCall:
    id: str = ""  # The provider's id for the call
    name: str = ""  # The tool's name
    arguments: Any = None  # Decoded if valid JSON, else the text
    type: str = ""  # The provider's kind of call
    index: int = 0  # Its position among the calls


@dataclass
class ObservationContext:
    input: Any = None  # Decoded if JSON, else the text
    output: Any = None  # Decoded if JSON, else the text
    metadata: Any = None  # What the application set
    tool_calls: list[ToolCall] = field(default_factory=list)  # The calls in the output
    input_text: str | None = None  # The input as sent
    output_text: str | None = None  # The output as sent
    id: str | None = None  # The span's id
    trace_id: str | None = None  # The trace's id
    name: str | None = None  # The observation's name
    type: str | None = None  # GENERATION, TOOL, SPAN and so on
    model: str | None = None  # The model that was called
    level: str | None = None  # DEBUG, DEFAULT, WARNING or ERROR
    latency_ms: float | None = None  # From start to end
    usage: dict[str, int] = field(default_factory=dict)  # Tokens: input, output, total
    cost: float | None = None  # In US dollars; None if unknown
    user_id: str | None = None  # The application's user
    session_id: str | None = None  # The conversation
    tags: list[str] = field(default_factory=list)  # The trace's tags


@dataclass
class ExperimentContext:
    item_expected_output: Any = None  # The dataset item's expected output
    item_metadata: Any = None  # The dataset item's metadata


@dataclass
class EvaluationContext:
    observation: ObservationContext  # What is being scored
    experiment: ExperimentContext | None = None  # None outside an experiment
    trace: list[ObservationContext] | None = None  # For trace and session rules, oldest first


@dataclass(kw_only=True)
class Score:
    name: str  # What the score is called in lists and charts
    value: Any  # A number, a boolean or a label
    data_type: str | None = None  # NUMERIC, BOOLEAN, CATEGORICAL or TEXT; else inferred
    comment: str | None = None  # Why it got this value
    config_id: str | None = None  # A score config that it must satisfy
    metadata: dict[str, Any] | None = None  # Anything else worth keeping


@dataclass
class EvaluationResult:
    scores: list[Score] = field(default_factory=list)  # At least one, unless skipped
    skipped: str | None = None  # Why there is nothing to score
