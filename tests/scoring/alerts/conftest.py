import pytest

from tests.support.alerts import ALERTS, FORM
from tests.support.spans import span


@pytest.fixture
def tick(work, later):
    def go_on(seconds=31):
        work()
        later(seconds)
        work()

    return go_on


@pytest.fixture
def scored(api, work):
    """A rule gives each span the score “ok”. It starts a sandbox, so tests that need no scores go without."""
    api.rule(api.evaluator())
    api.ingest(span(output="ok", start=1e9))
    work()


@pytest.fixture
def make_alert(api, editor, listener):
    """Without `scored`, only a measure that names no score is valid."""

    def make(**fields):
        answer = editor.post(f"{ALERTS}/add/", FORM | {"address": f"{listener.url}/hook/secret-path"} | fields)
        assert answer.status_code == 302, answer.context["form"].errors
        return answer.url

    return make
