"""The ids of traces and observations. They are kept as they were sent, and compared exactly."""

import re

# An entry of an index on PostgreSQL holds 2,704 bytes, and several indexes have both ids.
MAX_ID_BYTES = 800

_OTLP_ID = re.compile("[0-9A-Fa-f]{16}|[0-9A-Fa-f]{32}")


def is_too_long(identifier: str) -> bool:
    return len(identifier.encode()) > MAX_ID_BYTES


def stored_id(identifier: str) -> str:
    """OTLP's ids are bytes, which are stored in lower-case hexadecimal. Any other id is stored as it is."""
    return identifier.lower() if _OTLP_ID.fullmatch(identifier) else identifier
