from datetime import timedelta

import pytest
from django.contrib.auth.models import User
from django.test import Client
from django.utils import timezone
from hypothesis import HealthCheck, settings

from evalhub.projects.models import Role
from evalhub.projects.services import create_project, issue_key
from evalhub.site.schedulers import SCHEDULERS
from rules.checks import running as running_checks
from scoring.executions import code_worker
from scoring.executions import judge_worker as judging
from scoring.experiments import running
from tests.support import needs, postgres
from tests.support.api import in_process
from tests.support.everything import fill
from tests.support.listener import Listener, Provider
from tests.support.migrated import Migrated, fingerprint
from tests.support.server import Server

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """The longest tests go first, so that no core is idle while they end."""
    items.sort(key=lambda item: item.path.name not in ("test_installing.py", "test_scaled_out.py"))


@pytest.fixture(autouse=True, scope="session")
def _database_server():
    if postgres.WANTED and not postgres.BIN:
        needs.missing("PostgreSQL is not installed. On Debian: apt-get install postgresql")


@pytest.fixture(autouse=True)
def _no_warm_checks():
    """Otherwise a thread would go on starting one test's evaluators during the later ones."""
    yield
    with (warmer := running_checks._warmer)._lock:
        warmer._used.clear()


@pytest.fixture
def project(db):
    return create_project("Shop", None)


@pytest.fixture
def api_of():
    def make(project, scope="full"):
        issued = issue_key(project, "tests", scope)
        return in_process(Client(), (issued.key.public_key, issued.secret))

    return make


@pytest.fixture
def api(project, api_of):
    return api_of(project)


@pytest.fixture
def member(project):
    """A signed-in browser, without JavaScript, of a new member."""

    def make(role, of=project):
        user = User.objects.create_user(f"{role.label.lower()}-{User.objects.count()}")
        of.memberships.create(user=user, role=role)
        client = Client()
        client.force_login(user)
        return client

    return make


@pytest.fixture
def editor(member):
    return member(Role.EDITOR)


@pytest.fixture
def work(db):
    """Do what a worker would, here, until nothing is due."""

    code_worker._last_steps.clear()
    judging._resting.clear()
    running._resting.clear()

    def drain(*schedulers):
        while steps := [(scheduler, key) for scheduler in schedulers or SCHEDULERS for key in scheduler.due()]:
            for scheduler, key in steps:
                scheduler.step(key)

    return drain


@pytest.fixture
def later(monkeypatch):
    """Move Django's clock on."""

    def move(seconds):
        before = timezone.now
        monkeypatch.setattr(timezone, "now", lambda: before() + timedelta(seconds=seconds))

    return move


@pytest.fixture
def listener():
    with Listener() as listener:
        yield listener


@pytest.fixture
def provider():
    with Provider() as provider:
        yield provider


@pytest.fixture
def everything(api, editor, work, provider):
    """The ids of one of each thing in the project."""
    return fill(api, lambda path, **fields: editor.post(f"/project/shop/{path}", fields).url, work, provider)


@pytest.fixture(scope="session")
def migrated(request, tmp_path_factory, worker_id):
    """SQLite's is kept for later runs. PostgreSQL's server ends with this one."""
    if hasattr(request.config, "cache") and not postgres.WANTED:
        return Migrated.at(request.config.cache.mkdir(f"migrated-{fingerprint()}"))
    own = tmp_path_factory.getbasetemp()
    return Migrated.at((own if worker_id == "master" else own.parent) / "migrated")


@pytest.fixture(scope="session")
def django_db_setup(django_test_environment, django_db_blocker, migrated):
    with django_db_blocker.unblock():
        migrated.connect()


@pytest.fixture
def server(tmp_path, migrated):
    """Not started yet."""
    with migrated.server(tmp_path) as server:
        yield server


@pytest.fixture
def new_server(tmp_path):
    """One without a data folder or tables."""
    with Server(tmp_path) as server:
        yield server
