"""Reads what was said and done, whichever provider or framework wrapped it. Nothing here imports Django.

Evaluators in both languages, judges and pages all get their questions, replies, messages and tool runs from here.
"""

from .envelopes import read_chat
from .exchange import Exchange, find_tool_calls
from .history import conversation, last_question, last_reply
from .limits import SpansTooLargeError
from .media import find_attachment, replace_attachments, split_attachments
from .message import Attachment, Chat, Message, ToolCall
from .previews import input_preview, output_preview
from .trajectory import ToolRun, trajectory
from .tree import Span, is_scoring
from .wrapping import Wrapping

__all__ = [
    "Attachment",
    "Chat",
    "Exchange",
    "Message",
    "Span",
    "SpansTooLargeError",
    "ToolCall",
    "ToolRun",
    "Wrapping",
    "conversation",
    "find_attachment",
    "find_tool_calls",
    "input_preview",
    "is_scoring",
    "last_question",
    "last_reply",
    "output_preview",
    "read_chat",
    "replace_attachments",
    "split_attachments",
    "trajectory",
]
