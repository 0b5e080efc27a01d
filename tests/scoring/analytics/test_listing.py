import random

import pytest
from django.db.models import Q

from scoring import tasks
from scoring.analytics import listing
from scoring.analytics.listing import Listing
from scoring.analytics.rollups import filling
from tests.support.scattered import add_scores, moment

CONDITIONS = [
    {"name__in": ["a"]},
    {"source__in": ["ANNOTATION"]},
    {"environment__in": ["canary"]},
    {"data_type__in": ["CORRECTION", "BOOLEAN"]},
    {"label__in": ["冷静"]},
    {"source__in": ["EVAL"]},
]


@pytest.mark.parametrize("dense", [3000, 20])
def test_a_listing_has_the_rows_of_its_query(project, work, monkeypatch, dense):
    chance = random.Random(dense)
    monkeypatch.setattr(filling, "DENSE", dense)
    monkeypatch.setattr(listing, "_FEW", 20)
    add_scores(project, chance, 200, hours=10)
    work(tasks.rollups)
    add_scores(project, chance, 2, hours=10)
    project.scores.order_by("pk")[0].delete()

    for _ in range(20):
        lookups = {key: value for one in chance.sample(CONDITIONS, chance.randrange(3)) for key, value in one.items()}
        lookups |= {f"timestamp__{way}": moment(chance, 10) for way in ("gte", "lt") if chance.random() < 0.3}
        rows, without = project.scores.listed().filter(**lookups), chance.choice([Q(), Q(trace_id="")])
        plain = list(rows.filter(~without).order_by("-timestamp", "-pk"))
        found, start = Listing(project.pk, rows, lookups, without), chance.randrange(len(plain) + 2)

        assert (found.count(), found[start : start + 9]) == (len(plain), plain[start : start + 9]), lookups
        assert set(Listing(project.pk, rows, lookups).narrowed()) == set(rows), lookups
