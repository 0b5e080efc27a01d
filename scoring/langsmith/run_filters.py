"""Turns LangSmith's filter on runs into conditions of the one filter compiler."""

import re
from collections.abc import Callable
from typing import Any
from uuid import UUID

from django.db.models import Case, F, FloatField, OuterRef, Q, Subquery, Sum, TextField, When
from django.db.models.expressions import Combinable
from django.db.models.functions import Coalesce
from django.db.models.lookups import IsNull

from evalhub.lib.text import as_text, flatten
from evalhub.search.finding import text_search
from evalhub.traces.filters import Filter, entry
from evalhub.traces.filters.columns import Number, any_of, by_name
from evalhub.traces.filters.expressions import TextAt, text_matches
from evalhub.traces.models import Observation
from scoring.scores.filters import LIST_COLUMNS

from .filter_language import Call, json_object, parse, refusal
from .ids import spellings
from .reading import read
from .runs import RUN_TYPE, SCOPE
from .stored_runs import HAS_ENDED, RUN_TYPES

_ORDERINGS = {"eq": "=", "gt": ">", "gte": ">=", "lt": "<", "lte": "<="}
_NEGATIONS = {"neq": "eq", "notlike": "like", "nin": "in"}
_IDS = {"id": "id", "trace_id": "traceId", "parent_run_id": "parentObservationId"}
_TEXTS = {"name": "name", "thread_id": "sessionId", "error": "statusMessage", "inputs": "input", "outputs": "output"}
_TIMES = {"start_time": "startTime", "end_time": "endTime"}
_NUMBERS = ("latency", "prompt_tokens", "completion_tokens", "total_tokens", "total_cost")
# A key names what the values beside it, in the same and(), are of.
_KEYS = {
    "metadata_value": "metadata_key",
    "feedback_score": "feedback_key",
    "feedback_value": "feedback_key",
    "input_value": "input_key",
    "output_value": "output_key",
}
_SIDES = {"input_key": "content__input", "output_key": "content__output"}
_FIELDS: tuple[str, ...] = (*_IDS, *_TEXTS, *_TIMES, *_NUMBERS, "run_type", "status", "is_root", "tags", "metadata")
_FIELDS += (*_KEYS, *dict.fromkeys(_KEYS.values()))
_DURATION = re.compile(r"([0-9]{1,12}(?:\.[0-9]{1,9})?)(ms|s|m|h)?")
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, None: 1}
FAILED = Q(level=Observation.Level.ERROR)
_STATUSES = {"error": FAILED, "success": ~FAILED & HAS_ENDED, "pending": ~FAILED & ~HAS_ENDED}


class _Spent(Number):
    """A root has the tokens and the cost of its whole trace."""

    def actual(self, key: str) -> Combinable:
        trace = Observation.objects.filter(project=OuterRef("project"), trace_id=OuterRef("trace_id"))
        whole = Subquery(trace.values("trace_id").annotate(sum=Sum(self.field)).values("sum"))
        kind: FloatField[float, float] = FloatField()
        return Coalesce(
            Case(When(is_root=True, then=whole), default=F(self.field), output_field=kind), 0, output_field=kind
        )


_SPENT = by_name(
    _Spent("prompt_tokens", "", "input_tokens"),
    _Spent("completion_tokens", "", "output_tokens"),
    _Spent("total_tokens", "", "total_tokens"),
    _Spent("total_cost", "", "cost"),
)


def run_filter(project_id: int, text: str, within: Q | None = None) -> Q:
    """`within` is the query's other conditions, which a search goes by. Raises ValidationError."""
    return _all(lambda needle: text_search(project_id, needle, within or Q()), [parse(text)])


def with_ids(field: str, ids: list[UUID]) -> Q:
    return Q((f"{field}__in", spellings(ids)))


def of_run_type(run_type: object) -> Q:
    """Prompts and parsers are plain spans here, and only their content tells them apart."""
    own = {kind: Q(content__details__contains=f'"{RUN_TYPE}":"{kind}"', type="SPAN") for kind in ("prompt", "parser")}
    chain = ~Q(type__in=RUN_TYPES) & ~own["prompt"] & ~own["parser"]
    known = {kind: Q(type=type) for type, kind in RUN_TYPES.items()} | own | {"chain": chain}
    return _chosen("run_type", known, run_type)


def _chosen(field: str, known: dict[str, Q], value: object) -> Q:
    if str(value).lower() not in known:
        raise refusal(f"{field} is one of {', '.join(known)}")
    return known[str(value).lower()]


def _where(column: str, type: str, operator: str, value: object, key: object = "") -> Q:
    return Filter.parse([entry(column, type, operator, value) | {"key": key}], LIST_COLUMNS | _SPENT).q()


def _all(search: Callable[[str], Q], calls: list[Call]) -> Q:
    """The conditions of one and(), in which a key and its values belong together."""
    flat = list(calls)
    for call in flat:
        flat += call.operands if call.name == "and" else []
    plain = [call for call in flat if call.name != "and"]
    conditions, keys = [], {}
    for index, call in enumerate(plain):
        field = call.arguments[0] if call.arguments and isinstance(call.arguments[0], str) else ""
        if call.name == "or":
            conditions.append(any_of([_all(search, [one]) for one in call.operands]))
        elif call.name == "not":
            conditions.append(~_all(search, call.operands))
        elif call.name == "search" and len(call.arguments) == 1 and field:
            conditions.append(search(field))
        elif field in _KEYS.values():
            keys[field] = call
            conditions.append(_keyed(call, None))
        elif field in _KEYS:
            later = (one for one in plain[index:] if one.arguments[:1] == [_KEYS[field]])
            if not (key := keys.get(_KEYS[field]) or next(later, None)):
                raise refusal(f"{field} needs a condition on {_KEYS[field]} in the same and()")
            conditions.append(_keyed(key, call))
        else:
            conditions.append(_comparison(call))
    return Q(*conditions)


def _values(call: Call) -> list[Any]:
    """The values of which eq() or in() wants one."""
    field, value = call.field_and_value
    if call.name == "in" and isinstance(value, list) and value and not any(isinstance(v, Call | list) for v in value):
        return value
    if call.name != "eq" or isinstance(value, list):
        raise refusal(f"{field} takes eq() or neq() with a value, or in() with a list of values")
    return [value]


def _positive(call: Call) -> Call:
    return Call(_NEGATIONS.get(call.name, call.name), call.arguments)


def _keyed(key: Call, value: Call | None) -> Q:
    column = "metadata" if key.arguments[0] == "metadata_key" else "scores"
    if value is None and key.name in _NEGATIONS:
        return ~_keyed(_positive(key), None)
    names = _values(key)
    if side := _SIDES.get(key.field_and_value[0]):
        return any_of([_in_side(side, str(name), value) for name in names])
    if value is None:
        return any_of([_where(column, "stringObject", "is set", None, name) for name in names])
    found = any_of([_value_at(column, name, _positive(value)) for name in names])
    return ~found if value.name in _NEGATIONS else found


def _in_side(column: str, key: str, value: Call | None) -> Q:
    """Only the inputs and outputs that LangSmith's SDK sent are known to be JSON."""
    if "." in key:
        raise refusal("input_key and output_key take an outermost key. search(inputs, …) finds text at any depth")
    is_object = Q((f"{column}__startswith", "{"), content__details__contains=f'"scope":"{SCOPE}"')
    text = Case(When(is_object, then=TextAt(column, key)), output_field=TextField())
    has_key = Q(IsNull(text, False))
    if value is None:
        return has_key
    found = any_of([text_matches(text, operator, needle or "") for operator, needle in _text_tests(_positive(value))])
    return has_key & (~found if value.name in _NEGATIONS else found)


def _value_at(column: str, key: object, call: Call) -> Q:
    field, value = call.field_and_value
    if call.name in _ORDERINGS and (field == "feedback_score" or call.name != "eq"):
        return _where(
            column, "numberObject", _ORDERINGS[call.name], int(value) if value in (True, False) else value, key
        )
    if field == "feedback_score":
        return any_of([_where(column, "numberObject", "=", one, key) for one in _values(call)])
    return any_of([_where(column, "stringObject", operator, text, key) for operator, text in _text_tests(call)])


def _text_tests(call: Call) -> list[tuple[str, str | None]]:
    if call.name not in ("like", "search"):
        return [("=", as_text(value)) for value in _values(call)]
    pattern = call.field_and_value[1]
    if not isinstance(pattern, str) or (call.name == "like" and "%" in pattern.strip("%")):
        raise refusal("like() takes text with % only at its start or its end")
    if call.name == "search":
        return [("contains", pattern)]
    operators = {(True, True): "contains", (True, False): "ends with", (False, True): "starts with"}
    return [(operators.get((pattern.startswith("%"), pattern.endswith("%")), "="), pattern.strip("%"))]


def _comparison(call: Call) -> Q:
    if call.name in _NEGATIONS:
        return ~_comparison(_positive(call))
    field, value = call.field_and_value
    if (field, call.name, value) == ("error", "eq", None):
        return ~FAILED
    if field in _TEXTS:
        return any_of([_where(_TEXTS[field], "string", operator, text) for operator, text in _text_tests(call)])
    if field in _IDS:
        ids = spellings(read(UUID, one) for one in _values(call) if one is not None)
        return _where(_IDS[field], "stringOptions", "any of", ids or [""])
    if field in _TIMES and call.name in _ORDERINGS:
        operators = (">=", "<=") if call.name == "eq" else (_ORDERINGS[call.name],)
        return Q(*(_where(_TIMES[field], "datetime", operator, value) for operator in operators))
    if field in _NUMBERS and call.name in _ORDERINGS:
        if isinstance(value, str) and (found := _DURATION.fullmatch(value)):
            value = float(found[1]) * _SECONDS[found[2]]
        return _where(field, "number", _ORDERINGS[call.name], value)
    return _special(call, field, value)


def _special(call: Call, field: str, value: Any) -> Q:
    match field, call.name:
        case "run_type", _:
            return any_of([of_run_type(one) for one in _values(call)])
        case "status", _:
            return any_of([_chosen(field, _STATUSES, one) for one in _values(call)])
        case "is_root", "eq":
            return _where("isRootObservation", "boolean", "=", value)
        case "tags" | "tag", "has" | "eq" | "in":
            return _where("tags", "arrayOptions", "any of", value if call.name == "in" else [value])
        case "metadata", "exists":
            return _where("metadata", "stringObject", "is set", None, value)
        case "metadata", "has":
            leaves = flatten(json_object(value)).items()
            return Q(*(_where("metadata", "stringObject", "=", text, key) for key, text in leaves), pk__isnull=False)
    if field in _FIELDS:
        raise refusal(f"{call.name}() does not apply to {field}")
    raise refusal(f"evalhub has no field “{field[:60]}”. It has {', '.join(_FIELDS)}")
