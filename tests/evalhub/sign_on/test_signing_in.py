import re
import time
from operator import attrgetter
from urllib.parse import parse_qs, urlsplit

import click
import httpx
import oidc_provider_mock
import pytest
from authlib.integrations.flask_oauth2.requests import FlaskOAuth2Request
from django.contrib.auth import get_user
from django.contrib.auth.models import User
from django.test import Client
from joserfc import jwt
from joserfc.jwk import ECKey
from playwright.sync_api import expect, sync_playwright
from pytest_django.asserts import assertContains, assertNotContains

from evalhub.projects.models import Membership, Role
from evalhub.projects.services import create_project, set_role
from evalhub.sign_on.config import read_sign_on
from evalhub.site.cli import first_start
from tests.browser.conftest import FLAGS
from tests.support.company import company_network
from tests.support.listener import Answer
from tests.support.needs import program

ACCESS = "group:ml=shop:editor; group:leads=shop:owner; domain:Example.com=*:viewer; group:ops=administrator"
MEMBERS = "/project/shop/projects/membership/"
USERS = "/project/shop/auth/user/"
PASSWORD = "a long enough password"


@pytest.fixture
def configure(settings):
    def set_to(issuer, passwords="on", **more):
        given = {"ISSUER": issuer, "CLIENT_ID": "evalhub", "CLIENT_SECRET": "hunter2", "ACCESS": ACCESS} | more
        environment = {f"EVALHUB_OIDC_{name}": value for name, value in given.items()}
        settings.SIGN_ON = read_sign_on(environment | {"EVALHUB_PASSWORDS": passwords})
        settings.AUTHENTICATION_BACKENDS = settings.SIGN_ON.backends

    return set_to


class Issuer:
    """A provider that signs whatever claims a test gives it."""

    def __init__(self, listener, url):
        self.listener, self.url, self.key = listener, url, ECKey.generate_key(auto_kid=True)
        endpoints = {"authorization_endpoint": "authorize", "token_endpoint": "token", "jwks_uri": "keys"}
        document = {name: f"{url}/{path}" for name, path in (endpoints | {"userinfo_endpoint": "me"}).items()}
        document |= {"issuer": url, "id_token_signing_alg_values_supported": ["ES256"], "scopes_supported": ["groups"]}
        self.answers = {
            "/.well-known/openid-configuration": Answer(document),
            "/keys": Answer({"keys": [self.key.as_dict()]}),
        }
        listener.respond = lambda request: self.answers[request.path]

    def sign_in(self, sub="ann", *, page="", key=None, info=None, token=None, **claims):
        self.client = Client()
        self.asked = parse_qs(urlsplit(self.client.get("/login/sso/", {"next": page}).url).query)
        usual = {"iss": self.url, "sub": sub, "aud": "evalhub", "iat": int(time.time()), "exp": int(time.time()) + 60}
        claims = usual | {"nonce": self.asked["nonce"][0], "preferred_username": sub} | claims
        signed = jwt.encode({"alg": "ES256", "kid": self.key.kid}, claims, key or self.key)
        self.answers["/token"] = token or Answer({"access_token": "a", "token_type": "Bearer", "id_token": signed})
        self.answers["/me"] = Answer({"sub": sub} | (info or {}))
        return self.client.get("/login/sso/callback/", {"code": "c", "state": self.asked["state"][0]})

    def user(self, *arguments, **claims):
        """Who is signed in afterwards, or None."""
        self.sign_in(*arguments, **claims)
        user = get_user(self.client)
        return user if user.is_authenticated else None


@pytest.fixture
def issuer(listener, configure, project):
    configure(listener.url)
    return Issuer(listener, listener.url)


def verified(email):
    return {"email": email, "email_verified": True}


def test_nothing_shows_until_it_is_configured(client, db):
    assertNotContains(client.get("/login/"), "/login/sso/")
    assert [client.get(path).status_code for path in ("/login/sso/", "/login/sso/callback/")] == [404, 404]


def test_roles_follow_the_groups_at_each_sign_in_and_what_an_owner_gave_stays(issuer, project):
    def role(*groups):
        return project.role_of(issuer.user(groups=groups))

    assert [role("ml"), role("ml", "leads"), role(), role("ml")] == [Role.EDITOR, Role.OWNER, None, Role.EDITOR]
    set_role(project, User.objects.get(), Role.EDITOR)
    assert [role("leads"), role(), role("ml"), role()] == [Role.OWNER, Role.EDITOR, Role.EDITOR, Role.EDITOR]
    changes = project.audit_entries.filter(actor="single sign-on").order_by("pk").values_list("change", flat=True)
    of_roles = changes.exclude(change__startswith="Linked")
    assert list(of_roles)[:3] == ["Made ann editor", "Made ann owner", "Removed the member ann"]


def test_an_owner_cannot_lower_a_provided_role_nor_make_it_last_by_saving_it(issuer, project, member):
    owner, ann = member(Role.OWNER), issuer.user(groups=["ml"])
    page = f"{MEMBERS}{ann.memberships.get().pk}/change/"

    assertContains(owner.get(MEMBERS), "single sign-on (editor)")
    assertContains(owner.post(page, {"role": Role.VIEWER.value}), "Single sign-on makes ann editor")
    assert owner.post(page, {"role": Role.EDITOR.value}).status_code == 302
    assert project.role_of(issuer.user()) is None


def test_only_an_administrator_whom_a_rule_made_is_unmade(issuer):
    User.objects.create_superuser("root", "root@other.example")

    assert [issuer.user(groups=groups).is_superuser for groups in (["ops"], ["ops"], [])] == [True, True, False]
    for groups in (["ops"], []):
        assert issuer.user("r", groups=groups, **verified("root@other.example")).is_superuser


def test_a_stranger_gets_no_account(issuer):
    for claims in (
        {"groups": ["ML", "ml-2", {"ml": 1}]},
        {"email": "eve@example.com"},
        {"email": "eve@example.com", "email_verified": "false"},
        {"email": "eve@example.com", "info": verified("eve@other.example")},
        *map(verified, ["eve@notexample.com", "eve@a.example.com", "eve@example.com@other.example"]),
    ):
        assertContains(issuer.sign_in("eve", **claims), "you have no access", status_code=403)
    assert not User.objects.exists()


def test_a_verified_domain_earns_its_role_in_every_project_also_by_the_user_info(issuer):
    create_project("Lab", None)

    ann = issuer.user(info={"email": "Ann@EXAMPLE.com", "email_verified": "true", "groups": "ml"})

    assert (ann.username, ann.has_usable_password()) == ("ann@example.com", False)
    assert dict(ann.memberships.values_list("project__slug", "role")) == {"shop": Role.EDITOR, "lab": Role.VIEWER}


def test_the_groups_may_be_in_another_claim(issuer, configure):
    for claim, claims in [("a.roles", {"a": {"roles": ["ml"]}}), ("https://a.b/c", {"https://a.b/c": ["ml"]})]:
        configure(issuer.url, GROUPS_CLAIM=claim)
        assert issuer.user(claim, **claims)


def test_only_a_verified_address_leads_to_an_existing_account_and_only_once(issuer):
    kim = User.objects.create_superuser("kim", "Kim@other.example")

    others = [
        issuer.user("a", groups=["ml"], email="kim@other.example", preferred_username="kim@other.example"),
        issuer.user("b", groups=["ml"], **verified("\u212aim@other.example"), preferred_username="KIM"),
    ]
    assert [(one.username, one.is_superuser) for one in others] == [("kim-2", False), ("KIM-3", False)]
    assert issuer.user("k", **verified("kim@other.example")) == kim
    assert issuer.user("successor", **verified("kim@other.example")) is None
    assert issuer.user("k", **verified("married@other.example")) == kim


def test_the_same_subject_at_another_issuer_is_another_person(issuer):
    issuer.user(groups=["ops"]).identities.update(issuer="https://former.example")

    assert issuer.user() is None


def test_a_deactivated_user_is_signed_out_and_stays_out(issuer):
    issuer.sign_in(**verified("ann@example.com"))
    User.objects.update(is_active=False)

    assert issuer.client.get("/project/shop/").url.startswith("/login/")
    for sub in ("ann", "ann-again"):
        assertContains(issuer.sign_in(sub, **verified("ann@example.com")), "deactivated", status_code=403)
    assert User.objects.count() == 1


def test_an_ended_session_does_not_come_back(
    issuer, admin_client, configure, monkeypatch, django_capture_on_commit_callbacks
):
    ann, by_password = issuer.user(groups=["ml"]), Client()
    by_password.force_login(ann)
    for flags in ({}, {"is_active": "on"}):
        with django_capture_on_commit_callbacks(execute=True):
            admin_client.post(f"{USERS}{ann.pk}/change/", {"username": "ann"} | flags)
    assert [get_user(one).is_authenticated for one in (issuer.client, by_password, admin_client)] == [
        False,
        False,
        True,
    ]

    assert issuer.user(groups=["ml"]) == ann
    monkeypatch.setattr(first_start, "migrate", lambda: None)
    for passwords in ("off", "on"):
        configure(issuer.url, passwords)
        first_start.prepare("", with_demo=False)
    assert [get_user(one).is_authenticated for one in (issuer.client, admin_client)] == [True, False]


def test_changes_to_an_account_are_in_the_audit_log_of_the_projects_that_they_concern(issuer, project, admin_client):
    lab, kim = create_project("Lab", None), User.objects.create_user("kim", "kim@other.example")
    for groups in (["ops"], ["ops"], []):
        issuer.sign_in("k", groups=groups, **verified("kim@other.example"))
    admin_client.post(f"{USERS}{kim.pk}/change/", {"username": "kit"})
    admin_client.post(f"{USERS}{kim.pk}/password/", {"password1": PASSWORD, "password2": PASSWORD})
    admin_client.post(USERS, {"action": "delete_selected", "_selected_action": kim.pk, "post": "yes"})

    everywhere = [
        "single sign-on: Made kim administrator",
        f"single sign-on: Linked the user kim to the subject k at {issuer.url}, verified as kim@other.example, "
        "unverified as k",
        "single sign-on: Removed kim as administrator",
    ]
    assert list(map(str, lab.audit_entries.order_by("pk"))) == everywhere
    assert list(map(str, project.audit_entries.order_by("pk"))) == [
        *everywhere,
        "admin: Renamed the user kim to kit",
        "admin: Changed the address of kit from kim@other.example to none",
        "admin: Deactivated the user kit",
        "admin: Set the password of kit",
        "admin: Deleted the user kit",
    ]


def test_people_without_a_verified_address_can_be_told_apart(issuer, admin_client):
    issuer.sign_in("c", groups=["ml"], preferred_username="Carol@partner.example", name="<b>Кэрол\n李")
    assert issuer.user("00u1", groups=["ml"], preferred_username=None).username == "user-00u1"
    for page in (MEMBERS, USERS):
        found = admin_client.get(page, {"q": "partner.example"})
        assertContains(found, "Unverified: Carol@partner.example, &lt;b&gt;Кэрол 李")
        assertNotContains(found, "never signed in")

    def invite(address, **more):
        return admin_client.post(f"{MEMBERS}add/", {"username": address, "role": 1} | more, follow=True)

    assertContains(invite("carol@partner.example"), "“Carol” signed in with this address")
    assertContains(invite("rol@partner.example"), "never signed in", count=1)
    assertContains(invite("carol@partner.example", confirmed="yes"), "never signed in", count=2)


def test_a_refusal_without_a_state_is_shown_only_in_a_browser_that_asked_and_nothing_else_goes_without(issuer, client):
    callback, refusal = "/login/sso/callback/", {"error": "access_denied", "error_description": "Declined"}
    assertNotContains(client.get(callback, refusal), "Declined", status_code=400)
    client.get("/login/sso/")

    assertContains(client.get(callback, {"code": "c", "error": ""}), "another browser", status_code=400)
    assertContains(client.get(callback, refusal), "refused the sign-in (access_denied). Declined", status_code=403)


def test_an_owner_invites_by_address(issuer, project, member):
    member(Role.OWNER).post(f"{MEMBERS}add/", {"username": "Bo@other.example", "role": Role.EDITOR.value})

    assert issuer.user("eve", email="bo@other.example") is None
    assert project.role_of(issuer.user("bo", **verified("bo@other.example"))) == Role.EDITOR


def test_a_token_that_is_not_for_this_sign_in_is_refused(issuer, caplog):
    for fault, words in [
        ({"aud": "another"}, "aud"),
        ({"iss": "https://other.example"}, "iss"),
        ({"nonce": "another"}, "nonce"),
        ({"exp": 1000}, "expired"),
        ({"key": ECKey.generate_key()}, "signature"),
        ({"info": {"sub": "another"}}, "does not match"),
        ({"token": Answer({"access_token": "a", "token_type": "Bearer"})}, "no ID token"),
        ({"token": Answer({"error": "invalid_client"}, 401)}, "invalid_client"),
        ({"token": Answer("<html>", 503)}, "answered 503"),
        ({"token": Answer("<html>")}, "not one of OpenID Connect"),
    ]:
        assertContains(issuer.sign_in(groups=["ml"], **fault), words, status_code=502)
    assert not User.objects.exists()
    assert "hunter2" not in caplog.text


def test_an_answer_counts_once_and_only_in_the_browser_that_asked(issuer, client):
    issuer.sign_in("eve")
    answer = {"code": "c", "state": issuer.asked["state"][0]}

    for browser in (client, issuer.client):
        assertContains(browser.get("/login/sso/callback/", answer), "another browser", status_code=400)


def test_a_provider_that_refuses_or_is_down_gives_a_page_that_says_so(issuer, client):
    state = parse_qs(urlsplit(client.get("/login/sso/").url).query)["state"][0]
    refusal = {"state": state, "error": "access_denied", "error_description": "<b>Not assigned"}
    assertContains(client.get("/login/sso/callback/", refusal), "(access_denied). &lt;b&gt;Not", status_code=403)
    discovery = "/.well-known/openid-configuration"
    document = issuer.answers[discovery]
    for answer, words in [
        (document.having(issuer="https://other.example"), "does not match"),
        (document.having(authorization_endpoint="javascript:1"), "no https address"),
        (Answer("", 404), "answered 404"),
        (Answer([]), "not one of OpenID Connect"),
        (None, "does not answer"),
    ]:
        issuer.answers[discovery] = answer
        assertContains(client.get("/login/sso/"), words, status_code=502)


def test_the_wanted_page_opens_if_it_is_ours_and_the_public_address_is_used(issuer, settings):
    settings.PUBLIC_URL = urlsplit("https://evalhub.example/")
    pages = ["/project/shop/?a=1&b=2", "//other.example", "https://other.example/", "/\\other.example"]

    assert [issuer.sign_in(page=page, groups=["ml"]).url for page in pages] == [pages[0], "/", "/", "/"]
    assert issuer.asked["redirect_uri"] == ["https://evalhub.example/login/sso/callback/"]
    assert (issuer.asked["scope"], issuer.asked["code_challenge_method"]) == (["openid email profile groups"], ["S256"])
    assert issuer.client.session.get_expiry_age() == pytest.approx(12 * 3600, abs=60)


def test_wrong_passwords_do_not_lock_the_provider_out(issuer, client):
    issuer.sign_in(groups=["ml"])
    answers = [client.post("/login/", {"username": "ann", "password": "wrong"}).status_code for _ in range(10)]

    assert (answers[-1], issuer.user(groups=["ml"]).username) == (429, "ann")


def test_with_passwords_off_none_can_be_used_or_set(issuer, configure, client):
    root = User.objects.create_superuser("root", "root@other.example", PASSWORD)
    client.post("/login/", {"username": "root", "password": PASSWORD})
    assert get_user(client) == root
    configure(issuer.url, "off")

    assert client.get("/project/shop/").url.startswith("/login/")
    assertNotContains(client.post("/login/", {"username": "root", "password": PASSWORD}), 'type="password"')
    assert not get_user(client).is_authenticated
    assert issuer.user(**verified("root@other.example")) == root
    new = dict.fromkeys(["password", "password1", "password2", "new_password1", "new_password2"], f"another {PASSWORD}")
    new |= {"old_password": PASSWORD, "usable_password": "true", "username": "bo", "role": 1}
    for path, words, status in [
        ("password_change/", "Passwords are switched off", 200),
        (f"auth/user/{root.pk}/password/", "Passwords are switched off", 403),
        ("projects/membership/add/", "Give their e-mail address", 200),
        (f"auth/user/{root.pk}/change/", "Enter a valid email", 200),
    ]:
        page = issuer.client.post(f"/project/shop/{path}", new | {"email": "none"})
        assertContains(page, words, status_code=status)
        assert not re.search(r'password(_change)?/"|(name|type)="\w*password', page.text), path
    assert issuer.client.post("/project/shop/auth/user/add/", new).status_code == 403
    with pytest.raises(click.ClickException, match="EVALHUB_PASSWORDS=on"):
        first_start.reset_password("root")
    assert User.objects.get().check_password(PASSWORD)


def test_a_first_start_without_passwords_needs_an_administrator_and_sets_none(db, configure, monkeypatch, capsys):
    monkeypatch.setattr(first_start, "migrate", lambda: None)
    configure("https://login.example", "off", ACCESS="group:ml=default:editor")
    with pytest.raises(click.ClickException, match="no administrator"):
        first_start.prepare("", with_demo=False)
    configure("https://login.example", "off")
    first_start.prepare("", with_demo=False)

    assert not User.objects.get().has_usable_password()
    assert "there is no /project/shop/ yet" in capsys.readouterr().err


def test_the_provider_is_reached_through_the_proxy_with_a_private_authority(project, configure, tmp_path, monkeypatch):
    with company_network(tmp_path, monkeypatch) as network:
        configure("https://intranet.example")
        assert Issuer(network.target, "https://intranet.example").user(groups=["ml"])
    assert {request.path for request in network.proxy.requests} == {"intranet.example:443"}


@pytest.fixture
def mock(monkeypatch):
    """The mock's last release for Python 3.11 relies on parts of Authlib's server that are gone, so it gets them back."""
    monkeypatch.setenv("AUTHLIB_INSECURE_TRANSPORT", "1")
    if hasattr(grant := oidc_provider_mock._app.OpenIDCode, "get_jwt_config"):
        for name in ("data", "redirect_uri"):
            monkeypatch.setattr(FlaskOAuth2Request, name, property(attrgetter(f"payload.{name}")), raising=False)
        monkeypatch.setattr(grant, "get_client_claims", lambda self, _: {"iss": self.get_jwt_config(None)["iss"]})
        monkeypatch.setattr(grant, "resolve_client_private_key", lambda self, _: self.get_jwt_config(None)["key"])
    with oidc_provider_mock.run_server_in_thread(require_nonce=True) as server:
        yield server


@pytest.mark.without_database
def test_in_a_browser_with_a_real_provider(live_server, project, configure, mock):
    chromium, problems = program("chromium-headless-shell", "chromium-headless-shell"), []
    wanted = f"{live_server.url}{MEMBERS}?q=ann&o=1"
    with sync_playwright() as playwright:
        configure(address := f"http://localhost:{mock.server_port}", "off", NAME="Acme ID")
        httpx.put(f"{address}/users/ann", json={"groups": ["ml"], **verified("ann@example.com")}, trust_env=False)
        page = playwright.chromium.launch(executable_path=chromium, args=FLAGS).new_page()
        # The provider's own page would load a style sheet from the internet.
        page.route(lambda url: urlsplit(url).hostname != "localhost", lambda route: route.abort())
        page.on("console", lambda message: "Content Security Policy" in message.text and problems.append(message.text))
        page.goto(wanted)
        expect(page.get_by_label("Password")).to_have_count(0)
        for link, sub in (("Sign in with Acme ID", "eve@example.com"), ("Try again", "ann")):
            page.get_by_role("link", name=link).click()
            page.get_by_placeholder("sub").fill(sub)
            page.get_by_role("button", name="Authorize").click()
        page.wait_for_url(wanted)
        expect(page.get_by_text("single sign-on (editor)")).to_be_visible()

    assert problems == []
    assert list(Membership.objects.values_list("user__username", "role")) == [("ann@example.com", Role.EDITOR)]
