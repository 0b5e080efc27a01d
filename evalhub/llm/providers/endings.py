"""Why a model stopped. Only an ending that is known to be whole lets its text count."""

from evalhub.work.calls import MAX_ATTEMPTS, MAX_TIMEOUTS, CallError

# Stands for the ending of an answer that has no choice or no output.
NO_ANSWER = "no_answer"

_WHOLE = {
    *("", "stop", "stop_sequence", "end", "end_turn", "eos", "eos_token", "complete", "completed", "finished"),
    *("normal", "tool_calls", "tool_call", "tool_use", "function_call"),
}
_OUT_OF_TOKENS = {"length", "max_tokens", "max_output_tokens"}
_OUT_OF_CONTEXT = {"model_context_window_exceeded", "model_length"}
_REFUSED = {
    *("refusal", "content_filter", "content_filtered", "guardrail_intervened", "sensitive"),
    *("safety", "recitation", "blocklist", "prohibited_content", "spii", "image_safety"),
    *("image_prohibited_content", "model_armor"),
}
_MALFORMED = {
    *("schema_enforcement_failed", "malformed_function_call", "function_call_filter"),
    *("malformed_model_output", "malformed_tool_use", "malformed_response"),
}
_BROKE_OFF = {
    *("error", "failed", "network_error", "abort", "cancelled"),
    *("timeout", "server_timeout", "insufficient_system_resource"),
}


def is_known_fault(ending: str) -> bool:
    return _name(ending) in _OUT_OF_TOKENS | _OUT_OF_CONTEXT | _REFUSED | _MALFORMED | _BROKE_OFF


def error_of(ending: str) -> CallError | None:
    """The provider's failure, if that is what ended the answer."""
    if ending == NO_ANSWER:
        # The prompt may be paid for each time.
        return CallError("The provider sent an empty answer, with no message of the model in it.", tries=MAX_TIMEOUTS)
    if _name(ending) in _BROKE_OFF:
        return CallError(f"The provider broke off the answer ({ending[:100]}).", tries=MAX_ATTEMPTS)
    return None


def problem_of(ending: str, max_tokens: int | None) -> str:
    """Why the model's text is not a whole answer, or nothing."""
    name = _name(ending)
    if name in _WHOLE:
        return ""
    if name in _OUT_OF_TOKENS:
        limit = f"the token limit of {max_tokens}" if max_tokens else "its token limit"
        return f"The model reached {limit} before it had answered. Raise the limit, or shorten the prompt."
    if name in _OUT_OF_CONTEXT:
        return "The model reached its context length before it had answered. Shorten the prompt."
    if name in _REFUSED:
        return "The model or its provider refused to answer."
    if name in _MALFORMED:
        return f"The provider rejected the model's answer, which did not match the schema ({ending[:100]})."
    return f"The model stopped before it had answered ({ending[:100]})."


def _name(ending: str) -> str:
    """Gemini adds a detail, as in "content_filter: RECITATION"."""
    return ending.partition(":")[0].strip().lower()
