"""What an evaluator is run on, in test runs, test cases and real runs alike."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields
from datetime import datetime
from functools import cached_property
from typing import Any, Generic, NoReturn, TypeVar

from evalhub.lib.text import as_text, decode, dump_json
from evalhub.media.attached import attachments_in
from evalhub.media.inline import Read, Restorer
from evalhub.media.references import INLINE_MARK, Reference
from evalhub.traces import conversation as reader
from evalhub.traces.conversation import Attachment, Exchange, Message, ToolCall, ToolRun, Wrapping, find_tool_calls
from evalhub.traces.conversation import SpansTooLargeError as SpansTooLargeError

from ..sandbox.program import MAX_PAYLOAD_BYTES, MAX_SOURCE_BYTES

Value = TypeVar("Value")
TOO_LARGE = f"The context is larger than {MAX_PAYLOAD_BYTES / 2**20:g} MiB."
_ROOM_FOR_FILES = MAX_PAYLOAD_BYTES - MAX_SOURCE_BYTES

# The fields of a context's observation that pass through unchanged: spelling → attribute, type and its name.
_PLAIN: dict[str, tuple[str, Any, str]] = {
    "id": ("id", str, "text"),
    "traceId": ("trace_id", str, "text"),
    "name": ("name", str, "text"),
    "type": ("type", str, "text"),
    "model": ("model", str, "text"),
    "level": ("level", str, "text"),
    "latencyMs": ("latency_ms", int | float, "a number"),
    "usage": ("usage", dict, "an object"),
    "cost": ("cost", int | float, "a number"),
    "userId": ("user_id", str, "text"),
    "sessionId": ("session_id", str, "text"),
    "tags": ("tags", list, "a list"),
    "parentId": ("parent_id", str, "text"),
    "statusMessage": ("status_message", str, "text"),
    "startTime": ("start_time", str, "text"),
    "endTime": ("end_time", str, "text"),
    "events": ("events", list, "a list"),
    "runType": ("run_type", str, "text"),
    "exampleId": ("example_id", str, "text"),
    "library": ("library", str, "text"),
    "feedbackStats": ("feedback_stats", dict, "an object"),
}
# The attributes that only `perform_eval` reads.
_ONLY_FOR_RUNS = ("events", "example_id", "item_input", "feedback_stats")
_OBSERVATION_KEYS = ["input", "output", "metadata", "toolCalls", "inputText", "outputText", *_PLAIN]
# These follow from the other fields. They are accepted and ignored, so that a context can be sent back as it was seen.
_DERIVED_KEYS = {"reply", "question", "messages", "conversation", "trajectory", "expectedReply"}


class _Reading(Generic[Value]):
    """A property that a trace or session works out once. Other samples come by the hundred, and keep nothing."""

    def __init__(self, read: Callable[["Sample"], Value]) -> None:
        self._read = read

    def __get__(self, sample: "Sample", owner: object) -> Value:
        value = self._read(sample)
        if sample.is_group:
            vars(sample)[self._read.__name__] = value
        return value


class _LeftBehind(Sequence["Sample"]):
    """Stands for the spans that a self-contained sample could not take along."""

    def __getitem__(self, index: object) -> NoReturn:
        raise SpansTooLargeError(TOO_LARGE)

    def __len__(self) -> NoReturn:
        raise SpansTooLargeError(TOO_LARGE)


@dataclass
class Sample:
    # The input and the output are the text that was sent.
    input: str | None = None
    output: str | None = None
    metadata: Any = field(default_factory=dict)
    tool_calls: list[ToolCall] = field(default_factory=list)
    id: str = ""
    trace_id: str = ""
    name: str = ""
    type: str = ""
    model: str = ""
    level: str = ""
    latency_ms: float | None = None
    usage: dict[str, int] = field(default_factory=dict)
    cost: float | None = None
    user_id: str = ""
    session_id: str = ""
    tags: list[str] = field(default_factory=list)
    status_message: str = ""
    start_time: datetime | str = ""
    end_time: datetime | str = ""
    parent_id: str = ""
    events: list[dict[str, Any]] = field(default_factory=list)
    feedback_stats: dict[str, Any] | None = None
    # Only a run that LangSmith's SDK sent has these.
    run_type: str = ""
    # What traced it, such as "langsmith" or "langchain-core".
    library: str = ""
    example_id: str = ""
    item_input: Any = None
    in_experiment: bool = False
    expected_output: str | None = None
    item_metadata: Any = None
    # All spans of the trace or session that is scored, or of an experiment item's trace, oldest first.
    trace: Sequence["Sample"] | None = None
    # Where there is no `trace`: the spans that ran within this one.
    descendants: Sequence["Sample"] = ()
    # Reads the files whose base64 was taken out of its texts. Only a stored sample has any.
    read_file: Read | None = field(default=None, repr=False, compare=False)
    # What the last evaluator was sent, and the fields that it holds. The next one is likely to want the same.
    sent: tuple[object, bytes] = field(default=(None, b""), init=False, repr=False, compare=False)

    @cached_property
    def exchange(self) -> Exchange:
        return Exchange(self.input, self.output, self.wrapping)

    @property
    def wrapping(self) -> Wrapping | None:
        if not self.run_type:
            return None
        files = tuple(Attachment(file.kind, str(file)) for file in self.attachments.values())
        return Wrapping(not self.library.startswith("langchain"), files)

    @property
    def attachments(self) -> dict[str, Reference]:
        """The files beside its input, which are its example's and its own."""
        return attachments_in(self.item_metadata, self.metadata)

    @property
    def size(self) -> int:
        """Roughly the characters that it takes, without its other spans."""
        return len(self.input or "") + len(self.output or "")

    @property
    def has_large_spans(self) -> bool:
        """Whether its spans are too large to be held, shown or sent whole."""
        return self.has_lost_spans or sum(span.size for span in self.spans) > MAX_PAYLOAD_BYTES

    @property
    def has_lost_spans(self) -> bool:
        """Whether it is a self-contained copy whose spans were too large to take along."""
        return isinstance(self.descendants, _LeftBehind)

    @property
    def spans(self) -> list["Sample"]:
        """All the spans that are being scored."""
        return [self, *self.descendants] if self.trace is None else list(self.trace) or [self]

    @property
    def is_group(self) -> bool:
        """Whether it stands for a trace or a session. An experiment's item has a trace too, but is one answer."""
        return self.trace is not None and not self.in_experiment

    @_Reading
    def question(self) -> Message | None:
        return (self.is_group and reader.last_question(self.spans)) or self.exchange.question

    @_Reading
    def reply(self) -> Message | None:
        return reader.last_reply(self.spans) if self.is_group else self.exchange.reply

    @_Reading
    def conversation(self) -> list[Message]:
        return self.exchange.messages if self.trace is None else reader.conversation(self.spans)

    @_Reading
    def trajectory(self) -> list[ToolRun]:
        return reader.trajectory(self.spans)

    def self_contained(self, *, with_spans: bool, with_events: bool = False, readings: Iterable[str] = ()) -> "Sample":
        """Return a copy that needs no database, to be stored or to be read in a thread.

        Spans that are too large stay behind. The copy then has the named readings of them, such as `conversation`.
        """
        names = [name for name in OWN_FIELDS if with_events or name not in _ONLY_FOR_RUNS]
        copy = self._with_only(names)
        are_loaded = isinstance(self.trace, list) or isinstance(self.descendants, list)
        # The tokens of one of LangSmith's runs include those of the runs within it.
        if not (with_spans or self.is_group or are_loaded or (with_events and self.run_type)):
            copy.trace = None if self.trace is None else ()
            return copy
        if not self.has_large_spans:
            copy.trace = None if self.trace is None else [span._with_only(names) for span in self.trace]
            copy.descendants = [span._with_only(names) for span in self.descendants]
            return copy
        copy.trace, copy.descendants = None if self.trace is None else _LeftBehind(), _LeftBehind()
        for name in readings:
            with suppress(SpansTooLargeError):
                vars(copy)[name] = getattr(self, name)
        return copy

    def _with_only(self, names: list[str]) -> "Sample":
        return Sample(**{name: getattr(self, name) for name in names})

    @classmethod
    def from_context(cls, context: Any) -> "Sample":
        """A sample from `ctx` in its TypeScript spelling, as if an SDK had sent those values. Raises ValueError."""
        _check_keys("the context", context, ["observation", "experiment", "trace", "descendants"])
        sample = cls._from_observation(context.get("observation") or {})
        if (experiment := context.get("experiment")) is not None:
            _check_keys("experiment", experiment, ["itemExpectedOutput", "itemMetadata", "itemInput"])
            sample.in_experiment = True
            sample.expected_output = as_text(experiment.get("itemExpectedOutput"))
            sample.item_metadata = _data(experiment.get("itemMetadata"))
            sample.item_input = _data(experiment.get("itemInput"))
        for key in ("trace", "descendants"):
            if (spans := context.get(key)) is not None:
                if not isinstance(spans, list):
                    raise ValueError(f"{key} must be a list of observations.")
                setattr(sample, key, [cls._from_observation(observation) for observation in spans])
        return sample

    @classmethod
    def _from_observation(cls, given: Any) -> "Sample":
        _check_keys("observation", given, _OBSERVATION_KEYS)
        input, output = (as_text(given.get(f"{side}Text") or given.get(side)) for side in ("input", "output"))
        sample = cls(input, output, _data(given.get("metadata")) or {})
        sample.tool_calls = (
            _tool_calls(given["toolCalls"]) if given.get("toolCalls") else find_tool_calls(sample.output)
        )
        for key, (attribute, kind, description) in _PLAIN.items():
            if (value := given.get(key) if kind is str else _data(given.get(key))) is not None:
                if not isinstance(value, kind):
                    raise ValueError(f"observation.{key} must be {description}.")
                setattr(sample, attribute, value)
        if not all(isinstance(count, int) for count in sample.usage.values()):
            raise ValueError("observation.usage must hold whole numbers.")
        return sample

    def to_context(self) -> dict[str, Any]:
        """The shortest context that `from_context` turns back into this sample, less spans that are not loaded."""
        context: dict[str, Any] = {"observation": self._to_observation()}
        if self.in_experiment:
            experiment = {"itemExpectedOutput": self.expected_output, "itemMetadata": _undecoded(self.item_metadata)}
            experiment["itemInput"] = _undecoded(self.item_input) if self.run_type else None
            context["experiment"] = {key: value for key, value in experiment.items() if value is not None}
        if isinstance(self.trace, list):
            context["trace"] = [span._to_observation() for span in self.trace]
        if isinstance(self.descendants, list) and self.descendants:
            context["descendants"] = [span._to_observation() for span in self.descendants]
        if self.read_file and INLINE_MARK in (text := dump_json(context)):
            # A test case outlives its trace, and may be run where there is no store.
            return Restorer(self.read_file, _ROOM_FOR_FILES - len(text), is_strict=False).restore(context)
        return context

    def _to_observation(self) -> dict[str, Any]:
        texts = {"input": self.input, "output": self.output}
        calls = [] if self.tool_calls == find_tool_calls(self.output) else self.tool_calls
        others = {
            "metadata": _undecoded(self.metadata),
            "toolCalls": [call | {"arguments": _undecoded(call.get("arguments"))} for call in calls],
            **{key: getattr(self, attribute) for key, (attribute, _, _) in _PLAIN.items()},
            "startTime": iso(self.start_time),
            "endTime": iso(self.end_time),
        }
        return {key: text for key, text in texts.items() if text is not None} | {
            key: value for key, value in others.items() if value not in (None, "", [], {})
        }


OWN_FIELDS = [one.name for one in fields(Sample) if one.name not in ("trace", "descendants", "sent")]


def _check_keys(label: str, given: Any, known: list[str]) -> None:
    if not isinstance(given, dict):
        raise ValueError(f"{label} must be an object.")
    if unknown := given.keys() - known - _DERIVED_KEYS:
        raise ValueError(f"{label} has no field “{min(unknown)}”. It has {', '.join(known)}.")


def _data(value: Any) -> Any:
    return decode(value) if isinstance(value, str) else value


def _undecoded(value: Any) -> Any:
    """What `_data` turns into this value."""
    return dump_json(value) if isinstance(value, str) and decode(value) != value else value


def _tool_calls(given: Any) -> list[ToolCall]:
    calls = _data(given)
    if not isinstance(calls, list) or not all(isinstance(call, dict) and call.get("name") for call in calls):
        raise ValueError("observation.toolCalls must be a list of objects that each have a name.")
    return [
        {
            "id": call.get("id") or "",
            "name": call["name"],
            "arguments": _data(call.get("arguments", {})),
            "type": call.get("type") or "",
            "index": index,
        }
        for index, call in enumerate(calls)
    ]


def iso(moment: datetime | str) -> str | None:
    return moment.isoformat() if isinstance(moment, datetime) else moment or None
