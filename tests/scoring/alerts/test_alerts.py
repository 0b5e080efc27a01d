from importlib import import_module
from types import SimpleNamespace

from django.apps import apps
from django.db import connection
from standardwebhooks import Webhook

from evalhub.lib.secrets import unseal
from tests.support.alerts import ALERTS, FORM, kinds
from tests.support.api import eventually
from tests.support.listener import Answer
from tests.support.pages import signed_in
from tests.support.spans import span


def test_it_fires_once_with_enough_data_and_recovers_once_signed_and_in_order(
    api, project, editor, listener, tick, scored, make_alert
):
    page = make_alert()
    listener.script = [Answer("Busy at /hook/secret-path", 503, {"Retry-After": "100"})]
    for outputs, expected in [
        (["no"], []),
        (["no"], ["firing"]),
        (["no"], ["firing"]),
        (["ok"] * 9, ["firing"]),
        ([], ["firing", "firing", "recovered"]),
    ]:
        api.ingest(*(span(output=output) for output in outputs))
        tick(31 if outputs else 60)
        assert kinds(listener) == expected
    tick()

    channel = project.channels.get()
    bodies = [
        Webhook(unseal(channel.secrets)["signing_secret"]).verify(one.raw, dict(one.headers))
        for one in listener.requests
    ]
    assert (bodies[1]["data"]["value"], bodies[1]["data"]["count"], bodies[1]["data"]["alert"]["url"]) == (
        0,
        2,
        f"http://testserver{page}",
    )
    assert len({request.headers["webhook-id"] for request in listener.requests}) == 2
    log = editor.get(f"/project/shop/alerts/channel/{channel.pk}/change/").text
    assert ("Attempt 1: The receiver answered 503" in log, "Attempt 2: Delivered" in log, "secret-path" in log) == (
        True,
        True,
        False,
    )


def test_with_two_workers_and_a_restart_it_fires_once_and_recovers_once(server, listener):
    server.environment["EVALHUB_ALERT_SECONDS"] = "0.2"
    api = server.start().api
    server.add_worker()
    api.rule(api.evaluator())
    api.ingest(span(output="ok"))
    eventually(api.scores)
    pages = signed_in(server)
    page = server.url + pages.submit("alerts/alert/add/", **FORM, address=listener.url).headers["Location"]
    eventually(lambda: api.call("GET", "/api/public/health")["workers"] == 2)

    def settles_on(words, deliveries):
        eventually(
            lambda: (
                words in pages.get("alerts/alert/").text
                and pages.get(page).text.count("delivered</span>") == deliveries
            )
        )

    api.ingest(span(), span())
    settles_on("n = 3", 1)
    server.kill()
    api = server.start().api
    server.add_worker()
    api.ingest(span())
    settles_on("n = 4", 1)
    api.ingest(*(span(output="ok") for _ in range(20)))
    settles_on("n = 24", 2)
    api.ingest(span(output="ok"))
    settles_on("n = 25", 2)

    assert kinds(listener) == ["firing", "recovered"]


def test_switching_a_firing_alert_off_and_on_leaves_one_firing_and_one_recovery(
    api, editor, project, listener, tick, scored, make_alert
):
    make_alert(measure="no_data")
    tick()
    states = []
    for action in ("disable", "enable"):
        editor.post(f"{ALERTS}/", {"action": action, "_selected_action": project.alerts.get().pk})
        tick()
        states.append(project.alerts.get().state)

    assert (states, kinds(listener)) == (["disabled", "firing"], ["firing"])
    for action in ("disable", "enable"):
        editor.post(f"{ALERTS}/", {"action": action, "_selected_action": project.alerts.get().pk})
        api.ingest(span(output="ok"))
        tick()
    assert kinds(listener) == ["firing", "recovered"]


def test_an_alert_that_was_disabled_while_firing_before_the_upgrade_still_owes_its_recovery(project):
    for name, history in (("Open", ["recovered", "firing"]), ("Closed", ["firing", "recovered"]), ("New", [])):
        alert = project.alerts.create(name=name, measure="no_data", enabled=False)
        for kind in history:
            alert.events.create(project=project, kind=kind)

    import_module("scoring.alerts.migrations.0004_one_origin").remember_firings(
        apps, SimpleNamespace(connection=connection)
    )

    assert [alert.name for alert in project.alerts.exclude(firing_since=None)] == ["Open"]
