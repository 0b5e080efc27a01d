import email
import email.policy

from aiosmtpd.controller import Controller
from aiosmtpd.handlers import Sink
from pytest_django.asserts import assertContains

from evalhub.lib.secrets import unseal
from evalhub.projects.models import Role
from tests.support.alerts import ALERTS, FORM, NO_DATA, kinds
from tests.support.needs import free_port
from tests.support.tabs import open_tab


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
        make_alert(name="<!channel> *now*\nBcc: x@example.com", **NO_DATA, kind=kind, address=address)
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
    make_alert(**NO_DATA)
    page = f"/project/shop/alerts/channel/{project.channels.get().pk}/test/"

    settings.ALLOWED_PRIVATE_HOSTS = []
    assertContains(editor.post(page, follow=True), "EVALHUB_ALLOWED_PRIVATE_HOSTS")
    settings.ALLOWED_PRIVATE_HOSTS = ["127.0.0.1"]
    assertContains(editor.post(page, follow=True), "The test was delivered")
    assert kinds(listener) == ["test"]


def test_saving_an_address_that_is_refused_warns(editor, listener, settings):
    hook = {"kind": "webhook", "address": listener.url}
    connection = {"provider": "Local", "adapter": "openai", "base_url": listener.url, "key": "k", "model_names": "m"}
    for number, allowed in enumerate([[], ["127.0.0.1"]]):
        settings.ALLOWED_PRIVATE_HOSTS = allowed
        for page, fields in [
            ("/project/shop/alerts/channel", hook),
            (ALERTS, FORM | NO_DATA | hook),
            ("/project/shop/llm/connection", connection | {"provider": f"Local {number}", "concurrency": 1}),
        ]:
            answer = editor.post(f"{page}/add/", fields, follow=True)
            assertContains(answer, "added successfully")
            assert ("add 127.0.0.1 to the server" in answer.text) == (not allowed), page
    assert listener.requests == []


def test_two_tabs_on_a_channel_keep_each_others_fields_and_the_signing_secret(editor, project, listener, make_alert):
    make_alert(**NO_DATA)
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
    make_alert(**NO_DATA)
    page = f"/project/shop/alerts/channel/{project.channels.get().pk}/change/"

    assert ["whsec_" in client.get(page).text for client in (editor, member(Role.VIEWER))] == [True, False]


def test_an_action_tests_the_ticked_channels(editor, project, listener, make_alert):
    make_alert(**NO_DATA)

    editor.post(
        "/project/shop/alerts/channel/", {"action": "send_tests", "_selected_action": project.channels.get().pk}
    )

    assert kinds(listener) == ["test"]
