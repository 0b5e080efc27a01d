import email
import email.policy
import re
import time
from importlib import import_module
from types import SimpleNamespace

import pytest
from aiosmtpd.controller import Controller
from aiosmtpd.handlers import Sink
from django.apps import apps
from django.db import connection
from pytest_django.asserts import assertContains
from standardwebhooks import Webhook

from evalhub.lib.secrets import unseal
from evalhub.projects.models import Role
from tests.support.api import eventually
from tests.support.listener import Answer, failure
from tests.support.needs import free_port
from tests.support.pages import signed_in
from tests.support.spans import span
from tests.support.tabs import open_tab

ALERTS = "/project/shop/alerts/alert"
FORM = {
    "name": "Drops",
    "enabled": "on",
    "measure": "score",
    "score": "ok",
    "is_above": "False",
    "threshold": 0.6,
    "window_seconds": 3600,
    "min_count": 2,
    "kind": "webhook",
}


def kinds(listener):
    return [request.body["type"].removeprefix("alert.") for request in listener.requests]


@pytest.fixture
def tick(work, later):
    def go_on(seconds=31):
        work()
        later(seconds)
        work()

    return go_on


@pytest.fixture
def make_alert(api, editor, listener, work):
    api.rule(api.evaluator())
    api.ingest(span(output="ok", start=1e9))
    work()

    def make(**fields):
        answer = editor.post(f"{ALERTS}/add/", FORM | {"address": f"{listener.url}/hook/secret-path"} | fields)
        assert answer.status_code == 302, answer.context["form"].errors
        return answer.url

    return make


def test_it_fires_once_with_enough_data_and_recovers_once_signed_and_in_order(
    api, project, editor, listener, tick, make_alert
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


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"measure": "error_rate", "threshold": 0.1}, "error rate of all evaluators was 20 %"),
        ({"measure": "cost", "threshold": 0.0001}, "cost of all judges was $0.00021"),
        ({"measure": "blocked"}, "judge is blocked: The provider refused the key"),
    ],
)
def test_each_measure_fires_on_its_own_cause(api, provider, listener, tick, make_alert, fields, words):
    provider.connect(api)
    make_alert(**fields | {"min_count": 4})
    tick()
    assert kinds(listener) == []
    api.rule(api.judge())
    for answer in (None, failure(401)):
        provider.script = [answer] if answer else []
        api.ingest(span(output="ok"))
        tick()

    assert kinds(listener) == ["firing"]
    assert words in listener.requests[0].body["data"]["message"]


def test_no_data_fires_and_an_inactive_evaluators_score_does_not_count_as_data(api, listener, tick, make_alert):
    api.ingest(span(output="ok"))
    tick()
    make_alert(measure="no_data", window_seconds=300)
    tick()
    assert kinds(listener) == []
    tick(400)
    api.call(
        "PATCH",
        f"/api/public/v2/evaluators/{(trial := api.rows('/api/public/v2/evaluators')[0]['id'])}",
        {"active": False},
    )
    api.ingest(span(output="ok", start=time.time() + 400))
    api.batch(trial)
    tick()
    assert kinds(listener) == ["firing"]
    api.call("PATCH", f"/api/public/v2/evaluators/{trial}", {"active": True})
    tick()
    assert kinds(listener) == ["firing", "recovered"]


def test_the_form_comes_prefilled_and_shows_when_it_would_have_fired(api, editor, project, work, make_alert):
    hours = {hour: "no" if hour in (100, 99, 30) else "ok" for hour in range(150, 0, -1)}
    api.ingest(
        *(span(output=output, start=time.time() - hour * 3600) for hour, output in hours.items() for _ in range(2))
    )
    work()

    initial = editor.get(f"{ALERTS}/add/", {"evaluator": project.evaluators.get().pk}).context["form"].initial
    assert (initial["score"], initial["threshold"], initial["name"]) == ("ok", 0.88, "ok drops")
    firings = editor.post(f"{ALERTS}/preview/", FORM).context["firings"]
    assert [
        [round((time.time() - moment.timestamp()) / 3600) for moment in vars(firing).values()] for firing in firings
    ] == [
        [100, 98],
        [30, 29],
    ]
    assertContains(editor.post(f"{ALERTS}/preview/", FORM | {"threshold": 90}), "enter 0.9")


def test_peoples_text_stays_text_in_slack_and_email(editor, project, listener, settings, tick, make_alert):
    inbox, handler = [], Sink()

    async def keep(server, session, envelope):
        inbox.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return "250 OK"

    handler.handle_DATA = keep
    mail = Controller(handler, hostname="127.0.0.1", port=free_port())
    mail.start()
    settings.EMAIL_BACKEND, settings.EMAIL_HOST, settings.EMAIL_PORT = (
        "django.core.mail.backends.smtp.EmailBackend",
        "127.0.0.1",
        mail.port,
    )
    for kind, address in (("slack", listener.url), ("email", "team@example.com")):
        make_alert(name="<!channel> *now*\nBcc: x@example.com", measure="no_data", kind=kind, address=address)
    tick()
    mail.stop()

    [slack], [message] = (request.body for request in listener.requests), inbox
    assert "&lt;!channel&gt;" in slack["text"]
    assert ("<!" in str(slack), slack["mrkdwn"], slack["blocks"][0]["text"]["type"]) == (False, False, "plain_text")
    assert (message["Subject"], message["Bcc"], message.get_content_type()) == (
        "[Shop] Firing: <!channel> *now* Bcc: x@example.com",
        None,
        "text/plain",
    )


def test_a_test_is_sent_through_the_guarded_client(editor, project, listener, settings, make_alert):
    make_alert()
    page = f"/project/shop/alerts/channel/{project.channels.get().pk}/test/"

    settings.ALLOWED_PRIVATE_HOSTS = []
    assertContains(editor.post(page, follow=True), "EVALHUB_ALLOWED_PRIVATE_HOSTS")
    settings.ALLOWED_PRIVATE_HOSTS = ["127.0.0.1"]
    assertContains(editor.post(page, follow=True), "The test was delivered")
    assert kinds(listener) == ["test"]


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


def test_two_tabs_on_an_alert_keep_each_others_fields(editor, project, make_alert):
    page = make_alert()
    one, other = open_tab(editor, page), open_tab(editor, page)

    one(threshold=0.3, channels=[])
    other(name="Renamed")

    assert project.alerts.values_list("name", "threshold", "channels").get() == ("Renamed", 0.3, None)


def test_two_tabs_on_a_channel_keep_each_others_fields_and_the_signing_secret(editor, project, listener, make_alert):
    make_alert()
    before = project.channels.get()
    one, other = (open_tab(editor, f"/project/shop/alerts/channel/{before.pk}/change/") for _ in range(2))

    one(name="On call")
    other(address=f"{listener.url}/new")

    channel = project.channels.get()
    assert (channel.name, unseal(channel.secrets)) == (
        "On call",
        unseal(before.secrets) | {"address": f"{listener.url}/new"},
    )


def test_a_viewer_does_not_see_a_channels_signing_secret(project, member, editor, make_alert):
    make_alert()
    page = f"/project/shop/alerts/channel/{project.channels.get().pk}/change/"

    assert ["whsec_" in client.get(page).text for client in (editor, member(Role.VIEWER))] == [True, False]


def test_a_viewer_sees_the_stored_alerts_past_week(project, member, make_alert):
    make_alert()

    shown = member(Role.VIEWER).post(f"{ALERTS}/preview/", {"stored": project.alerts.get().pk})

    assertContains(shown, "It would have fired at no time")


def test_switching_a_firing_alert_off_and_on_leaves_one_firing_and_one_recovery(
    api, editor, project, listener, tick, make_alert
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


def test_an_action_tests_the_ticked_channels(editor, project, listener, make_alert):
    make_alert()

    editor.post(
        "/project/shop/alerts/channel/", {"action": "send_tests", "_selected_action": project.channels.get().pk}
    )

    assert kinds(listener) == ["test"]


@pytest.mark.parametrize(
    ("label", "words"),
    [("True", "pass rate of ok was 85.71 %"), ("true", "pass rate"), ("FALSE", "“FALSE” in ok was 14.29 %")],
)
def test_a_label_on_a_boolean_score_is_that_values_share(api, editor, project, tick, make_alert, label, words):
    api.ingest(*(span(output=output) for output in ["ok"] * 6 + ["no"]))
    make_alert(label=label, threshold=0.1)
    tick()

    alert, preview = project.alerts.get(), editor.post(f"{ALERTS}/preview/", FORM | {"label": label, "threshold": 0.1})
    assert (alert.state, words in alert.reading, preview.context["firings"]) == ("quiet", True, [])


@pytest.mark.parametrize(("value", "words"), [(True, "is True or False"), (0.9, "has no labels")])
def test_a_label_that_the_score_cannot_have_is_refused_and_a_stored_one_never_fires(
    api, editor, project, tick, value, words
):
    api.call("POST", "/api/public/scores", {"name": "ok", "value": value, "traceId": "a" * 32})
    project.alerts.create(name="Old", measure="score", score="ok", label="good", threshold=0.5, min_count=1)
    tick()

    assert (project.alerts.get().state, words in project.alerts.get().reading) == ("quiet", True)
    assertContains(editor.post(f"{ALERTS}/add/", FORM | {"label": "good"}), words)


def test_the_last_7_days_are_the_overviews(api, editor, project, tick, make_alert):
    api.ingest(*(span(output="ok", start=time.time() - hours * 3600) for hours in (-5, 1, 150, 167.9, 168.1, 180)))
    make_alert(window_seconds=604_800)
    tick()

    assert [card.n for card in editor.get("/project/shop/").context["cards"]] == [3]
    assert "(n = 3)" in project.alerts.get().reading


def test_an_alert_keeps_to_one_source_and_variant_and_says_what_it_leaves_out(api, project, tick):
    def send(count, value, **stored):
        body = {"name": "ok", "value": value, "traceId": "a" * 32}
        ids = [api.call("POST", "/api/public/scores", body)["id"] for _ in range(count)]
        project.scores.filter(sent_id__in=ids).update(**stored)
        tick()
        return [(one.state, one.reading.partition("(")[2]) for one in project.alerts.order_by("pk")]

    stored = {"measure": "score", "score": "ok", "threshold": 0.5, "min_count": 1}
    project.alerts.create(name="From before sources", **stored)
    send(1, True, source="ANNOTATION")
    send(2, True, source="API")
    project.alerts.create(name="Strict", source="EVAL", variant="limit=5", **stored)
    send(3, False, source="EVAL", variant="limit=5")

    [(old, said), (strict, said_strictly)] = send(4, False, source="EVAL")

    assert (old, said) == (
        "quiet",
        "n = 2); it fires below 50 %. It counts the scores from the API, and not 8 more of that name.",
    )
    assert (strict, "limit=5) was 0 % in the last hour (n = 3)" in said_strictly) == ("firing", True)


def test_the_message_names_the_leading_segment_and_the_page_leads_to_it(api, editor, listener, tick, make_alert):
    api.ingest(*(span(output=output, model=f"says {output}") for output in ["ok", "no"] * 10))
    tick()
    page = make_alert()
    tick()

    message = listener.requests[0].body["data"]["message"]
    assert message.endswith("Model “says no” explains the most: 100 % of it fails, and 0 % of the rest.")
    why = editor.get(re.search(r'href="([^"]*causes[^"]*)"', editor.get(page).text)[1])
    assert [row["title"] for row in why.context["segments"]] == ["Model “says no”"]


def test_an_alert_that_was_disabled_while_firing_before_the_upgrade_still_owes_its_recovery(project):
    for name, history in (("Open", ["recovered", "firing"]), ("Closed", ["firing", "recovered"]), ("New", [])):
        alert = project.alerts.create(name=name, measure="no_data", enabled=False)
        for kind in history:
            alert.events.create(project=project, kind=kind)

    import_module("scoring.alerts.migrations.0004_one_origin").remember_firings(
        apps, SimpleNamespace(connection=connection)
    )

    assert [alert.name for alert in project.alerts.exclude(firing_since=None)] == ["Open"]


def test_the_message_says_when_its_scores_were_made_with_different_defaults(api, project, tick):
    api.rule(evaluator := api.evaluator(parameters={"most": 1}))
    project.alerts.create(name="Drops", measure="score", score="ok", threshold=0.5, min_count=1)
    for most in (1, 2):
        api.call("PATCH", f"/api/public/v2/evaluators/{evaluator}", {"parameters": {"most": most}})
        api.ingest(span(output="ok"))
        tick()

    assert project.alerts.get().reading.endswith("different defaults: most=1 (v1) and most=2 (v2).")
