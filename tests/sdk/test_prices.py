"""Langfuse's `models` endpoints, through its SDK."""

from datetime import UTC, datetime

import pytest
from langfuse.api import NotFoundError, PricingTierAttributeCondition, PricingTierInput, PricingTierUsageConditionInput

from tests.support.prices import MODELS
from tests.test_docs import blocks, shell


def test_prices_are_entered_read_applied_replaced_and_deleted(sdk):
    models, start = sdk.api.models, datetime(2020, 1, 1, tzinfo=UTC)
    flat = models.create(
        model_name="small",
        match_pattern="(?i)^small$",
        unit="TOKENS",
        start_date=start,
        input_price=1e-6,
        output_price=2e-6,
        tokenizer_id="openai",
        tokenizer_config={"tokensPerMessage": 3},
    )
    conditions = [
        PricingTierUsageConditionInput(usage_detail_pattern="^input", operator="gt", value=500),
        PricingTierAttributeCondition(source="model_parameters", key="service_tier", values=["priority"]),
    ]
    tiers = [
        PricingTierInput(name="Standard", is_default=True, priority=0, conditions=[], prices={"input": 1e-5}),
        PricingTierInput(name="Long and fast", priority=1, conditions=conditions, prices={"input": 3e-5}),
    ]
    tiered = models.upsert("large", model_name="large", match_pattern="^large", unit="TOKENS", pricing_tiers=tiers)

    assert (flat.start_date, flat.prices["output"].price, flat.tokenizer_config) == (
        start,
        2e-6,
        {"tokensPerMessage": 3},
    )
    assert (tiered.id, tiered.input_price, tiered.scope, tiered.is_langfuse_managed) == (
        "large",
        1e-5,
        "PROJECT",
        False,
    )
    length, speed = tiered.pricing_tiers[1].conditions
    assert (length.value, length.case_sensitive, speed) == (500, False, conditions[1])
    second_page = models.list(page=2, limit=1)
    assert (models.get(flat.id), second_page.data, second_page.meta.total_items) == (flat, [tiered], 2)
    assert models.list(scope="LANGFUSE").data == []

    for model, speed in [("Small", "priority"), ("large-1", "priority"), ("large-2", "flex")]:
        call = {"usage_details": {"input": 1000, "output": 100}, "model_parameters": {"service_tier": speed}}
        sdk.start_observation(name="reply", as_type="generation", model=model, **call).end()
    sdk.flush()
    stored = sdk.api.observations.get_many(fields="model,usage").data
    assert sorted(row.total_cost for row in stored) == pytest.approx([0.0012, 0.01, 0.03])

    replaced = models.upsert("large", model_name="large", match_pattern="^large", unit="TOKENS", total_price=0)
    models.delete(flat.id)
    assert (models.list().data, replaced.total_price, len(replaced.pricing_tiers)) == ([replaced], 0, 1)
    with pytest.raises(NotFoundError):
        models.get(flat.id)


@pytest.mark.without_database
def test_the_manuals_example_enters_a_price(server):
    (server.start("--no-worker").folder / "price.py").write_text(blocks("docs/costs.md", "python")[0])

    assert shell(server, "python price.py").returncode == 0
    assert [row["inputPrice"] for row in server.api.call("GET", MODELS)["data"]] == [2e-7]
