"""Takes attachments out of a prompt's values, so that a model sees images and never reads base64."""

import re
from typing import Any

from evalhub.lib.text import decode, dump_json
from evalhub.media.references import Reference
from evalhub.traces.conversation import Attachment, Message, find_attachment, replace_attachments

Messages = list[dict[str, Any]]
# No provider takes these formats.
_REFUSED_TYPES = re.compile("svg|bmp|tiff")


class Images:
    def __init__(self) -> None:
        # Each address, data URI or reference once, with the mark that stands for it in the text.
        self.marks: dict[str, str] = {}
        self._first_urls: dict[str, str] = {}

    def take_from(self, value: Any) -> Any:
        """The value with a mark such as `[image 1]` in place of each attachment."""
        if isinstance(value, Message):
            return "\n".join(filter(None, [self.take_from(value.text), *map(self.mark, value.attachments)]))
        if attachment := find_attachment(value):
            return self.mark(attachment)
        if isinstance(value, dict):
            return {key: self.take_from(inner) for key, inner in value.items()}
        if isinstance(value, list):
            return [self.take_from(inner) for inner in value]
        if isinstance(value, str) and (held := decode(value)) is not value and (taken := self.take_from(held)) != held:
            return dump_json(taken)
        return replace_attachments(value, self.mark) if isinstance(value, str) else value

    def mark(self, attachment: Attachment) -> str:
        stored = Reference.parse(attachment.url)
        if not attachment.is_image or (stored and _REFUSED_TYPES.search(stored.content_type)):
            address = attachment.url if attachment.url.startswith("http") else ""
            return f"[{attachment.kind}, not shown{address and f': {address}'}]"
        # A file that is both attached and within a message has two references.
        url = self._first_urls.setdefault(stored.media_id, attachment.url) if stored else attachment.url
        return self.marks.setdefault(url, f"[image {len(self.marks) + 1}]")

    def added_to(self, messages: Messages) -> Messages:
        """The messages with the images as parts of the last one that is the user's, each after its mark."""
        if not self.marks:
            return messages
        if not any(message["role"] == "user" for message in messages):
            messages = [*messages, {"role": "user", "content": []}]
        last = next(message for message in reversed(messages) if message["role"] == "user")
        content = last["content"]
        parts = [*content] if isinstance(content, list) else [{"type": "text", "text": content}]
        for url, mark in self.marks.items():
            parts += [{"type": "text", "text": mark}, {"type": "image_url", "image_url": {"url": url}}]
        return [message | {"content": parts} if message is last else message for message in messages]
