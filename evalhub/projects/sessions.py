"""Ends sessions for good. Django only ignores one whose user is inactive, or whose way of signing in is off."""

from collections.abc import Callable, Mapping

from django.conf import settings
from django.contrib.auth import BACKEND_SESSION_KEY, SESSION_KEY
from django.contrib.auth.models import User
from django.contrib.sessions.models import Session
from django.utils import timezone


def end_sessions_of(user: User) -> None:
    _end(lambda data: data.get(SESSION_KEY) == str(user.pk))


def end_sessions_of_closed_ways() -> None:
    """End those that began with a password or with single sign-on, if that is now switched off."""
    _end(lambda data: data.get(BACKEND_SESSION_KEY) not in (None, *settings.AUTHENTICATION_BACKENDS))


def _end(is_over: Callable[[Mapping[str, object]], bool]) -> None:
    """A session's data is encoded, so the database cannot select by it."""
    current = Session.objects.filter(expire_date__gt=timezone.now())
    for key in [session.pk for session in current.iterator() if is_over(session.get_decoded())]:
        Session.objects.filter(pk=key).delete()
