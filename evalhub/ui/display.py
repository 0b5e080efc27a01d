"""Template filters and tags that every page has. Users' text goes through format_html, so it stays text."""

import json
from collections.abc import Callable
from datetime import datetime, timedelta

from django import template
from django.contrib import admin
from django.forms import BoundField
from django.template.loader import render_to_string
from django.urls import NoReverseMatch, reverse
from django.utils import timezone
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString
from unfold.views import ChangeList

from evalhub.lib.numbers import short_number
from evalhub.lib.text import as_text, decode, dump_json, readable
from evalhub.media.attached import attachments_in
from evalhub.media.references import START, Reference, is_shown, texts_in
from evalhub.traces import conversation

register = template.Library()
register.filter(conversation.input_preview)
register.filter(conversation.output_preview)
register.filter(as_text)

_MAX_TREE_LENGTH = 200_000
_MAX_LISTED_ATTACHMENTS = 20
_OPEN_DEPTH = 3
_MAX_TREE_DEPTH = 12
# Tone and icon: colour is never the only signal.
_BADGES = {
    **dict.fromkeys(
        ["completed", "active", "enabled", "scored", "passed", "better", "healthy", "quiet", "recovered", "delivered"],
        ("good", "check_circle"),
    ),
    **dict.fromkeys(["error", "failed", "blocked", "revoked", "worse", "firing", "behind"], ("bad", "error")),
    **dict.fromkeys(["pending", "running"], ("busy", "schedule")),
    **dict.fromkeys(["inactive", "disabled"], ("plain", "pause_circle")),
    **dict.fromkeys(["skipped", "cancelled"], ("plain", "block")),
    "resolved": ("plain", "check_circle"),
    "cannot tell": ("warn", "help"),
    "refusal": ("warn", "block"),
    "warning": ("warn", "warning"),
    "judge": ("accent", "gavel"),
    "generation": ("accent", "auto_awesome"),
    "tool": ("warn", "build"),
    "retriever": ("busy", "search"),
    "agent": ("good", "smart_toy"),
}


@register.simple_tag
def icon(name: str) -> SafeString:
    return format_html('<span class="material-symbols-outlined" aria-hidden="true">{}</span>', name)


@register.filter
def badge(word: object) -> SafeString:
    text = str(word).lower()
    tone, symbol = _BADGES.get(text, ("plain", ""))
    return format_html(
        '<span class="badge {}">{}{}</span>', tone, icon(symbol) if symbol else "", text.replace("_", " ")
    )


@register.filter
def duration(length: timedelta | float | None) -> str:
    """A number is milliseconds."""
    if length is None:
        return "–"
    ms = length.total_seconds() * 1000 if isinstance(length, timedelta) else length
    if abs(ms) < 1000:
        return f"{ms:.2g} ms" if abs(ms) < 10 else f"{ms:.0f} ms"
    for limit, unit, size in ((90, "s", 1), (5400, "min", 60), (172_800, "h", 3600)):
        if ms / 1000 < limit:
            return f"{round(ms / 1000 / size, 1):g} {unit}"
    return f"{ms / 86_400_000:.0f} days"


@register.filter
def money(dollars: float | None) -> str:
    return "–" if dollars is None else f"${dollars:,.2f}" if dollars >= 1 else f"${dollars:.6f}".rstrip("0").rstrip(".")


@register.filter
def percent(share: float) -> str:
    return f"{round(share * 100, 2):g}"


@register.filter
def when(moment: datetime | None) -> str:
    if moment is None:
        return "–"
    local = timezone.localtime(moment)
    shown = f"{local:%b %-d, %H:%M:%S}" if abs(timezone.now() - moment).days < 300 else f"{local:%b %-d %Y, %H:%M}"
    return format_html('<time datetime="{0}" title="{0}">{1}</time>', local.isoformat(timespec="milliseconds"), shown)


@register.filter
def plain(value: object) -> str:
    """A score's value, or any small piece of data, in few characters."""
    if isinstance(value, float):
        return f"{value:.0f}" if (value.is_integer() or abs(value) >= 1000) and abs(value) < 1e15 else f"{value:.4g}"
    return as_text(value) or ""


@register.filter
def pairs(data: dict[str, object]) -> list[tuple[str, object]]:
    """A template's `data.items` would find a user's key of that name."""
    return list(data.items())


@register.simple_tag
def attachment(kind: str, url: str) -> SafeString:
    """A file that is shown, played or offered for download. A web address is only linked."""
    context: dict[str, object] = {"kind": kind, "url": url}
    if reference := Reference.parse(url):
        source = reverse("admin:media", args=[reference.media_id])
        context |= {"source": source, "type": reference.content_type, "size": reference.size, "is_stored": True}
    elif url.startswith("data:"):
        context |= {"source": url, "type": url[len("data:") : url.index(";")]}
    context["is_shown"] = is_shown(str(context.get("type")))
    return SafeString(render_to_string("components/attachment.html", context).strip())


@register.filter
def with_attachments(text: str) -> SafeString:
    """A text in which each file stands in place of its reference or its data URI."""
    parts = conversation.split_attachments(text)
    return format_html_join("", "{}", ([part if isinstance(part, str) else attachment(*part)] for part in parts))


@register.filter
def attachments(value: object) -> SafeString:
    """The first few files in stored text or in data, each once."""
    texts = texts_in(decode(value) if isinstance(value, str) else value)
    parts = (part for _, text in texts for part in conversation.split_attachments(text, small_images=True))
    found = list(dict.fromkeys(part for part in parts if not isinstance(part, str)))
    return format_html_join("", "{}", ([attachment(*one)] for one in found[:_MAX_LISTED_ATTACHMENTS]))


@register.filter
def attached(content: object) -> SafeString:
    """The files that a run and its example have beside their input."""
    files = attachments_in(getattr(content, "item_metadata", None), getattr(content, "metadata", None))
    return attachments(list(map(str, files.values())))


@register.filter
def tree(value: object) -> SafeString:
    """Data as foldable JSON."""
    if len(dump_json(value)) > _MAX_TREE_LENGTH:
        text = json.dumps(value, ensure_ascii=False, indent=2)
        return format_html('<pre class="text">{}</pre>', with_attachments(text))
    return format_html(
        '<div class="json">{}</div>', _children(value, 0) if isinstance(value, dict) and value else _node("", value, 0)
    )


@register.filter
def folded_tree(fields: dict[str, object]) -> SafeString:
    """Each field on a line, with those that hold more folded."""
    if len(dump_json(fields)) > _MAX_TREE_LENGTH:
        return tree(fields)
    return format_html('<div class="json">{}</div>', _children(fields, _OPEN_DEPTH))


@register.filter
def as_parts(content: str | list[object]) -> list[object]:
    """A prompt's message holds text, or text and images."""
    return [{"text": content}] if isinstance(content, str) else content


def _children(value: dict[str, object] | list[object], depth: int) -> SafeString:
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return format_html_join("", "{}", ([_node(f"{name}:", item, depth)] for name, item in items))


def _node(key: str, value: object, depth: int) -> SafeString:
    label = format_html('<span class="key">{}</span> ', key) if key else ""
    if not isinstance(value, list | dict) or not value or depth > _MAX_TREE_DEPTH:
        if isinstance(value, str) and (file := conversation.find_attachment(value)):
            return format_html("<div>{}{}</div>", label, attachment(*file))
        kind, text = ("string", f'"{value}"') if isinstance(value, str) else ("literal", dump_json(value))
        return format_html('<div>{}<span class="{}">{}</span></div>', label, kind, with_attachments(text))
    return format_html(
        '<details{}><summary>{}<span class="muted">{}</span></summary>{}</details>',
        " open" if depth < _OPEN_DEPTH or _holds_a_file(value) else "",
        label,
        f"{{{len(value)}}}" if isinstance(value, dict) else f"[{len(value)}]",
        _children(value, depth + 1),
    )


def _holds_a_file(value: object) -> bool:
    return any(text.startswith(START) for _, text in texts_in(value))


@register.inclusion_tag("components/pane.html")
def pane(title: str, text: str | None, speaker: str, content: object = None) -> dict[str, object]:
    """Stored text as a chat, as data or as it is, with a button that copies it. `speaker` is the role it has.

    With an observation's `content`, its attachments follow.
    """
    value = decode(text)
    return {
        "title": title,
        "text": None if text is None else readable(text),
        "value": value,
        "is_text": isinstance(value, str),
        "chat": conversation.read_chat(value, speaker),
        "attached": attached(content),
    }


@register.inclusion_tag("components/field.html")
def field(bound: BoundField) -> dict[str, object]:
    return {"field": bound}


@register.simple_tag
def empty_page(changelist: ChangeList) -> SafeString:
    request, model_admin = changelist.request, changelist.model_admin
    return render_to_string(model_admin.empty_template, model_admin.admin_site.each_context(request), request)


@register.simple_tag
def trace_link(trace_id: str, span_id: str, text: str) -> str:
    """Empty for an id that no trace can have."""
    if not trace_id:
        return ""
    try:
        return link(reverse("admin:trace", args=[trace_id], query={"observation": span_id}), text)
    except NoReverseMatch:
        return ""


@register.filter
def as_literal(text: str) -> str:
    return dump_json(text)


@register.filter
def signed(change: float, as_points: bool = False) -> str:
    return f"{change * 100:+.1f}" if as_points else "+" * (change >= 0) + short_number(change, 3)


def link(url: str, text: object) -> SafeString:
    return format_html('<a class="link" href="{}">{}</a>', url, text)


def clipped(text: str, width: str = "") -> SafeString:
    """One line in a table's cell, with all of it on hover."""
    return format_html('<span class="clip {}" title="{}">{}</span>', width, text[:1000], text[:300])


def time_column(field: str, label: str) -> Callable[..., str]:
    """A list's column that shows a time, and sorts by it."""
    return admin.display(lambda model_admin, row: when(getattr(row, field)), description=label, ordering=field)
