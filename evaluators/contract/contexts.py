"""The arguments that an evaluator's entry point gets for a sample, with only the fields that its source reads."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import lru_cache
from operator import attrgetter
from typing import Any

from evalhub.lib.text import decode
from evalhub.media.inline import Read, Restorer
from evalhub.media.references import INLINE_MARK
from evalhub.traces.conversation import Exchange, Message

from ..sandbox import EntryPoint, Program, encode_item
from ..sandbox.guest.limits import TEXT_FIELDS
from ..sandbox.program import MAX_PAYLOAD_BYTES
from .run_reads import CHILDREN, RUN_FIELDS, reads_whole_run, run_fields_read
from .runs import as_example, as_run
from .samples import TOO_LARGE, Sample, SpansTooLargeError, iso

Fields = dict[str, Any]
Reader = Callable[[Sample], Any]
# A field of the trace's spans → the positions of the spans that get it.
Picks = Mapping[str, Collection[int]]

_MAX_KEPT_LINE_BYTES = 2**16
_MAX_BYTES_PER_CHARACTER = 4
_INLINE_MARK = INLINE_MARK.encode()


def _text(message: Message | None) -> str | None:
    return message.text if message else None


def _messages(messages: list[Message]) -> list[Fields]:
    return [{"role": one.role, "text": one.text, "toolCalls": one.tool_calls} for one in messages]


def _or_none(attribute: str) -> Reader:
    return lambda sample: getattr(sample, attribute) or None


# In the header's order. The sandbox decodes the `TEXT_FIELDS`.
_OF_OBSERVATION: dict[str, Reader] = {
    "input": attrgetter("input"),
    "output": attrgetter("output"),
    "metadata": attrgetter("metadata"),
    "toolCalls": attrgetter("tool_calls"),
    "inputText": attrgetter("input"),
    "outputText": attrgetter("output"),
    "id": _or_none("id"),
    "traceId": _or_none("trace_id"),
    "name": _or_none("name"),
    "type": _or_none("type"),
    "model": _or_none("model"),
    "level": _or_none("level"),
    "latencyMs": attrgetter("latency_ms"),
    "usage": attrgetter("usage"),
    "cost": attrgetter("cost"),
    "userId": _or_none("user_id"),
    "sessionId": _or_none("session_id"),
    "tags": attrgetter("tags"),
    "parentId": _or_none("parent_id"),
    "startTime": lambda sample: iso(sample.start_time),
    "statusMessage": _or_none("status_message"),
    "reply": lambda sample: _text(sample.exchange.reply),
    "question": lambda sample: _text(sample.exchange.question),
    "messages": lambda sample: _messages(sample.exchange.messages),
}
_OF_EXPERIMENT: dict[str, Reader] = {
    "itemExpectedOutput": attrgetter("expected_output"),
    "itemMetadata": attrgetter("item_metadata"),
    "expectedReply": lambda sample: _text(Exchange(None, sample.expected_output, sample.wrapping).reply),
}
_OF_CONTEXT: dict[str, Reader] = {
    "conversation": lambda sample: _messages(sample.conversation),
    "trajectory": lambda sample: [run.to_json() for run in sample.trajectory],
    "reply": lambda sample: _text(sample.reply),
    "question": lambda sample: _text(sample.question),
}
OPTIONAL_FIELDS = frozenset({*_OF_OBSERVATION, *_OF_EXPERIMENT, *_OF_CONTEXT, "trace"})
# Those for which other spans may have to be loaded.
SPAN_FIELDS = frozenset({"trace", "conversation", "trajectory"})
# Those that have to be worked out, and those that are sent as they are stored.
DERIVED_FIELDS = SPAN_FIELDS | {"reply", "question", "messages", "expectedReply"}
STORED_FIELDS = OPTIONAL_FIELDS - DERIVED_FIELDS
SHORT_FIELDS = STORED_FIELDS - {"input", "output", "inputText", "outputText", "metadata", "toolCalls", *_OF_EXPERIMENT}
# The size limit counts an input or an output once, in however many forms it is read. So each form is added up apart.
_FORMS = {"inputText": "text", "outputText": "text"}
_FORMS |= {name: name for name in [*DERIVED_FIELDS, *(f"ctx.{name}" for name in _OF_CONTEXT)]}


def snake_case(name: str) -> str:
    return re.sub("[A-Z]", lambda letter: f"_{letter[0].lower()}", name)


_SPELLINGS = {spelling: name for name in OPTIONAL_FIELDS for spelling in (name, snake_case(name))}


def fields_named_in(program: Program) -> set[str]:
    """A first guess at the fields that a source reads. The sandbox reports a read of any other."""
    if program.entry_point is EntryPoint.PERFORM_EVAL:
        return run_fields_read(program)
    if not reports_reads(program):
        return set(OPTIONAL_FIELDS)
    words = re.findall(r"(\.?)(\w+)", program.whole_text)
    return {name for dot, word in words if (name := _SPELLINGS.get(word)) and (dot or name in STORED_FIELDS)}


def reports_reads(program: Program) -> bool:
    """False if the source would not notice a missing field: it gets a plain dictionary, or asks for one."""
    return program.entry_point is EntryPoint.EVALUATE and not re.search(r"\bvars\b|__dict__", program.whole_text)


def reads_inherited(program: Program, wanted: Collection[str]) -> bool:
    """Whether the source reads a field that an observation inherits from its root."""
    if program.entry_point is EntryPoint.PERFORM_EVAL:
        return "tags" in program.whole_text or reads_whole_run(program)
    return any(name in wanted for name in ("userId", "sessionId", "tags"))


def attributes_behind(fields: Iterable[str]) -> set[str]:
    """The attributes of a sample that these fields are mostly made of."""
    names = {snake_case(name).removesuffix("_text") for name in fields if name in _OF_OBSERVATION}
    return names if names.isdisjoint(DERIVED_FIELDS) else (names - DERIVED_FIELDS) | {"input", "output", "run_type"}


def arguments(sample: Sample, entry_point: EntryPoint, wanted: Collection[str] = OPTIONAL_FIELDS) -> list[Any]:
    """The arguments as the source sees them, for pages to show. Raises SpansTooLargeError."""
    if not SPAN_FIELDS.isdisjoint(wanted) and sample.has_large_spans:
        raise SpansTooLargeError(TOO_LARGE)
    of_runs = () if sample.has_lost_spans else RUN_FIELDS - {CHILDREN}
    given = _arguments(sample, entry_point, frozenset([*wanted, *of_runs]), None)
    for part in _parts(given[0]) if entry_point is EntryPoint.EVALUATE else ():
        part.update({name: decode(part[name]) for name in TEXT_FIELDS if name in part})
    return given


def encode_arguments(sample: Sample, program: Program, wanted: frozenset[str], picks: Picks | None = None) -> bytes:
    """The arguments as the sandbox reads them. Raises SpansTooLargeError and StorageError.

    With `picks`, the spans of the trace have those fields instead of the wanted ones.
    """
    key, line = sample.sent
    if picks is not None or key != (program.entry_point, wanted):
        room = MAX_PAYLOAD_BYTES - program.size
        if sample.size > room // _MAX_BYTES_PER_CHARACTER and not sample.is_group:
            # The input and output of the observation that is scored count whether or not they are read.
            _within(room, [{"input": sample.input, "output": sample.output}])
        given = _arguments(sample, program.entry_point, wanted, picks)
        line = encode_item(given)
        if len(line) > room:
            _within(room, _parts_of(given, program.entry_point))
        if _INLINE_MARK in line and sample.read_file:
            _put_files_back(given, program.entry_point, sample.read_file, room)
            line = encode_item(given)
        if picks is None and len(line) <= _MAX_KEPT_LINE_BYTES:
            sample.sent = (program.entry_point, wanted), line
    return line


def _arguments(sample: Sample, entry_point: EntryPoint, wanted: frozenset[str], picks: Picks | None) -> list[Any]:
    has_trace = "trace" in wanted and (sample.trace is not None or entry_point is EntryPoint.PERFORM_EVAL)
    if has_trace and picks is None and sample.has_large_spans:
        raise SpansTooLargeError(TOO_LARGE)
    if entry_point is EntryPoint.PERFORM_EVAL:
        return [as_run(sample, wanted), as_example(sample, wanted)]
    of_observation, of_experiment, of_context = _readers(wanted)
    context: Fields = {"observation": {name: read(sample) for name, read in of_observation}}
    if sample.in_experiment:
        context["experiment"] = {name: read(sample) for name, read in of_experiment}
    if sample.trace is None:
        context["trace"] = None
    elif has_trace:
        readers = of_observation if picks is None else _readers(frozenset(picks))[0]
        spans = (
            {name: read(span) for name, read in readers if picks is None or position in picks[name]}
            for position, span in enumerate(sample.trace)
        )
        context["trace"] = _within(MAX_PAYLOAD_BYTES, spans)
    for name, read in of_context:
        context[name] = read(sample)
    return [context]


@lru_cache(maxsize=256)
def _readers(wanted: frozenset[str]) -> list[list[tuple[str, Reader]]]:
    tables = (_OF_OBSERVATION, _OF_EXPERIMENT, _OF_CONTEXT)
    return [[(name, read) for name, read in table.items() if name in wanted] for table in tables]


def _parts(context: Fields) -> list[Fields]:
    """The objects that hold a context's fields."""
    own = {f"ctx.{name}": context[name] for name in _OF_CONTEXT if name in context}
    return [own, context.get("experiment", {}), context["observation"], *(context.get("trace") or [])]


def _parts_of(given: list[Any], entry_point: EntryPoint) -> list[Fields]:
    return _parts(given[0]) if entry_point is EntryPoint.EVALUATE else list(filter(None, given))


def _size(name: str, value: Any) -> int:
    return len(name) + len(value.encode(errors="replace") if isinstance(value, str) else encode_item(value))


def _put_files_back(given: list[Any], entry_point: EntryPoint, read: Read, room: int) -> None:
    """Give the fields their base64 as it was sent, as far as the size limit allows. Raises StorageError."""
    parts = _parts_of(given, entry_point)
    sizes: Counter[str] = Counter()
    for part in parts:
        for name, value in part.items():
            sizes[_FORMS.get(name, "")] += _size(name, value)
    restorers = {form: Restorer(read, room - size) for form, size in sizes.items()}
    for part in parts:
        for name, value in part.items():
            # The context's own fields stand in a part that is a copy.
            holder = given[0] if name.startswith("ctx.") else part
            holder[name.removeprefix("ctx.")] = restorers[_FORMS.get(name, "")].restore(value)


def _within(room: int, parts: Iterable[Fields]) -> list[Fields]:
    """Collect the parts, and raise SpansTooLargeError as soon as they take more than so many bytes."""
    collected = []
    sizes: Counter[str] = Counter()
    for part in parts:
        for name, value in part.items():
            form = _FORMS.get(name, "")
            sizes[form] += _size(name, value)
            if sizes[form] > room:
                raise SpansTooLargeError(TOO_LARGE)
        collected.append(part)
    return collected
