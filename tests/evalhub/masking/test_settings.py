import pytest
from pytest_django.asserts import assertContains, assertNotContains

from evalhub.masking.models import Masking
from evalhub.projects.models import Role
from evalhub.projects.services import create_project
from evaluators.gallery import templates
from tests.support.masking import EVERY_KIND, SETTINGS
from tests.support.spans import span

PAGE = f"/project/shop/{SETTINGS}"


@pytest.fixture
def owner(member):
    return member(Role.OWNER)


def stored_output(api):
    api.ingest(sent := span(output="bob@example.com has CUST-123456"))
    return api.observations(traceId=sent["traceId"])[0]["output"]


def test_a_change_holds_for_the_next_request_of_its_project_alone_and_is_audited(api, api_of, owner, project):
    whole = stored_output(api)
    assert whole == "bob@example.com has CUST-123456"

    assert owner.post(PAGE, EVERY_KIND | {"kinds": ["email"], "patterns": "CUST-123456"}).status_code == 302
    masked = stored_output(api)
    assert masked.count("[masked-") == 2
    assert stored_output(api_of(create_project("Other", None))) == whole

    owner.post(PAGE, {})
    assert stored_output(api) == whole
    owner.post(PAGE, {"kinds": ["email"], "patterns": r"CUST-\d+"})
    assert stored_output(api) == masked
    assert [entry.change for entry in project.audit_entries.filter(change__contains="masking").order_by("pk")] == [
        "Set masking to: email, own patterns (1); dataset items too",
        "Switched masking off",
        "Set masking to: email, own patterns (1); not in dataset items",
    ]


def test_the_preview_shows_the_effect_on_recent_traffic_and_changes_nothing(api, owner):
    api.ingest(span(output="<b>Call 415-555-2671"), span(user="bob@example.com"), span(output="Nothing."))

    preview = owner.post(f"{PAGE}preview/", EVERY_KIND)

    assertContains(preview, "<strong>2</strong> of the newest 3 observations")
    assertContains(preview, "&lt;b&gt;Call [masked-phone-")
    assertContains(preview, "<dt>E-mail addresses</dt><dd>1</dd>")
    assert not Masking.objects.exists()


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"patterns": "(?<=a)b"}, "no look-around"),
        ({"patterns": r"\d*"}, "where there is no text"),
        ({"patterns": "\n".join(map(str, range(21)))}, "There may be 20 patterns"),
        ({"patterns": "[ab]*a[ab]{200}c"}, "too slow"),
        ({"patterns": r"\pL{500}"}, "too large"),
        ({"phone_regions": "UK"}, "UK is none"),
    ],
)
def test_a_bad_setting_is_refused_with_its_cause(owner, fields, cause):
    assertContains(owner.post(PAGE, fields), cause)
    assertContains(owner.post(f"{PAGE}preview/", fields), cause)
    assert not Masking.objects.exists()


def test_the_page_names_the_evaluators_that_would_miss_a_masked_leak(api, owner, project):
    api.evaluator(templates()["secrets"].about.program.source, name="Present one")
    api.evaluator('def evaluate(ctx):\n    return Score(name="no_secrets", value=True)', name="Earlier one")

    assertContains(page := owner.get(PAGE), "Earlier one")
    assertContains(page, '<input type="checkbox" required>')
    assertNotContains(page, "Present one")

    earlier = project.evaluators.get(name="Earlier one").get_absolute_url()
    assertNotContains(owner.get(earlier, follow=True), "earlier gallery")
    owner.post(PAGE, EVERY_KIND)
    assertContains(owner.get(earlier, follow=True), "earlier gallery")


def test_usual_patterns_are_fast_enough_and_the_preview_tells_what_was_masked(api, owner):
    patterns = [r"CUST-\d{6}", r"(?i)name: .*", r"\pL+ \d{6}", r"\p{Han}{2,4}様", r"[A-Za-z0-9]{40}", r"\d", r"(?s)<a>.*?</a>"]  # fmt: skip
    fields = {"patterns": "\n".join(patterns)}
    assert owner.post(PAGE, fields).status_code == 302
    api.ingest(span(output="CUST-123456"))

    assertContains(owner.post(f"{PAGE}preview/", fields), "In 1 of the 1, something was already masked")
