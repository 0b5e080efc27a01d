"""What observations cost, as they arrive and when they are priced again."""

import time

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from pytest_django.asserts import assertContains, assertNotContains

from evalhub.llm.pricing import prices, repricing
from evalhub.projects.services import create_project
from evalhub.traces.models import Observation
from scoring.tasks import housekeeper
from tests.support.experiments import DATASETS, ITEMS
from tests.support.listener import chat
from tests.support.prices import MODELS, enter_price, tier
from tests.support.spans import span, with_output

PRICES = "/project/shop/llm/modelprice/"
USAGE = {"input": 1000, "output": 100}
PROVIDER, SERVER = "gen_ai.provider.name", "server.address"


def call(model="home-made", usage=USAGE, **fields):
    return span(model=model, usage=usage, **fields)


def costs(api, *spans):
    stored = {row["id"]: row["totalCost"] for row in api.observations()}
    return [stored[one["spanId"]] for one in spans]


def cost_of(api, one):
    api.ingest(one)
    return costs(api, one)[0]


@pytest.mark.parametrize(
    ("model", "attributes", "dollars"),
    [
        ("gpt-4o-mini", {}, 0.00021),
        ("gpt-4o-mini", {PROVIDER: "openai", SERVER: "127.0.0.1"}, 0.00021),
        ("claude-sonnet-4-5", {PROVIDER: "openai", SERVER: "localhost"}, 0.0045),
        ("global.anthropic.claude-sonnet-4-5-20250929-v1:0", {PROVIDER: "aws.bedrock"}, 0.0045),
        ("anthropic/claude-sonnet-4.5", {SERVER: "openrouter.ai"}, 0.0045),
        ("text-embedding-3-small", {}, 0.00002),
        ("deepseek/deepseek-chat:free", {}, 0),
        ("deepseek-chat", {PROVIDER: "ollama"}, None),
        ("codestral", {PROVIDER: "openai", SERVER: "localhost"}, None),
        ("home-made", {}, None),
    ],
)
def test_a_span_gets_the_list_price_of_whoever_served_it(api, model, attributes, dollars):
    assert cost_of(api, call(model, attributes=attributes)) == pytest.approx(dollars)


def test_cached_tokens_are_billed_once_and_at_their_own_price(api):
    counts = {"input_tokens": 10_000, "cache_read.input_tokens": 9000, "output_tokens": 100}
    api.ingest(span(model="claude-sonnet-4-5", attributes={f"gen_ai.usage.{key}": n for key, n in counts.items()}))

    assert api.observations()[0]["costDetails"] == pytest.approx({"input": 0.0057, "output": 0.0015, "total": 0.0072})


def test_the_senders_cost_wins_over_the_own_price_which_wins_over_the_list_price(api, api_of):
    enter_price(api, "gpt-4o-mini")
    api.ingest(*(spans := [call("GPT-4o-mini", cost=cost) for cost in ({"total": 5}, {"total": 0}, None)]))

    assert costs(api, *spans) == pytest.approx([5, 0, 0.0012])
    assert cost_of(api_of(create_project("Other", None)), call("gpt-4o-mini")) == pytest.approx(0.00021)


def test_the_price_that_began_last_before_the_call_applies(api):
    for start, rate in [("2021-01-01T00:00:00Z", 3), (None, 9), (None, 1), ("2020-01-01T00:00:00Z", 2)]:
        enter_price(api, startDate=start, totalPrice=rate)
    api.ingest(*(spans := [call(usage={"total": 1}, start=start) for start in (1.5e9, 1.6e9, 1.7e9)]))

    assert costs(api, *spans) == [1, 2, 3]


@pytest.mark.parametrize(
    ("rates", "dollars"),
    [
        ({"input": 2, "output": 3}, 2 * 110 + 3 * 1005),
        ({"total": 2}, 2 * 1115),
        ({"input": 2, "output": 3, "input_cached_tokens": 1, "output_reasoning_tokens": 0}, 20 + 100 + 15),
        # As Langfuse's own prices name them.
        ({"input_tokens": 2, "output_tokens": 3, "cache_read_input_tokens": 1, "output_reasoning": 0}, 135),
        ({"input": 2, "input_cached_tokens": 1, "input_cache_read": 7}, 120),
        ({"input": 0, "output": 0}, 0),
        ({"images": 4}, None),
    ],
)
def test_a_kind_of_token_without_a_rate_pays_that_of_its_side(api, rates, dollars):
    enter_price(api, pricingTiers=[tier(rates)])
    usage = {"input": 10, "input_cached_tokens": 100, "output": 5, "output_reasoning_tokens": 1000}

    assert cost_of(api, call(usage=usage)) == dollars


def test_the_first_tier_whose_conditions_all_hold_applies(api):
    long = {"usageDetailPattern": "^INPUT", "operator": "gt", "value": 100}
    fast = {"source": "model_parameters", "key": "service_tier", "operator": "in", "values": ["priority"]}
    gold = {"source": "metadata", "key": "plan", "operator": "in", "values": ["gold"]}
    tiers = [tier({"output": 3}, long, priority=2), tier({"output": 1}), tier({"output": 4}, long, fast, priority=1)]
    enter_price(api, pricingTiers=[*tiers, tier({"output": 2}, gold, priority=3)])
    short, cached = {"input": 100, "output": 1}, {"input": 100, "input_cached_tokens": 1, "output": 1}
    priority = {"langfuse.observation.model.parameters": {"service_tier": "priority"}}
    spans = [
        call(usage=short, attributes=priority, metadata={"plan": ["gold"]}),
        call(usage=short, metadata={"plan": "gold"}),
        call(usage=cached),
        call(usage=cached, attributes=priority),
    ]
    api.ingest(*spans)

    assert costs(api, *spans) == [1, 2, 3, 4]


def test_a_span_sent_again_after_a_change_of_price_is_priced_only_if_it_changed(api, work):
    api.rule(api.evaluator())
    api.ingest(one := call("gpt-4o-mini", output="ok"))
    work()
    enter_price(api, "gpt-4o-mini")

    assert cost_of(api, one) == pytest.approx(0.00021)
    work()
    assert (Observation.objects.get().revision, len(api.executions())) == (1, 1)
    assert cost_of(api, with_output(one, "other")) == pytest.approx(0.0012)


def test_the_prices_are_read_once_for_a_request(api):
    enter_price(api)
    with CaptureQueriesContext(connection) as made:
        api.ingest(*(call(f"model-{number}") for number in range(600)))

    assert sum("llm_modelprice" in query["sql"] for query in made) == 1


def test_a_pattern_that_would_backtrack_for_ever_does_not_hold_up_ingestion(api):
    enter_price(api, matchPattern="^(a+)+$")
    started = time.monotonic()

    assert cost_of(api, call("a" * 100_000 + "!")) == pytest.approx(0.0012)
    assert cost_of(api, call("a" * 200 + "!")) is None
    assert time.monotonic() - started < 20


def run_prompt(api, editor, work):
    prompt = api.call("POST", "/api/public/v2/prompts", {"name": "p", "prompt": "{{input}}"})["id"]
    dataset = api.call("POST", DATASETS, {"name": "d"})["id"]
    api.call("POST", ITEMS, {"datasetName": "d", "input": "word " * 800})
    form = {"dataset": dataset, "kind": "prompt", "prompt": prompt}
    forecast = editor.post("/project/shop/experiments/experiment/estimate/", form).context["forecast"]
    editor.post("/project/shop/experiments/experiment/add/", form)
    work()
    return forecast.cost, api.observations()[0]["totalCost"]


def test_a_prompt_experiment_is_forecast_and_billed_at_the_own_price(api, editor, work, provider):
    provider.connect(api, customModels=["home-made"])
    enter_price(api)

    # The forecast allows for 300 tokens out, and the provider reports 100.
    assert run_prompt(api, editor, work) == pytest.approx((0.0016, 0.0012), rel=0.01)


def test_a_prompt_experiment_on_a_local_model_is_not_billed_a_hosted_price(api, editor, work, provider):
    provider.connect(api, customModels=["codestral"])
    provider.respond = lambda request: chat("Hello.", model="codestral")

    assert run_prompt(api, editor, work) == (None, None)


def test_no_pattern_runs_within_a_transaction(api, editor, work, provider, monkeypatch):
    # The test itself runs in one.
    outside, depths, occurs = len(connection.atomic_blocks), [], prices.occurs
    monkeypatch.setattr(prices, "occurs", lambda *given: depths.append(len(connection.atomic_blocks)) or occurs(*given))
    price = enter_price(api)
    provider.connect(api, customModels=["home-made"])
    api.rule(api.judge(dailyBudget=1))
    api.ingest(call(output="ok"))
    editor.post(f"{PRICES}add/", {"name": "home-made", "input": 1})
    editor.post(f"{PRICES}reprice/")
    run_prompt(api, editor, work)
    api.call("DELETE", f"{MODELS}/{price}")

    # The threads that call a model have a connection of their own, with no transaction.
    assert max(depths) == outside


def test_stored_observations_are_priced_again_when_someone_asks(api, api_of, editor, work, monkeypatch):
    monkeypatch.setattr(repricing, "_OBSERVATIONS_PER_STEP", 2)
    other, mistake = api_of(create_project("Other", None)), enter_price(api, "unknown")
    start = time.time() - 60
    spans = [call(start=start) for _ in range(3)]
    spans += [call("gpt-4o-mini"), call("unknown"), call(cost={"total": 7}), call(usage=None), span()]
    api.ingest(*spans)
    other.ingest(foreign := call())
    enter_price(api)
    api.call("DELETE", f"{MODELS}/{mistake}")
    work()
    assert costs(api, *spans) == pytest.approx([None] * 3 + [0.00021, 0.0012, 7, None, None])

    editor.post(f"{PRICES}reprice/")
    housekeeper.step(*housekeeper.due())
    assertContains(editor.get(PRICES), "again: 2 of 8.")
    work()

    assert costs(api, *spans) == pytest.approx([0.0012] * 3 + [0.00021, None, 7, None, None])
    assert costs(other, foreign) == [None]
    assert set(Observation.objects.values_list("revision", flat=True)) == {1}
    assertNotContains(editor.get(PRICES), "<progress")


def test_repricing_can_be_stopped(api, editor, work):
    api.ingest(one := call())
    enter_price(api)
    editor.post(f"{PRICES}reprice/")
    editor.post(f"{PRICES}reprice/stop/")
    work()

    assert costs(api, one) == [None]


def test_repricing_leaves_a_span_alone_that_changed_meanwhile(api, editor, work, monkeypatch):
    api.ingest(one := call())
    enter_price(api)
    other_costs = repricing._other_costs

    def interrupted(*given):
        found = other_costs(*given)
        api.ingest(call(trace=one["traceId"], id=one["spanId"], cost={"total": 7}))
        return found

    monkeypatch.setattr(repricing, "_other_costs", interrupted)
    editor.post(f"{PRICES}reprice/")
    work()

    assert costs(api, one) == [7]
