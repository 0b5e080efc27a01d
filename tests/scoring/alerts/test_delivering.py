import pytest
from django.utils import timezone
from pytest_django.asserts import assertContains, assertNotContains

from scoring.alerts.models import Delivery
from scoring.tasks import alerts, notifications
from tests.support.alerts import ALERTS, NO_DATA, kinds
from tests.support.listener import Answer
from tests.support.spans import span

HOUR = 3600


@pytest.fixture
def page(project, make_alert, work):
    """The page of a channel that has a firing to deliver."""
    make_alert(**NO_DATA)
    work(alerts)
    return f"/project/shop/alerts/channel/{project.channels.get().pk}"


@pytest.fixture
def attempt(work, later):
    """Go to the first delivery's next attempt, and return the seconds until the one after it."""

    def wait():
        due_at = Delivery.objects.earliest("pk").due_at
        return due_at and (due_at - timezone.now()).total_seconds()

    def go_on():
        later(max(wait(), 0))
        work(notifications)
        return wait()

    return go_on


@pytest.mark.parametrize("status", [503, 404])
def test_a_receiver_that_fails_for_a_day_is_disabled_until_someone_enables_it(
    api, editor, listener, page, attempt, work, later, status
):
    listener.respond = lambda request: Answer("Down", status)
    waits = [attempt() for _ in range(7)]
    api.ingest(span(start=timezone.now().timestamp()))
    work(alerts)

    assert waits == pytest.approx([5, 300, HOUR / 2, 2 * HOUR, 5 * HOUR, 10 * HOUR, 14 * HOUR], rel=0.1, abs=2)
    assert (sum(waits) > 24 * HOUR, attempt(), kinds(listener)) == (True, None, ["firing"] * 8)
    assertContains(editor.get(f"{page}/change/"), f"It took no message for a day. The receiver answered {status}")
    assertContains(editor.get(f"{ALERTS}/"), "is disabled, so it hears of no alert")

    listener.respond = lambda request: Answer({})
    assertNotContains(editor.post(f"{page}/enable/", follow=True), "This channel was disabled")
    work(notifications)
    assert kinds(listener)[8:] == ["recovered"]


def test_a_channel_that_takes_other_messages_stays_enabled(editor, project, listener, page, attempt):
    editor.post(f"{page}/test/")
    listener.respond = lambda request: Answer("Not this one", 400)

    while attempt():
        pass

    assert not project.channels.disabled()


def test_retry_after_is_honoured_up_to_a_day(listener, page, attempt):
    listener.script = [Answer("", 429, {"Retry-After": str(seconds)}) for seconds in (3 * HOUR, 10**9)]

    assert [attempt(), attempt(), attempt()] == [pytest.approx(3 * HOUR, abs=5), pytest.approx(24 * HOUR, abs=5), None]
    assert Delivery.objects.get().status == "delivered"


def test_410_disables_at_once_and_another_address_enables(api, editor, project, listener, page, attempt, work, later):
    listener.script = [Answer("<b>Gone</b>", 410)]
    assert attempt() is None
    api.ingest(span())
    later(31)
    work(alerts, notifications)

    shown = editor.get(f"{page}/change/")
    assertContains(shown, "The receiver answered 410: &lt;b&gt;Gone")
    assertContains(shown, "Not sent, since the channel is disabled.")
    editor.post(f"{page}/change/", {"name": "Renamed"})
    assert (kinds(listener), project.channels.disabled().count()) == (["firing"], 1)

    editor.post(f"{page}/change/", {"name": "Moved", "address": f"{listener.url}/new"})
    work(notifications)
    assert (kinds(listener), listener.requests[-1].path) == (["firing", "recovered"], "/new")
