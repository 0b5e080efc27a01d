"""Runs that evalhub makes itself."""

import pytest
from pytest_django.asserts import assertContains, assertNotContains

from tests.support.api import eventually
from tests.support.experiments import ITEMS, MATCHES, attach, make_dataset, run_named
from tests.support.listener import Answer, chat, failure
from tests.support.pages import signed_in

PAGES = "/project/shop/experiments/experiment"


def counts(api):
    return {name: count for name, count in run_named(api, "run")["items"].items() if count}


@pytest.fixture
def form(api, provider):
    provider.connect(api)
    provider.respond = lambda request: chat("a" + request.body["messages"][-1]["content"][-1])
    prompt = api.call(
        "POST", "/api/public/v2/prompts", {"name": "ask", "prompt": "Item {{n}}", "config": {"temperature": 0}}
    )
    evaluator = api.evaluator(MATCHES, active=False)
    return {
        "dataset": make_dataset(api, 3),
        "kind": "prompt",
        "prompt": prompt["id"],
        "evaluators": evaluator,
        "name": "run",
    }


def test_a_prompt_runs_on_the_items_as_they_were_at_the_start(api, editor, provider, work, form):
    editor.post(f"{PAGES}/add/", form)
    api.call("POST", ITEMS, {"datasetName": "quiz", "id": "quiz-0", "input": {"n": 9}})
    work()

    run = run_named(api, "run")
    assert sorted(provider.prompts) == ["Item 0", "Item 1", "Item 2"]
    assert provider.requests[0].body["temperature"] == 0
    assert (counts(api), run["scores"][0]["mean"], run["cost"]) == (
        {"total": 3, "scored": 3},
        1,
        pytest.approx(0.00063),
    )


def test_an_answer_that_broke_off_is_tried_again_and_a_stated_cost_wins(api, editor, provider, work, later, form):
    provider.script = [chat("a", finish="error")]
    provider.respond = lambda request: chat("a0").having(usage={"prompt_tokens": 9, "cost": 0.5})
    editor.post(f"{PAGES}/add/", form)
    work()
    later(2)
    work()

    assert (counts(api), run_named(api, "run")["cost"]) == ({"total": 3, "scored": 3}, 1.5)


def test_variables_are_checked_and_the_cost_estimated_before_the_start(api, editor, provider, form):
    api.call("POST", ITEMS, {"datasetName": "quiz", "input": {"other": 1}})

    answer = editor.post(f"{PAGES}/estimate/", form)
    assertContains(answer, "1 will fail. The item&#x27;s input has no value for {{n}}")
    assertContains(answer, "costs about <strong>$0.0005")
    unfit = api.call("POST", "/api/public/v2/prompts", {"name": "unfit", "prompt": "{{nope}}"})
    assertContains(editor.post(f"{PAGES}/add/", form | {"prompt": unfit["id"]}), "No item fits")
    assert provider.requests == []


def test_failures_are_counted_and_retried(api, editor, project, provider, work, later, form):
    provider.script = [failure(503), failure(400, "Bad request.")]
    editor.post(f"{PAGES}/add/", form)
    work()
    later(2)
    work()
    assert counts(api) == {"total": 3, "scored": 2, "failed": 1}

    editor.post(f"{PAGES}/{project.experiments.get().pk}/retry/")
    later(2)
    work()
    assert (counts(api), len(provider.requests), len(api.scores())) == ({"total": 3, "scored": 3}, 5, 3)


@pytest.mark.parametrize("cause", ["cancel", "key"])
def test_a_stopped_run_says_why_and_can_go_on(api, editor, project, provider, work, later, form, cause):
    provider.connect(api, requestsPerMinute=1)
    provider.script = [failure(401)] if cause == "key" else []
    editor.post(f"{PAGES}/add/", form)
    work()
    page = f"{PAGES}/{project.experiments.get().pk}"
    editor.post(f"{page}/cancel/")
    later(61)
    work()

    assert (counts(api)["missing"], cause in run_named(api, "run")["stopped"]) == (2, True)
    provider.connect(api, requestsPerMinute=None)
    editor.post(f"{page}/retry/")
    work()
    assert counts(api) == {"total": 3, "scored": 3}


def test_an_application_gets_each_item_without_its_expected_output(api, editor, listener, work, form):
    listener.respond = lambda request: Answer(f"a{n}") if (n := request.body["input"]["n"]) else Answer("Oops", 500)
    editor.post(f"{PAGES}/add/", form | {"kind": "endpoint", "url": listener.url, "headers": "X-Key: secret-value"})
    work()

    first = next(request for request in listener.requests if request.body["id"] == "quiz-1")
    assert first.body == {"id": "quiz-1", "input": {"n": 1}, "metadata": {"parity": "odd"}, "experiment": "run"}
    assert first.headers["X-Key"] == "secret-value"
    assert first.headers["traceparent"].split("-")[2] in {observation["id"] for observation in api.observations()}
    assert (counts(api), run_named(api, "run")["scores"][0]["mean"]) == ({"total": 3, "scored": 2, "failed": 1}, 1)


def test_the_same_form_sent_twice_starts_one_run(editor, project, form):
    sent = form | {"name": "", "csrfmiddlewaretoken": editor.get(f"{PAGES}/add/").context["csrf_token"]}

    first, second = (editor.post(f"{PAGES}/add/", sent) for _ in range(2))

    assert (second.url, project.experiments.count()) == (first.url, 1)


def test_a_refused_form_keeps_the_headers_the_address_and_the_name(editor, listener, form):
    sent = form | {"kind": "endpoint", "url": listener.url, "headers": "X-Key: typed"}
    editor.post(f"{PAGES}/add/", sent)

    refused = editor.post(f"{PAGES}/add/", sent)

    for text in ("has a run named “run” already", "X-Key: typed", f'value="{listener.url}"', 'value="run"'):
        assertContains(refused, text)


def test_a_new_form_shows_no_stored_header(editor, listener, form):
    editor.post(f"{PAGES}/add/", form | {"kind": "endpoint", "url": listener.url, "headers": "X-Key: stored"})

    assertNotContains(editor.get(f"{PAGES}/add/"), "X-Key")


def test_a_ticked_run_is_cancelled(api, editor, project, form):
    editor.post(f"{PAGES}/add/", form)

    editor.post(f"{PAGES}/", {"action": "cancel", "index": 0, "_selected_action": project.experiments.get().pk})

    assert run_named(api, "run")["stopped"] == "It was cancelled."


@pytest.mark.without_database
def test_a_run_survives_a_restart(server, listener):
    server.environment["EVALHUB_LEASE_SECONDS"] = "3"
    api = server.start().api
    dataset = make_dataset(api, 40, evaluator := api.evaluator(MATCHES))
    listener.respond = lambda request: listener.closing.wait(0.2) or Answer(f"a{request.body['input']['n']}")
    signed_in(server).submit(
        "experiments/experiment/add/",
        dataset=dataset,
        kind="endpoint",
        url=listener.url,
        evaluators=evaluator,
        name="run",
    )
    eventually(api.scores)
    server.kill()
    api = server.start().api

    eventually(lambda: not run_named(api, "run")["isRunning"])
    assert (counts(api), len(api.scores()), listener.most_busy) == ({"total": 40, "scored": 40}, 40, 4)


def test_an_earlier_version_is_run_with_repetitions(api, editor, provider, work, form):
    api.call("POST", ITEMS, {"datasetName": "quiz", "id": "quiz-0", "input": {"n": 9}})
    assert editor.get(f"{PAGES}/add/?dataset={form['dataset']}&version=2").context["form"].initial["version"] == "2"
    assertContains(editor.post(f"{PAGES}/add/", form | {"version": 9}), "has no version 9")

    editor.post(f"{PAGES}/add/", form | {"version": 2, "repetitions": 3})
    work()

    assert (sorted(provider.prompts), counts(api)) == (["Item 0"] * 3 + ["Item 1"] * 3, {"total": 6, "scored": 6})


def test_variables_with_hyphens_and_spaces_are_filled_or_refused_by_name(api, editor, provider, work, form):
    api.call("POST", ITEMS, {"datasetName": "quiz", "input": {"user-query": "Hi", "Customer question": "Why"}})
    prompt = api.call("POST", "/api/public/v2/prompts", {"name": "p", "prompt": "{{user-query}} {{Customer question}}"})
    form |= {"prompt": prompt["id"]}

    assertContains(editor.post(f"{PAGES}/estimate/", form), "has no value for {{user-query}}")
    editor.post(f"{PAGES}/add/", form)
    work()
    assert provider.prompts == ["Hi Why"]


def test_a_header_is_corrected_and_only_credentials_are_struck_only_from_errors(
    api, editor, project, listener, work, later, form
):
    said = "the production outage of secret-value"
    listener.respond = lambda request: Answer(said, 200 if request.headers["X-Team"] else 403)
    headers = "X-Environment: production\nX-Key: secret-value"
    editor.post(f"{PAGES}/add/", form | {"kind": "endpoint", "url": listener.url, "headers": headers})
    work()
    assertContains(
        editor.get(f"{PAGES}/{project.experiments.get().pk}/change/", follow=True),
        "403: the production outage of [secret]",
    )

    editor.post(f"{PAGES}/{project.experiments.get().pk}/headers/", {"headers": "X-Team: blue"})
    later(2)
    work()

    assert (counts(api), listener.requests[-1].headers["X-Key"]) == ({"total": 3, "scored": 3}, "secret-value")
    assert {one["output"] for one in api.observations()} == {said}


def test_a_run_from_the_browser_scores_with_the_parameters_of_its_form(api, editor, work, form):
    source = 'def evaluate(ctx):\n    return {"scores": [{"name": "limit", "value": ctx.parameters["limit"]}]}'
    attach(
        api,
        "quiz",
        {"evaluatorId": (evaluator := api.evaluator(source, parameters={"limit": 1})), "parameters": {"limit": 7}},
    )
    assertContains(editor.get(f"{PAGES}/add/"), 'value="7"')

    editor.post(f"{PAGES}/add/", form | {"evaluators": evaluator, f"parameter_{evaluator}-limit": "7"})
    work()

    assert [(one["mean"], one["scoredBy"]) for one in run_named(api, "run")["scores"]] == [(7, "check 2, limit=7")]
