import pytest
from django.core.exceptions import ImproperlyConfigured
from hypothesis import given
from hypothesis import strategies as st

from evalhub.sign_on.config import read_sign_on

pytestmark = pytest.mark.without_database

BASE = {"ISSUER": "https://login.example/realms/a", "CLIENT_ID": "evalhub", "CLIENT_SECRET": "hunter2"}


def read(**given):
    return read_sign_on({f"EVALHUB_OIDC_{name}": value for name, value in (BASE | given).items()})


def test_without_settings_there_are_only_passwords():
    assert read_sign_on({"EVALHUB_OIDC_ISSUER": " "}).backends[1:] == ["django.contrib.auth.backends.ModelBackend"]


def test_rules_are_read_and_the_secret_is_not_shown():
    config = read(
        ACCESS="group:CN=ML team,DC=corp = shop:editor;\n domain:example.com=*:viewer\nemail:a@b.c=administrator;"
    )

    assert config.rules == (
        ("group", "CN=ML team,DC=corp", "shop", "editor"),
        ("domain", "example.com", "*", "viewer"),
        ("email", "a@b.c", "", "administrator"),
    )
    assert "hunter2" not in repr(config)


@given(
    st.from_regex(r"[\w/=,.-]([\w/=,. -]{0,20}\w)?", fullmatch=True).filter(lambda name: "administrator" not in name)
)
def test_a_groups_name_is_taken_as_written(name):
    assert read(ACCESS=f"group:{name}=shop:owner").rules == (("group", name, "shop", "owner"),)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"CLIENT_SECRET": ""}, "needs EVALHUB_OIDC_CLIENT_SECRET"),
        ({"ACESS": "x"}, "no setting EVALHUB_OIDC_ACESS"),
        ({"SCOPES": "openid,email"}, "include openid"),
        *(
            ({"ISSUER": issuer}, "https address")
            for issuer in (
                "login.example",
                "http://login.example",
                "https://a/.well-known/x",
                "https://a:b",
                "https://[",
            )
        ),
        *(
            ({"ACCESS": rule}, "cannot be read")
            for rule in (
                *("group:a=shop", "group:a=shop:boss", "team:a=shop:owner", "group:=shop:owner", "email:a=*:owner"),
                *("domain:@example.com=*:viewer", "group:a=shop:viewer, group:b=administrator"),
            )
        ),
    ],
)
def test_a_wrong_setting_is_refused_with_its_cause(given, cause):
    with pytest.raises(ImproperlyConfigured, match=cause):
        read(**given)


@pytest.mark.parametrize(("value", "cause"), [("off", "nobody could sign in"), ("never", "on or off")])
def test_passwords_stay_on_unless_there_is_another_way_in(value, cause):
    with pytest.raises(ImproperlyConfigured, match=cause):
        read_sign_on({"EVALHUB_PASSWORDS": value})
