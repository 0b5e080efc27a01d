"""LangSmith's SDKs take only UUIDs for ids. What has another id here gets a UUID from which it can be found again."""

import re
from collections.abc import Iterable
from enum import IntEnum
from uuid import UUID

from evalhub.datasets.models import fingerprint

_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_OTEL_ID = re.compile(r"[0-9a-f]{16}|[0-9a-f]{32}")
_MARK = 0xE7A1


class Kind(IntEnum):
    """The kinds of row whose UUID holds their number."""

    WORKSPACE = 1
    DATASET = 2
    EXAMPLE = 3
    FEEDBACK = 4
    OTHER = 5

    def uuid(self, number: int, within: int = 0) -> str:
        """A UUID of version 8, which leaves its bits to the application."""
        return str(UUID(f"{_MARK:04x}{within:08x}8{self:03x}8{number:015x}"))

    def number(self, id: UUID) -> int:
        """The number in one of this kind's UUIDs, and 0, which no row has, for any other."""
        number = int(id.hex[17:], 16)
        return number if str(id) == self.uuid(number, within(id)) else 0


def within(id: UUID) -> int:
    return int(id.hex[4:12], 16)


def is_uuid(text: str) -> bool:
    return bool(_UUID.fullmatch(text))


def run_uuid(id: str) -> str:
    """The UUID of a span or a trace. An id that is neither a UUID nor OpenTelemetry's cannot be found from it."""
    if is_uuid(id):
        return id
    return str(UUID(id.zfill(32))) if _OTEL_ID.fullmatch(id) else Kind.OTHER.uuid(int(fingerprint(id)[:15], 16))


def spellings(ids: Iterable[UUID]) -> list[str]:
    """The ids under which the spans or traces with these UUIDs may be stored."""
    return [text for id in ids for text in (str(id), id.hex.removeprefix("0" * 16))]
