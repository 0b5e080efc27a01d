import json
import logging

import httpx
import pytest
import yaml
from django.contrib.auth.models import User
from prometheus_client.parser import text_string_to_metric_families
from pytest_django.asserts import assertContains

from evalhub.lib.logs import Formatter
from evalhub.projects.models import Role
from evalhub.site.cli import main
from tests.support.api import RULES, TRACES, eventually
from tests.support.needs import ROOT
from tests.support.pages import signed_in
from tests.support.server import USER
from tests.support.spans import export, span


def test_changes_are_in_the_audit_log_with_who_made_them(api, member, project):
    owner = member(Role.OWNER)
    rule = api.rule(evaluator := api.evaluator())
    api.call("DELETE", f"{RULES}/{rule}")
    owner.post(f"/project/shop/evaluators/evaluator/{evaluator}/state/")
    owner.post("/project/shop/projects/membership/add/", {"username": "new", "role": 1, "password": "a long password"})
    owner.post(
        "/project/shop/projects/apikey/",
        {"action": "revoke", "_selected_action": project.keys.get().pk, "confirmed": ""},
    )

    entries = owner.get("/project/shop/projects/auditentry/").context["cl"].result_list
    assert [(entry.actor, " ".join(entry.change.split()[:3])) for entry in entries][::-1] == [
        ("the system", "Created the key"),
        *(("the key “tests”", change) for change in ("Created the evaluator", "Created the rule", "Deleted the rule")),
        *(("owner-0", change) for change in ("Deactivated the evaluator", "Made new viewer", "Revoked the key")),
    ]


def test_wrong_passwords_lock_out_that_user_at_that_address(client, project):
    User.objects.create_user("someone", password="the right one")

    def sign_in(password, address):
        return client.post("/login/", {"username": "someone", "password": password}, REMOTE_ADDR=address)

    assert [sign_in("wrong", "127.0.0.2").status_code for _ in range(10)] == [200] * 9 + [429]
    assertContains(sign_in("the right one", "127.0.0.2"), "Too many wrong passwords", status_code=429)
    assert sign_in("the right one", "127.0.0.3").status_code == 302


@pytest.mark.without_database
def test_a_password_is_reset_by_a_command_and_changed_in_the_browser(server):
    server.start("--no-worker")
    password = server.run("reset-password", USER)[1].split()[-1]

    signed_in(server, password=password).submit(
        "password_change/", old_password=password, new_password1="my own choice", new_password2="my own choice"
    )
    assert signed_in(server, password="my own choice").get("").status_code == 200
    assert server.run("reset-password", "nobody") == (
        1,
        "Error: There is no user “nobody”. The administrators are: admin.\n",
    )


@pytest.mark.without_database
def test_behind_tls_the_deployment_check_is_clean_and_the_proxy_is_believed(server):
    server.environment["EVALHUB_URL"] = "https://evalhub.example.com"
    server.start("--no-worker")
    proxied = {"Host": "evalhub.example.com", "X-Forwarded-Proto": "https"}

    assert server.run("manage", "check", "--deploy", "--fail-level", "WARNING") == (
        0,
        "System check identified no issues (0 silenced).\n",
    )
    page = httpx.get(f"{server.url}/login/", headers=proxied, trust_env=False)
    assert (
        page.status_code,
        "Secure" in page.headers["Set-Cookie"],
        "max-age" in page.headers["Strict-Transport-Security"],
    ) == (200, True, True)
    assert "default-src 'self'" in page.headers["Content-Security-Policy"]
    assert [server.api.get(path).status_code for path in ("/login/", "/api/public/ready")] == [301, 200]


def test_the_doctor_really_tries_each_part(server):
    server.start("--no-worker")
    server.add_worker("--only", "live")
    eventually(lambda: server.api.call("GET", "/api/public/health")["workers"])
    server.environment["EVALHUB_PYTHON_SANDBOX"] = "none"
    code, report = server.run("doctor")
    assert (code, [line[:4] for line in report.splitlines()]) == (
        1,
        ["ok  ", "ok  ", "FAIL", "FAIL", "ok  ", "ok  "],
    ), report
    assert "No worker does batch or network work" in report

    del server.environment["EVALHUB_PYTHON_SANDBOX"]
    server.add_worker()
    eventually(lambda: server.api.call("GET", "/api/public/health")["workers"] == 2)
    assert server.run("doctor")[0] == 0


def test_the_metrics_count_spans_executions_queues_and_cost(api, provider, work, later):
    provider.connect(api)
    api.rule(api.judge(), api.evaluator("def evaluate(ctx):\n    1 / 0"))
    api.ingest(span(output="ok"), span(output="ok"))
    work()
    api.ingest(span())
    later(90)

    text = api.get("/api/v1/metrics", headers={"Accept": "application/openmetrics-text"}).text
    found = {
        (one.name[8:], *list(one.labels.values())[1:]): one.value
        for family in text_string_to_metric_families(text)
        for one in family.samples
    }
    assert [
        found["spans",],
        found["executions", "completed"],
        found["executions", "error"],
        found["queue_depth", "routing"],
    ] == [3, 2, 2, 1]
    assert (found["judge_cost_dollars",], found["queue_age_seconds", "routing"] >= 90) == (pytest.approx(0.00042), True)


def test_what_is_past_a_limit_is_refused_with_the_limit(api):
    crowded = span(attributes=dict.fromkeys(map(str, range(10_001)), "x"))

    assert (
        "more than 10,000 attributes"
        in api.call("POST", TRACES, export(crowded, span()))["partialSuccess"]["errorMessage"]
    )
    assert "200 levels" in api.refusal("POST", RULES, json.loads("[" * 300 + "]" * 300))
    assert len(api.observations()) == 1


def test_a_nul_in_an_address_or_a_form_is_no_server_error(api, editor):
    form = {"data": "dashboard=a%00&name=b%00", "content_type": "application/x-www-form-urlencoded"}

    assert api.get("/api/public/v2/datasets/a%00").status_code == 404
    assert editor.get("/project/shop/scoring/score/?q=%00&source__exact=%00").status_code == 200
    assert editor.post("/project/shop/analytics/dashboard/pin/", **form, follow=True).status_code == 200


def test_a_logged_exception_shows_where_it_was_and_not_what_it_quoted():
    prompt = "the customer's words"
    with pytest.raises(ValueError, match="customer") as caught:
        int(prompt)

    logged = Formatter().format(
        logging.makeLogRecord({"msg": "Failed", "exc_info": (caught.type, caught.value, caught.tb)})
    )
    assert ("int(prompt)" in logged, "ValueError" in logged, "customer" in logged) == (True, True, False)


@pytest.mark.without_database
def test_the_container_files_use_commands_and_settings_that_exist():
    services = yaml.safe_load((ROOT / "compose.yaml").read_text())["services"]
    default = json.loads((ROOT / "Dockerfile").read_text().rpartition("CMD ")[2])

    for _, name, *options in (default, services["web"]["command"], services["worker"]["command"]):
        main.commands[name].make_context(name, options)
    for variable in services["web"]["environment"]:
        assert f'"{variable}"' in (ROOT / "evalhub/settings.py").read_text()
