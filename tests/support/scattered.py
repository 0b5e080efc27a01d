"""Random observations and scores, stored directly, whose ids are far apart as those of a large project are."""

from datetime import UTC, datetime, timedelta

from evalhub.db import insert_rows
from evalhub.traces.models import Observation
from scoring.models import Score

START = datetime(2026, 1, 30, tzinfo=UTC)


def moment(chance, hours=72):
    return START + timedelta(seconds=chance.randrange(hours * 3600 * 10) / 10)


def add_observations(project, chance, count, gap):
    """Each three in a row are a trace."""
    first = (Observation.objects.order_by("pk").values_list("pk", flat=True).last() or 0) + 1
    rows = []
    for number, start in enumerate(sorted(moment(chance) for _ in range(count))):
        tokens, latency = chance.choice([None, 0, 7, 120]), chance.randrange(5000)
        rows.append(
            {"id": first + number * gap, "span_id": f"s{first + number}", "trace_id": f"t{first + number // 3}"}
            | {"start_time": start, "end_time": start + timedelta(milliseconds=latency), "latency_ms": latency}
            | {"is_root": number % 3 == 0, "is_open": chance.choice([None] * 9 + [True])}
            | {"name": chance.choice(["chat", "поиск"]), "model": chance.choice(["", "m"])}
            | {"environment": chance.choice(["default", "staging"]), "user_id": chance.choice(["", "", "ann", "bo"])}
            | {"total_tokens": tokens, "cost": tokens and tokens / 64, "sampling_point": chance.random()}
        )
    insert_rows(Observation, rows, shared={"project_id": project.pk})


def add_scores(project, chance, count, hours=72):
    rows = []
    for _ in range(count):
        kind = chance.choice(["NUMERIC", "NUMERIC", "BOOLEAN", "CATEGORICAL", "CORRECTION"])
        label = chance.choice(["calm", "冷静"]) if kind == "CATEGORICAL" else ""
        number = {"NUMERIC": chance.randrange(8) / 8, "BOOLEAN": chance.randrange(2)}.get(kind)
        rows.append(
            {"name": chance.choice("ab"), "data_type": kind, "number": number, "label": label, "text": label}
            | {"source": chance.choice(["API", "API", "ANNOTATION"]), "superseded": chance.random() < 0.1}
            | {"environment": chance.choice(["default"] * 9 + ["canary"]), "timestamp": moment(chance, hours)}
            | {"trace_id": chance.choice(["", "t1", "t2", "t3"])}
        )
    insert_rows(Score, rows, shared={"project_id": project.pk})
