import time

import pytest
from pytest_django.asserts import assertContains

from evalhub.projects.models import Role
from tests.support.alerts import ALERTS, FORM
from tests.support.spans import span
from tests.support.tabs import open_tab


def test_the_form_comes_prefilled_and_shows_when_it_would_have_fired(api, editor, project, work, scored, make_alert):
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


def test_two_tabs_on_an_alert_keep_each_others_fields(editor, project, scored, make_alert):
    page = make_alert()
    one, other = open_tab(editor, page), open_tab(editor, page)

    one(threshold=0.3, channels=[])
    other(name="Renamed")

    assert project.alerts.values_list("name", "threshold", "channels").get() == ("Renamed", 0.3, None)


def test_a_viewer_sees_the_stored_alerts_past_week(project, member, scored, make_alert):
    make_alert()

    shown = member(Role.VIEWER).post(f"{ALERTS}/preview/", {"stored": project.alerts.get().pk})

    assertContains(shown, "It would have fired at no time")


@pytest.mark.parametrize(("value", "words"), [(True, "is True or False"), (0.9, "has no labels")])
def test_a_label_that_the_score_cannot_have_is_refused_and_a_stored_one_never_fires(
    api, editor, project, tick, value, words
):
    api.call("POST", "/api/public/scores", {"name": "ok", "value": value, "traceId": "a" * 32})
    project.alerts.create(name="Old", measure="score", score="ok", label="good", threshold=0.5, min_count=1)
    tick()

    assert (project.alerts.get().state, words in project.alerts.get().reading) == ("quiet", True)
    assertContains(editor.post(f"{ALERTS}/add/", FORM | {"label": "good"}), words)
