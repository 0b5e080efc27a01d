from dataclasses import dataclass, field
from typing import Any, TypedDict


class Run(TypedDict):
    inputs: dict[str, Any]  # The input if it is an object, else {"input": value}
    outputs: dict[str, Any]  # The output if it is an object, else {"output": value}
    id: str | None  # The span's id
    trace_id: str | None  # The trace's id
    name: str | None  # The observation's name
    run_type: str  # llm, tool, retriever, embedding or chain
    error: str | None  # The status message of a failed run
    tags: list[str]  # The trace's tags
    extra: dict[str, Any]  # Holds "metadata", which the application set
    start_time: str | None  # ISO 8601
    end_time: str | None  # ISO 8601
    events: list[dict[str, Any]]  # The span's events
    prompt_tokens: int | None  # Input tokens
    completion_tokens: int | None  # Output tokens
    total_tokens: int | None  # All tokens
    total_cost: float | None  # In US dollars; None if unknown
    child_runs: list["Run"]  # The runs within this one, oldest first
    status: str  # success or error
    parent_run_id: str | None  # None for a root
    first_token_time: str | None  # ISO 8601, for a streamed answer
    feedback_stats: dict[str, Any] | None  # For each score's name: n, avg and values
    attachments: dict[str, Any]  # For each name: mime_type, and a data URI as presigned_url


class Example(TypedDict):
    inputs: dict[str, Any]  # The dataset item's input
    outputs: dict[str, Any]  # Its expected output
    metadata: dict[str, Any]  # Its metadata
    attachments: dict[str, Any]  # For each name: mime_type, and a data URI as presigned_url
