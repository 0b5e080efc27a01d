from collections import Counter
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from django.utils import timezone

from evalhub.traces.filters.grammar import MAX_CONDITIONS
from rules.figures import forecast
from rules.models import Rule
from tests.support.spans import span, where

ZONE = ZoneInfo("America/New_York")


# The week before each of the last two has a change of the clocks, which moves its start to another date.
@pytest.mark.parametrize("moment", ["2025-06-10T12:00", "2025-03-12T00:30", "2025-11-05T23:30"])
@pytest.mark.parametrize("target", ["observation", "trace"])
def test_the_days_are_the_viewers_and_the_total_is_the_whole_week(api, project, monkeypatch, moment, target):
    now = datetime.fromtimestamp(datetime.fromisoformat(moment).replace(tzinfo=ZONE).timestamp(), ZoneInfo("UTC"))
    starts = [now + timedelta(hours=hours) for hours in (-169, *range(-168, 60, 3))]
    api.ingest(*(span(start=start.timestamp()) for start in starts), span("other", start=now.timestamp()))
    conditions = [where("name", "any of", ["reply"])] * MAX_CONDITIONS
    monkeypatch.setattr(timezone, "now", lambda: now)

    with timezone.override(ZONE):
        found = forecast(Rule(project=project, target=target, filter=conditions, sampling=1))

    by_day = Counter(start.astimezone(ZONE).date() for start in starts[1:])
    dates = [now.astimezone(ZONE).date() - timedelta(days=back) for back in range(7, -1, -1)]
    assert [(day, count) for day, count, _ in found.days] == [(day, by_day[day]) for day in dates]
    assert found.matched == found.sampled == len(starts) - 1
