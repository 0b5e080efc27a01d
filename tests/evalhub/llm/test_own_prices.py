"""Entering prices, in the admin and through the API."""

import pytest
from pytest_django.asserts import assertContains, assertNotContains

from evalhub.llm import services
from evalhub.llm.models import ModelPrice
from evalhub.projects.models import AuditEntry, Role
from evalhub.projects.services import create_project
from tests.support.prices import MODELS, enter_price, price_body, tier
from tests.support.spans import span

PRICES = "/project/shop/llm/modelprice/"
LONG = {"usageDetailPattern": "^input", "operator": "gt", "value": 200_000, "caseSensitive": False}
ONE = {"input": 1}


def listed(api):
    return api.call("GET", MODELS)["data"]


def change_page():
    return f"{PRICES}{ModelPrice.objects.get().pk}/change/"


def shown(editor):
    form = editor.get(change_page()).context["adminform"].form
    return {field.name: field.value() for field in form if field.value()}


def test_the_form_takes_dollars_for_a_million_tokens_and_shows_them_as_typed(api, editor):
    typed = {"name": "llama3.1:8b", "input": "0.15", "output": "1100", "input_cached_tokens": "0.0375"}

    page = editor.post(f"{PRICES}add/", typed, follow=True)

    assert listed(api)[0]["pricingTiers"][0]["prices"] == {
        "input": 1.5e-7,
        "output": 0.0011,
        "input_cached_tokens": 3.75e-8,
    }
    assert shown(editor) == typed
    for rate in ("$0.15<", "$1,100.00<", "$0.0375<"):
        assertContains(page, rate)
    assert AuditEntry.objects.latest("pk").change == "Entered the price of “llama3.1:8b”"


def test_a_price_without_a_pattern_is_for_its_name_and_that_names_snapshots(api, editor):
    editor.post(f"{PRICES}add/", {"name": "before", "input": 10**6})
    editor.post(change_page(), shown(editor) | {"name": "c++.1"})
    names = {"C++.1": 1, "c++.1-2026-08-06": 1, "c++.1-20260806": 1, "c++.1-mini": None, "c++x1": None, "before": None}
    api.ingest(*(span(model=name, usage=ONE) for name in names))

    assert {row["model"]: row["totalCost"] for row in api.observations()} == names


def test_editing_keeps_what_only_the_api_can_set(api, editor):
    tiers = [tier({"input": 1e-6, "cache_read_input_tokens": 1e-7, "images": 0.04}), tier(ONE, LONG, priority=1)]
    enter_price(api, pricingTiers=tiers, startDate="2026-03-01T12:00:00Z", tokenizerId="openai", unit="CHARACTERS")
    [before] = listed(api)

    assertContains(editor.get(change_page()), "Tier 1")
    editor.post(change_page(), shown(editor) | {"output": 2})

    [after] = listed(api)
    assert after["pricingTiers"][0]["prices"] == {
        "input": 1e-6,
        "output": 2e-6,
        "input_cached_tokens": 1e-7,
        "images": 0.04,
    }
    assert after["pricingTiers"][1] == before["pricingTiers"][1]
    assert {key for key in after if after[key] != before[key]} == {"outputPrice", "prices", "pricingTiers"}


@pytest.mark.parametrize(
    ("typed", "sent", "complaint"),
    [
        ({"name": ""}, {"modelName": ""}, "This field "),
        ({"name": "x" * 201}, {"modelName": "x" * 201}, "200 characters"),
        ({"pattern": "(open"}, {"matchPattern": "(open"}, "no regular expression"),
        ({"pattern": "a(?!b)"}, {"matchPattern": "a(?!b)"}, "no look-around"),
        ({"pattern": "(.{999}){999}"}, {"matchPattern": "(.{999}){999}"}, "too large"),
        ({"input": -1}, {"inputPrice": -1}, "cannot be negative"),
        ({"input": "1e20"}, {"inputPrice": 1e300}, "at most $1,000,000"),
        ({"input": "NaN"}, {"inputPrice": "NaN"}, "number"),
        ({"input": ""}, {"inputPrice": None, "outputPrice": None}, "Give at least one price"),
        ({"total": 1}, {"totalPrice": 1, "inputPrice": 1}, "but not both"),
        ({"start_date": "soon"}, {"startDate": "soon"}, "ate"),
    ],
)
def test_the_form_and_the_api_refuse_the_same(api, editor, typed, sent, complaint):
    page = editor.post(f"{PRICES}add/", {"name": "home-made", "input": 1} | typed)

    assert complaint in str(page.context["errors"])
    assert complaint in api.refusal("POST", MODELS, price_body() | sent)
    assert listed(api) == []


@pytest.mark.parametrize(
    ("tiers", "complaint"),
    [
        ([tier(ONE, LONG, priority=1)], "Exactly one tier must be the default"),
        ([tier(ONE, LONG)], "Exactly one tier must be the default"),
        ([tier(ONE), tier(ONE, priority=1)], "needs a condition"),
        ([tier(ONE), *[tier(ONE, LONG, priority=1)] * 2], "a name of its own"),
        ([tier(ONE), tier({}, LONG, priority=1)], "at least one price"),
        ([tier({"x" * 101: 1})], "100 characters"),
        ([tier(ONE), tier(ONE, LONG | {"usageDetailPattern": "["}, priority=1)], "no regular expression"),
        ([tier(ONE), tier(ONE, LONG | {"operator": "in"}, priority=1)], "source: The operator in needs this"),
        ([tier(ONE), tier(ONE, {"operator": "gt", "value": 1}, priority=1)], "usageDetailPattern: The operator gt"),
        ([None], "pricingTiers.0"),
    ],
)
def test_tiers_keep_to_langfuses_rules(api, tiers, complaint):
    assert complaint in api.refusal("POST", MODELS, price_body(pricingTiers=tiers))


def test_flat_prices_and_tiers_do_not_go_together(api):
    assert "either pricingTiers or" in api.refusal("POST", MODELS, price_body(pricingTiers=[tier(ONE)], inputPrice=0))


def test_a_client_chooses_an_id_within_its_own_project(api, api_of):
    other = api_of(create_project("Other", None))
    api.call("PUT", f"{MODELS}/ours", price_body())
    other.call("PUT", f"{MODELS}/ours", price_body("theirs"))
    other.call("DELETE", f"{MODELS}/ours")

    assert [(row["id"], row["modelName"]) for row in listed(api)] == [("ours", "home-made")]
    assert "no model 'ours'" in other.refusal("GET", f"{MODELS}/ours", status=404)
    assert "200 characters" in api.refusal("PUT", f"{MODELS}/{'x' * 201}", price_body())


def test_saving_a_new_price_twice_enters_it_once(api, editor):
    typed = {"name": "home-made", "input": 1}
    editor.post(f"{PRICES}add/", typed)

    assertContains(editor.post(f"{PRICES}add/", typed), "has a price already")
    editor.post(f"{PRICES}add/", typed | {"start_date": "2026-01-01T00:00"})
    assert [bool(row["startDate"]) for row in listed(api)] == [False, True]


def test_a_project_has_a_limited_number_of_prices(api, editor, monkeypatch):
    monkeypatch.setattr(services, "MAX_PRICES", 1)
    first = enter_price(api)

    assert "at most 1 prices" in api.refusal("POST", MODELS, price_body("second"))
    assertContains(editor.post(f"{PRICES}add/", {"name": "second", "input": 1}), "at most 1 prices")
    assert api.call("PUT", f"{MODELS}/{first}", price_body("renamed"))["modelName"] == "renamed"


def test_the_list_offers_the_models_that_are_in_use_without_a_price(api, editor, member, provider):
    provider.connect(api, customModels=["gpt-4o-mini", "our-deployment"])
    api.ingest(*(span(model=name, usage=ONE) for name in ("gpt-4o", "mistral:7b", "home-made")))
    enter_price(api)

    page = editor.get(PRICES)

    assert page.context["unpriced"] == ["our-deployment", "mistral:7b"]
    assertContains(page, "add/?name=mistral%3A7b")
    assertContains(editor.get(f"{PRICES}add/?name=mistral%3A7b"), 'name="name" value="mistral:7b"')
    assertNotContains(member(Role.VIEWER).get(PRICES), "modelprice/add/")


def test_deleting_asks_first(api, editor):
    enter_price(api)
    page = change_page().replace("change", "delete")

    assertContains(editor.get(change_page()), page)
    assertContains(editor.get(page), "Stored costs stay as they are")
    assert len(listed(api)) == 1
    assert (editor.post(page, {"post": "yes"}).url, listed(api)) == (PRICES, [])
