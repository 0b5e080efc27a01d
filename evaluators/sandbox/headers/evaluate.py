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
class Message:
    role: str = ""  # system, user, assistant or tool
    text: str = ""  # Its text parts, joined
    tool_calls: list[ToolCall] = field(default_factory=list)  # The tools that it asks for


@dataclass
class ToolRun:
    name: str = ""  # The tool's name
    arguments: Any = None  # Decoded if valid JSON, else the text
    result: Any = None  # What the tool returned; None if unknown
    error: str | None = None  # Why it failed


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
    parent_id: str | None = None  # The parent span's id
    start_time: str | None = None  # In ISO 8601
    status_message: str | None = None  # What went wrong
    reply: str | None = None  # The last assistant message's text; None without an output
    question: str | None = None  # The last user message's text
    messages: list[Message] = field(default_factory=list)  # The input's, then the output's


@dataclass
class ExperimentContext:
    item_expected_output: Any = None  # The dataset item's expected output
    item_metadata: Any = None  # The dataset item's metadata
    expected_reply: str | None = None  # The expected output, read like a reply


@dataclass
class EvaluationContext:
    observation: ObservationContext  # What is being scored
    experiment: ExperimentContext | None = None  # None outside an experiment
    trace: list[ObservationContext] | None = None  # For traces, sessions and experiments, oldest first
    conversation: list[Message] = field(default_factory=list)  # Each message once, oldest first
    trajectory: list[ToolRun] = field(default_factory=list)  # Each use of a tool once, in order
    reply: str | None = None  # The observation's; for a trace or session, its last
    question: str | None = None  # The observation's; for a trace or session, its last
    parameters: dict[str, Any] = field(default_factory=dict)  # The defaults, or what a rule or batch sets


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
