"""OTLP's attributes and numbers, in protobuf and in protobuf's JSON, as plain values."""

import base64
from collections.abc import Iterable
from decimal import Decimal
from typing import Any

from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue

from evalhub.lib.text import clean, clean_data

# What reading JSON of the wrong shape raises.
SHAPE_ERRORS = (ArithmeticError, AttributeError, KeyError, RecursionError, TypeError, ValueError)

_KINDS = ("stringValue", "bytesValue", "intValue", "doubleValue", "boolValue", "arrayValue", "kvlistValue")
_MAX_DEPTH = 100
_MAX_DIGITS = 20


def protobuf_attributes(pairs: Iterable[KeyValue]) -> dict[str, Any]:
    return {pair.key.replace("\0", "\ufffd"): protobuf_value(pair.value) for pair in pairs}


def protobuf_value(value: AnyValue) -> Any:
    # Protobuf's strings are valid UTF-8, so a NUL is all that there is to clean.
    if text := value.string_value:
        return text.replace("\0", "\ufffd")
    match kind := value.WhichOneof("value"):
        case "string_value" | "bool_value" | "int_value" | "double_value":
            return clean_data(getattr(value, kind))
        case "array_value":
            return [protobuf_value(item) for item in value.array_value.values]
        case "kvlist_value":
            return protobuf_attributes(value.kvlist_value.values)
        case "bytes_value":
            return base64.b64encode(value.bytes_value).decode()
    return None


def json_text(message: dict[str, Any], key: str) -> str:
    return clean(str(message.get(key) or ""))


def json_integer(sent: Any) -> int:
    """It may be a number or text, with an exponent or a fraction of zero. Null is 0."""
    if not sent or type(sent) is int or (isinstance(sent, str) and sent.removeprefix("-").isdigit()):
        return int(sent or 0)
    number = Decimal(str(sent))
    if not number.is_finite() or number.adjusted() >= _MAX_DIGITS or number != number.to_integral_value():
        raise ValueError(f"{sent} is no whole number of 64 bits")
    return int(number)


def json_attributes(pairs: Any, depth: int = 0) -> dict[str, Any]:
    return {json_text(pair, "key"): json_value(pair.get("value") or {}, depth) for pair in pairs or []}


def json_value(value: dict[str, Any], depth: int = 0) -> Any:
    """A field of an unknown name is ignored, as OTLP demands."""
    if depth > _MAX_DEPTH:
        raise ValueError(f"an attribute is nested more than {_MAX_DEPTH} levels deep")
    match value:
        case {"stringValue": str(text)}:
            return clean(text)
        case {"bytesValue": str(text)}:
            # Either alphabet may be used, with or without padding.
            return clean(text).replace("-", "+").replace("_", "/") + "=" * (-len(text) % 4)
        case {"intValue": str() | int() | float() as number}:
            return json_integer(number)
        case {"doubleValue": str() | int() | float() as number}:
            return clean_data(float(number))
        case {"boolValue": bool(flag)}:
            return flag
        case {"arrayValue": dict(array)}:
            return [json_value(item or {}, depth + 1) for item in array.get("values") or []]
        case {"kvlistValue": dict(pairs)}:
            return json_attributes(pairs.get("values"), depth + 1)
    if wrong := [kind for kind in _KINDS if value.get(kind) is not None]:
        raise ValueError(f"an attribute's {wrong[0]} is of another type")
    return None
