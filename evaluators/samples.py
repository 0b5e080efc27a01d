"""What an evaluator is run on. Test runs, test cases and real runs all build their arguments here."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from evalhub.text import as_text, decode
from evalhub.traces.mapping.usage import side_total
from evalhub.traces.tool_calls import find_tool_calls

from .sandbox import Form

_RUN_TYPES = {"GENERATION": "llm", "TOOL": "tool", "RETRIEVER": "retriever", "EMBEDDING": "embedding"}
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
    "statusMessage": ("status_message", str, "text"),
    "startTime": ("start_time", str, "text"),
    "endTime": ("end_time", str, "text"),
    "events": ("events", list, "a list"),
}
_OBSERVATION_KEYS = ["input", "output", "metadata", "toolCalls", "inputText", "outputText", *_PLAIN]


@dataclass(slots=True)
class Sample:
    # As the text that was sent.
    input: str | None = None
    output: str | None = None
    metadata: Any = field(default_factory=dict)
    tool_calls: list[dict[str, Any]] = field(default_factory=list)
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
    events: list[dict[str, Any]] = field(default_factory=list)
    in_experiment: bool = False
    expected_output: str | None = None
    item_metadata: Any = None
    trace: list["Sample"] | None = None

    @classmethod
    def from_context(cls, context: Any) -> "Sample":
        """A sample from `ctx` in its TypeScript spelling, as if an SDK had sent those values. Raises ValueError."""
        _check_keys("the context", context, ["observation", "experiment", "trace"])
        sample = cls._from_observation(context.get("observation") or {})
        if (experiment := context.get("experiment")) is not None:
            _check_keys("experiment", experiment, ["itemExpectedOutput", "itemMetadata"])
            sample.in_experiment = True
            sample.expected_output = as_text(experiment.get("itemExpectedOutput"))
            sample.item_metadata = _data(experiment.get("itemMetadata"))
        if (trace := context.get("trace")) is not None:
            if not isinstance(trace, list):
                raise ValueError("trace must be a list of observations.")
            sample.trace = [cls._from_observation(observation) for observation in trace]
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
        """The shortest context that `from_context` turns back into this sample."""
        context: dict[str, Any] = {"observation": self._to_observation()}
        if self.in_experiment:
            experiment = {"itemExpectedOutput": self.expected_output, "itemMetadata": self.item_metadata}
            context["experiment"] = {key: value for key, value in experiment.items() if value is not None}
        if self.trace is not None:
            context["trace"] = [sample._to_observation() for sample in self.trace]
        return context

    def _to_observation(self) -> dict[str, Any]:
        texts = {"input": self.input, "output": self.output}
        others = {
            "metadata": self.metadata,
            "toolCalls": [] if self.tool_calls == find_tool_calls(self.output) else self.tool_calls,
            **{key: getattr(self, attribute) for key, (attribute, _, _) in _PLAIN.items()},
            "startTime": _iso(self.start_time),
            "endTime": _iso(self.end_time),
        }
        return {key: text for key, text in texts.items() if text is not None} | {
            key: value for key, value in others.items() if value not in (None, "", [], {})
        }

    def arguments(self, form: Form) -> list[Any]:
        """What the entry point is called with."""
        if form is Form.PERFORM_EVAL:
            return [self._run(), self._example()]
        context: dict[str, Any] = {"observation": self._observation()}
        if self.in_experiment:
            context["experiment"] = {
                "itemExpectedOutput": decode(self.expected_output),
                "itemMetadata": self.item_metadata,
            }
        if self.trace is not None:
            context["trace"] = [sample._observation() for sample in self.trace]
        return [context]

    def _observation(self) -> dict[str, Any]:
        """The Python runner relies on this order, which is the header's."""
        return {
            "input": decode(self.input),
            "output": decode(self.output),
            "metadata": self.metadata,
            "toolCalls": self.tool_calls,
            "inputText": self.input,
            "outputText": self.output,
            "id": self.id or None,
            "traceId": self.trace_id or None,
            "name": self.name or None,
            "type": self.type or None,
            "model": self.model or None,
            "level": self.level or None,
            "latencyMs": self.latency_ms,
            "usage": self.usage,
            "cost": self.cost,
            "userId": self.user_id or None,
            "sessionId": self.session_id or None,
            "tags": self.tags,
        }

    def _run(self) -> dict[str, Any]:
        others = [sample for sample in self.trace or [] if (sample.id, sample.trace_id) != (self.id, self.trace_id)]
        return {
            "inputs": _as_object("input", self.input),
            "outputs": _as_object("output", self.output),
            "id": self.id or None,
            "trace_id": self.trace_id or None,
            "name": self.name or None,
            "run_type": _RUN_TYPES.get(self.type, "chain"),
            "error": (self.status_message or "ERROR") if self.level == "ERROR" else None,
            "tags": self.tags,
            "extra": {"metadata": self.metadata},
            "start_time": _iso(self.start_time),
            "end_time": _iso(self.end_time),
            "events": self.events,
            "prompt_tokens": side_total(self.usage, "input"),
            "completion_tokens": side_total(self.usage, "output"),
            "total_tokens": self.usage.get("total"),
            "total_cost": self.cost,
            "child_runs": [sample._run() for sample in others],
        }

    def _example(self) -> dict[str, Any] | None:
        if not self.in_experiment:
            return None
        return {
            "inputs": _as_object("input", self.input),
            "outputs": _as_object("output", self.expected_output),
            "metadata": self.item_metadata or {},
        }


def _check_keys(label: str, given: Any, known: list[str]) -> None:
    if not isinstance(given, dict):
        raise ValueError(f"{label} must be an object.")
    if unknown := given.keys() - known:
        raise ValueError(f"{label} has no field “{min(unknown)}”. It has {', '.join(known)}.")


def _data(value: Any) -> Any:
    return decode(value) if isinstance(value, str) else value


def _tool_calls(given: Any) -> list[dict[str, Any]]:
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


def _as_object(key: str, text: str | None) -> dict[str, Any]:
    value = decode(text)
    return value if isinstance(value, dict) else {key: value}


def _iso(moment: datetime | str) -> str | None:
    return moment.isoformat() if isinstance(moment, datetime) else moment or None
