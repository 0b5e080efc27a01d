"""An event as a signed webhook, a Slack message or an email. In each, people's text stays text."""

import base64
import hmac
import html
import random
import secrets
import time
from contextlib import suppress
from datetime import timedelta
from smtplib import SMTPException
from typing import TypedDict
from urllib.parse import urlsplit

from django.conf import settings
from django.core.exceptions import ValidationError
from django.core.mail import EmailMessage
from django.core.validators import validate_email

from evalhub.lib import outbound
from evalhub.lib.secrets import UnreadableError, redact, seal, unseal
from evalhub.lib.text import clean, dump_json
from evalhub.work.calls import CallError, retry_after

from .models import Channel, Delivery, Event

TIMEOUT_SECONDS = 15
# The waits between attempts: Standard Webhooks' schedule, up to the first attempt that is more than a day late.
_WAITS = (5, 5 * 60, 30 * 60, 2 * 3600, 5 * 3600, 10 * 3600, 14 * 3600)
_LONGEST_ASKED_WAIT = 24 * 3600


class ReceiverError(CallError):
    """The receiver did not take a message. Whatever it answered, it may be mended within a day."""

    def __init__(self, message: str, *, retry_after: float = 0) -> None:
        super().__init__(message, tries=len(_WAITS) + 1, retry_after=retry_after)

    def delay(self, attempts: int) -> timedelta | None:
        if attempts >= self.tries:
            return None
        return timedelta(seconds=max(_WAITS[attempts - 1] * random.uniform(0.9, 1), self.retry_after))


class GoneError(CallError):
    """The receiver has answered 410, by which it asks for no more messages."""


class Secrets(TypedDict):
    address: str
    signing_secret: str


def set_address(channel: Channel, address: str) -> None:
    """Put it on a channel that is not saved yet. A stored signing secret stays. Raises ValidationError."""
    is_email = channel.kind == Channel.Kind.EMAIL
    if is_email:
        validate_email(address)
        if not settings.EMAIL_HOST:
            raise ValidationError("This server cannot send email until its setting EMAIL_URL names an SMTP server.")
    else:
        outbound.validate_url(address)
    stored = secrets_of(channel)
    if not channel.name or (stored and channel.name == _name_for(stored["address"], is_email)):
        channel.name = _name_for(address, is_email)
    new_secret = "whsec_" + base64.b64encode(secrets.token_bytes(32)).decode()
    channel.secrets = seal(Secrets(address=address, signing_secret=stored["signing_secret"] if stored else new_secret))


def secrets_of(channel: Channel) -> Secrets | None:
    """None for a new channel, and for one that was sealed under another secret key."""
    with suppress(UnreadableError):
        return unseal(channel.secrets)
    return None


def _name_for(address: str, is_email: bool) -> str:
    return address if is_email else f"{urlsplit(address).netloc}/…{address[-4:]}"


def send(delivery: Delivery) -> None:
    """Raises CallError."""
    event, channel = delivery.event, delivery.channel
    try:
        stored = unseal(channel.secrets)
    except UnreadableError as error:
        raise CallError(str(error)) from None
    title = " ".join(f"[{event.project}] {event.get_kind_display()}: {event.alert or 'this channel works'}".split())
    url = event.alert.url if event.alert else ""
    if channel.kind == Channel.Kind.EMAIL:
        _email(stored["address"], title, f"{event.message}\n\n{url}")
    elif channel.kind == Channel.Kind.SLACK:
        _post(stored["address"], _slack_body(title, event.message, url), {})
    else:
        body = _webhook_body(event, url)
        _post(stored["address"], body, _signature(stored["signing_secret"], str(delivery.message_id), body))


def _webhook_body(event: Event, url: str) -> str:
    alert = {"id": str(event.alert_id), "name": event.alert.name, "url": url} if event.alert else None
    data = {
        "project": event.project.slug,
        "alert": alert,
        "message": event.message,
        "value": event.value,
        "count": event.count,
    }
    return dump_json({"type": f"alert.{event.kind}", "timestamp": event.created_at.isoformat(), "data": data})


def _signature(secret: str, message_id: str, body: str) -> dict[str, str]:
    """The headers that the Standard Webhooks specification asks for."""
    now = str(int(time.time()))
    key = base64.b64decode(secret.removeprefix("whsec_"))
    signature = base64.b64encode(hmac.digest(key, f"{message_id}.{now}.{body}".encode(), "sha256")).decode()
    return {"webhook-id": message_id, "webhook-timestamp": now, "webhook-signature": f"v1,{signature}"}


def _slack_body(title: str, message: str, url: str) -> str:
    """Slack reads &, < and > as markup even in plain text, and <!channel> would call everyone."""
    text = html.escape(f"{title}\n{message}", quote=False)[:2900]
    blocks = [{"type": "section", "text": {"type": "plain_text", "text": text, "emoji": False}}]
    if url:
        link = f"<{html.escape(url, quote=False)}|Open the alert>"
        blocks.append({"type": "section", "text": {"type": "mrkdwn", "text": link}})
    return dump_json({"text": text, "mrkdwn": False, "blocks": blocks})


def _post(address: str, body: str, headers: dict[str, str]) -> None:
    try:
        response = outbound.post_json(address, body.encode(), headers, TIMEOUT_SECONDS)
    except outbound.RefusedError as error:
        raise CallError(str(error)) from None
    except outbound.NoAnswerError as error:
        raise ReceiverError(f"The receiver did not answer: {error}") from None
    if not response.is_success:
        said = clean(redact(response.text, [urlsplit(address).path]))[:200]
        message = f"The receiver answered {response.status_code}: {said}"
        if response.status_code == 410:
            raise GoneError(message)
        raise ReceiverError(
            message, retry_after=retry_after(response.headers.get("Retry-After", ""), _LONGEST_ASKED_WAIT)
        )


def _email(address: str, subject: str, text: str) -> None:
    try:
        EmailMessage(subject[:200], text, to=[address]).send()
    except (SMTPException, OSError) as error:
        raise ReceiverError(f"The mail server did not take it: {error}") from None
