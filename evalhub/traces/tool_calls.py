"""Finds the tool calls in an output, whichever provider or framework shaped it."""

from collections.abc import Iterator
from typing import Any

from evalhub.text import decode, dump_json

# Keys whose entries are calls, whatever else they say.
_CALL_KEYS = ("tool_calls", "toolCalls", "invalid_tool_calls", "tool_call", "function_call", "functionCall", "toolUse")
# Keys that lead from a response to its messages, and from a message to its parts.
_WRAPPER_KEYS = (
    *("choices", "candidates", "generations", "output", "message", "delta"),
    *("kwargs", "additional_kwargs", "content", "parts"),
)
_CALL_TYPES = ("function_call", "custom_tool_call", "mcp_call", "tool_use", "server_tool_use", "tool_call", "tool-call")
_USER_ROLES = ("user", "human")
_MARKERS = ("call", "Call", "tool_use", "toolUse", "arguments", "toolName")


def find_tool_calls(output: str | None) -> list[dict[str, Any]]:
    """Each call as `{id, name, arguments, type, index}`."""
    # Most outputs have none, and are spared the parsing.
    if not output or not any(marker in output for marker in _MARKERS):
        return []
    calls: list[dict[str, Any]] = []
    for call in _search(decode(output)):
        if not (call["id"] and any((call["id"], call["name"]) == (seen["id"], seen["name"]) for seen in calls)):
            calls.append(call | {"index": len(calls)})
    return calls


def _search(value: Any) -> Iterator[dict[str, Any]]:
    if isinstance(value, list):
        for item in value:
            yield from _search(item)
        return
    if not isinstance(value, dict):
        return
    if _is_call(value):
        yield from _read(value)
        return
    own = [call for key in _CALL_KEYS if key in value for call in _read(value[key])]
    yield from own
    # LangChain states a call both on the message and in the provider's own form, which may lack the id.
    stated = {(call["name"], dump_json(call["arguments"])) for call in own}
    for inner in [*(value.get(key) for key in _WRAPPER_KEYS), _latest_turn(value.get("messages"))]:
        yield from (call for call in _search(inner) if (call["name"], dump_json(call["arguments"])) not in stated)


def _is_call(value: dict[str, Any]) -> bool:
    if value.get("type") in _CALL_TYPES:
        return True
    if value.get("type") == "function":
        return isinstance(value.get("function"), dict) and "arguments" in value["function"]
    return "toolName" in value and ("input" in value or "args" in value) and not {"output", "result"} & value.keys()


def _latest_turn(messages: Any) -> list[Any]:
    """An agent's state repeats the whole conversation. The calls of earlier turns are not this output's."""
    if not isinstance(messages, list):
        return []
    for index, message in reversed(list(enumerate(messages))):
        if isinstance(message, dict) and message.get("role", message.get("type")) in _USER_ROLES:
            return messages[index + 1 :]
    return messages


def _read(value: Any) -> Iterator[dict[str, Any]]:
    if isinstance(value, str):
        value = decode(value)
    for call in value if isinstance(value, list) else [value]:
        call = call.get("tool_call", call) if isinstance(call, dict) else None
        if not isinstance(call, dict):
            continue
        function: Any = next((call[key] for key in ("function", "custom") if isinstance(call.get(key), dict)), {})
        name = function.get("name") or call.get("name") or call.get("toolName")
        if not isinstance(name, str) or not name:
            continue
        spellings = (holder.get(key) for holder in (function, call) for key in ("arguments", "args", "input"))
        arguments: Any = next((spelling for spelling in spellings if spelling is not None and spelling != ""), {})
        yield {
            "id": str(call.get("call_id") or call.get("id") or call.get("toolCallId") or call.get("toolUseId") or ""),
            "name": name,
            "arguments": decode(arguments) if isinstance(arguments, str) else arguments,
            "type": str(call.get("type") or ("function" if function else "")),
        }
