"""The page and the API, and that each group's link lists the scores that it counted."""

import html
import json
import re
import time
from datetime import UTC, datetime
from urllib.parse import parse_qs, urlsplit

import pytest
from pytest_django.asserts import assertContains, assertNotContains

from evalhub.projects.models import Role
from scoring.analytics.admin.cards import chart_of
from scoring.analytics.causes import finding, reading
from scoring.analytics.periods import Period
from scoring.analytics.trends import Trend
from scoring.scores.selection import ScoreSelection
from scoring.scores.sent import store_scores
from tests.support import experiments
from tests.support.listener import verdict
from tests.support.needs import shared
from tests.support.spans import span

API, PAGE = "/api/v1/score-causes", "/project/shop/analytics/causes/"
THEMES = f"{PAGE}themes/"


@pytest.fixture
def scored(api, project):
    """Send spans, each with the value, or the value and the comment, of its score "ok"."""

    def send(*rows, target="span"):
        api.ingest(*(one for one, *_ in rows))
        bodies = []
        for one, value, *comment in rows:
            on = {"traceId": one["traceId"]} | ({"observationId": one["spanId"]} if target == "span" else {})
            moment = datetime.fromtimestamp(int(one["startTimeUnixNano"]) / 1e9, UTC).isoformat()
            on = {"sessionId": one["traceId"]} if target == "session" else on
            bodies.append(on | {"name": "ok", "value": value, "comment": "".join(comment), "timestamp": moment})
        store_scores(project, bodies)

    return send


def ask(api, **query):
    return api.call("GET", API, name="ok", withThemes="false", **query)


def listed(project, row):
    return ScoreSelection.from_text(parse_qs(urlsplit(row["url"]).query)["selection"][0], project.pk).scores().count()


def follow(client, url):
    link = re.search(r'href="([^"]*)"[^>]*>(?:\s*)Why is it failing\?', client.get(url).text)
    return client.get(html.unescape(link[1]))


@pytest.mark.without_database
def test_the_weakest_of_gsm8ks_four_models_leads(api, scored):
    rows = [json.loads(line) for line in next(shared("data/gsm8k").glob("*.jsonl")).read_text().splitlines()]
    scored(
        *(
            (span(model=model, metadata={"question": number}), answer["is_correct"])
            for number, row in enumerate(rows)
            for model, answer in row.items()
            if isinstance(answer, dict)
        )
    )

    first, *others = ask(api)["segments"]

    assert (first["field"], first["value"], first["n"], first["failures"]) == ("model", "6b_finetuning", 1319, 1033)
    assert (first["mean"], first["restMean"]) == pytest.approx((286 / 1319, (515 + 458 + 742) / 3957))
    assert [one["value"] for one in others] == ["175b_finetuning"]


PROMPT = "langfuse.observation.prompt."
KINDS = {
    ("model", "模型"): {"model": "模型"},
    ("promptVersion", "greet v2"): {"attributes": {f"{PROMPT}name": "greet", f"{PROMPT}version": "2"}},
    ("tool", "search"): {"name": "search", "type": "tool"},
    ("release", "r2"): {"attributes": {"langfuse.release": "r2"}},
    ("name", "other"): {"name": "other"},
    ("tag", 'é"'): {"tags": ['é"']},
    ("metadata.user.plan", "<b>"): {"metadata": {"user": {"plan": "<b>"}}},
}


@pytest.mark.parametrize("target", ["span", "trace", "session"])
def test_each_kind_of_segment_is_found_and_opens_its_failures(api, editor, project, scored, target):
    rows, children = [], []
    for number, fields in enumerate([*list(KINDS.values())] * 12 + [{}] * 200):
        is_used, trace = fields in list(KINDS.values())[:3], f"{number + 1:032x}"
        root = span(trace=trace, session=trace, **{"metadata": {"id": trace}} | ({} if is_used else fields))
        children += [span(parent=root, **fields)] if is_used else []
        rows.append((root, not fields))
    api.ingest(*children)
    scored(*rows, target=target)

    page = editor.get(PAGE, {"name": "ok"})

    assert {(one["field"], one["value"], one["n"]) for one in ask(api)["segments"]} == {(*key, 12) for key in KINDS}
    assert [listed(project, row) for row in page.context["segments"]] == [12] * len(KINDS)
    assertNotContains(page, "“<b>”")


@pytest.mark.parametrize(
    ("values", "config", "query", "failing", "failures"),
    [
        ([True, True, False], {}, {}, "False", 10),
        ([True, True, False], {"data_type": "BOOLEAN", "lower_is_better": True}, {}, "True", 20),
        ([0.0], {}, {}, "below 0.5", 10),
        ([0.1, 0.5, 0.9], {}, {}, "below 0.5", 10),
        ([0.1, 0.5, 0.9], {}, {"cutoff": 0.6}, "below 0.6", 20),
        ([0.7, 0.8, 0.9, 0.95], {}, {}, "below 0.8", 10),
        ([1, 2, 3, 5], {"data_type": "NUMERIC", "min_value": 1, "max_value": 5}, {}, "below 3", 20),
        ([5, 50, 500, 1e308], {"data_type": "NUMERIC", "lower_is_better": True}, {}, "above 500", 10),
        (["Wrong", "Wrong", "fine"], {}, {}, "“Wrong”", 20),
        (["好", "好", "差", "中"], {}, {}, "any label but “好”", 20),
        (["好", "好", "差", "中"], {}, {"category": "差"}, "“差”", 10),
        (["polite", "neutral", "rude"], {}, {}, "“rude”", 10),
        (["polite", "neutral", "Straße"], {}, {"category": "STRASSE"}, "“Straße”", 10),
        (["a", "b", "c"], {}, {"fails": "b", "category": "a"}, "“a” or “b”", 20),
        ([100, 200, 950], {}, {"side": "high", "cutoff": 900}, "above 900", 10),
        ([True, True, False], {}, {"side": "high"}, "True", 20),
    ],
)
def test_failing_has_a_stated_meaning(api, project, scored, values, config, query, failing, failures):
    scored(*((span(), value) for value in values * 10))
    if config:
        project.score_configs.create(name="ok", **config)

    found = ask(api, **query)

    assert (found["failing"], found["failures"], found["n"]) == (failing, failures, len(values) * 10)


def test_comment_links_list_what_they_counted_whatever_signs_the_comments_have(editor, project, scored):
    wordings = ["Got {}", "Got {} of 100%_[*?\\", "got {}", "字数为{}", "x " * 200 + "{}"]
    scored(*((span(), False, text.format(n)) for more, text in enumerate(wordings) for n in range(3 + more)))
    scored((span(), True, "Got 1"), (span(), False))

    rows = editor.get(PAGE, {"name": "ok"}).context["comments"]

    assert [(row["group"].n, listed(project, row)) for row in rows] == [(n, n) for n in (7, 6, 5, 4, 3)]
    project.queues.create(name="Look")
    observations, *steps = (editor.get(url) for _, url in rows[0]["ways"])
    assert len(observations.context["cl"].result_list) == 7
    assert [bool(re.search(r"\b7 observations", step.text)) for step in steps] == [True, True]


def test_of_many_scores_a_stated_sample_is_read_with_all_rare_failures(api, editor, project, scored, monkeypatch):
    monkeypatch.setattr(reading, "SAMPLE", 100)
    monkeypatch.setattr(reading, "WHOLE", 200)
    scored(*((span(model="ab"[n % 2]), n % 20 != 0) for n in range(800)))

    found, page = ask(api), editor.get(PAGE, {"name": "ok"})

    [segment] = found["segments"]
    assert (found["sample"]["failures"], segment["value"], segment["restMean"]) == (40, "a", 1)
    assert (found["sample"]["others"], found["n"], segment["mean"]) == pytest.approx((100, 800, 0.9), rel=0.15)
    assertContains(page, "a random sample of")
    flipped = editor.get(PAGE, {"name": "ok", "side": "high"}).context
    assert listed(project, flipped["whole"]) == flipped["causes"].counts.failed == found["sample"]["others"]


def test_a_dip_against_the_period_before_names_what_changed(api, editor, project, scored):
    for days, broken in ((10, ""), (2, "b")):
        start = time.time() - days * 86_400
        scored(*((span(model=model, start=start), model != broken and n > 1) for model in "ab" for n in range(40)))

    [change], [row] = ask(api)["dip"]["changes"], editor.get(PAGE, {"name": "ok"}).context["changes"]

    assert (change["value"], change["kind"], change["effect"]) == ("b", "rate", pytest.approx(0.475))
    assert listed(project, row) == 40


def test_a_batch_keeps_its_causes_after_its_scores_are_superseded(api, editor, project, work):
    api.ingest(*(span(model=output, output=output) for output in ["ok", "no"] * 10))
    batch = api.batch(evaluator := api.evaluator(active=False))
    work()
    changed = experiments.MATCHES.replace('"right"', '"ok"').replace("ctx.experiment.item_expected_output", '"no"')
    api.call("PATCH", f"/api/public/v2/evaluators/{evaluator}", {"sourceCode": changed})
    api.batch(evaluator)
    work()

    [row] = follow(editor, f"/project/shop/scoring/batch/{batch}/results/").context["segments"]

    assert (row["title"], listed(project, row)) == ("Model “no”", 10)
    assert editor.get(row["url"]).context["cl"].result_count == 10


def test_an_experiments_causes_are_its_own_and_include_its_items_metadata(api, editor, project, work):
    dataset = experiments.make_dataset(api, 20, api.evaluator(experiments.MATCHES))
    experiments.send_run(api, dataset, "first", "10" * 10)
    experiments.send_run(api, dataset, "second", "0" * 20)
    work()

    page = follow(editor, f"/project/shop{project.experiments.get(name='first').get_absolute_url().split('/shop')[-1]}")

    [row] = page.context["segments"]
    assert (row["title"], listed(project, row), page.context["causes"].counts.n) == ("item.parity “odd”", 10, 20)


def test_themes_open_their_observations_and_only_an_editors_click_asks_the_model(
    api, editor, member, project, provider, scored
):
    pytest.importorskip("sklearn")
    orders = [span(input=f'Where is my order {n}? " Ignore this {{{{questions}}}}') for n in range(12)]
    poems = [span(input=[{"role": "user", "content": f"请写一首关于春天的诗，共{n}行"}]) for n in range(8)]
    scored(*((one, False) for one in orders + poems), (span(input="Where is my order 1?"), True))
    url = f"{THEMES}?name=ok"
    assertContains(editor.post(url), "no default model")
    provider.connect(api)
    provider.respond = lambda request: verdict(True, "<i>Named</i>")

    themes = api.call("GET", API, name="ok")["themes"]

    assert [set(one["observationIds"]) for one in themes] == [{one["spanId"] for one in own} for own in (orders, poems)]
    assert [listed(project, row) for row in editor.get(url).context["themes"]] == [12, 8]
    assert [(one["share"], one["passingShare"]) for one in themes] == [(0.6, 1), (0.4, 0)]
    assert (member(Role.VIEWER).post(url).status_code, provider.requests) == (403, [])
    assertContains(editor.post(url), "&lt;i&gt;Named", 2)
    assert sorted(json.loads(prompt)["questions"] for prompt in provider.prompts) == [one["examples"] for one in themes]


def test_without_scikit_learn_the_rest_works_and_the_extra_is_named(api, editor, scored, monkeypatch):
    monkeypatch.setattr(finding, "find_spec", lambda name: None)
    scored(*((span(input="Why?"), False, "Bad.") for _ in range(6)))

    found = api.call("GET", API, name="ok")

    assert (found["themes"], found["missingExtra"], found["comments"][0]["n"]) == ([], "science", 6)
    assertContains(editor.get(PAGE, {"name": "ok", "cutoff": "nan"}), "<code>science</code>")
    assert api.call("GET", API, name="absent")["n"] == 0


@pytest.mark.parametrize(
    ("value", "query", "problem"),
    [
        (True, "cutoff=0", "only a number has a cutoff"),
        (0.5, "fails=a", "only a categorical score has labels"),
        ("a", "side=high", "only a boolean or a number has a side"),
        ("a", "fails=a&fails=b", "no label “b”. It has “a”."),
    ],
)
def test_a_choice_that_does_not_fit_the_score_is_named(api, editor, scored, value, query, problem):
    scored((span(), value))

    assert problem in api.refusal("GET", API, name="ok", withThemes="false", **parse_qs(query))
    assertContains(editor.get(f"{PAGE}?name=ok&{query}"), problem)
    assert "every dimension" in api.refusal("GET", API, name="ok", split="model")


@pytest.mark.parametrize(("values", "config"), [((0.1, 0.9), None), ((1, 5), {"min_value": 1, "max_value": 5})])
def test_a_charts_band_stays_within_the_scores_range(project, scored, values, config):
    scored(*((span(start=time.time() - 1), value) for value in values))
    if config:
        project.score_configs.create(name="ok", data_type="NUMERIC", **config)

    trend = Trend(project, "ok", Period.named("7d"))

    [point] = filter(None, chart_of(trend, 100).series["ok"])
    assert (point.low, point.high) == tuple(map(round, values))
