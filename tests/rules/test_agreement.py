"""The list, the live rule, the preview, the batch and the explanation, against a plain reference."""

import json
import operator
import random
import re

import pytest

from evalhub.traces.filters import COLUMNS
from evalhub.traces.filters.grammar import OPERATORS
from tests.support import postgres
from tests.support.spans import span, where

WORDS = ["pro", "PRO", "pro plan", "é", "É", "こん", "50%", "a_b", 'a"b', "a\\b", "a.b", "(", "1", "10", "2.5", "x\ny"]
NUMBERS = [0, 1, 2, 2.5, 10]
KEYS = ["plan", "geo.zone", 'k"', "é", "0"]
CHOICES = {"type": ["SPAN", "TOOL", "GENERATION"], "level": ["DEFAULT", "ERROR"], "environment": ["default", "prod"]}
COMPARE = {
    "=": operator.eq,
    ">": operator.gt,
    "<": operator.lt,
    ">=": operator.ge,
    "<=": operator.le,
    "<>": operator.ne,
}
TEXTS = {
    "userId": "user.id",
    "sessionId": "session.id",
    "traceName": "langfuse.trace.name",
    "version": "langfuse.version",
    "release": "langfuse.release",
    "providedModelName": "langfuse.observation.model.name",
    "statusMessage": "langfuse.observation.status_message",
    "promptName": "langfuse.observation.prompt.name",
    "experimentId": "langfuse.experiment.id",
    "datasetId": "langfuse.experiment.dataset.id",
    "input": "langfuse.observation.input",
}


def invent(chance, root=None):
    """A span, and the value of each column as the docs define it."""
    facts = {column: chance.choice([*WORDS, *[""] * 8]) for column in [*TEXTS, "name"]}
    facts |= {column: chance.choice(choices) for column, choices in CHOICES.items()}
    facts |= {
        "tags": chance.sample(WORDS, chance.randint(0, 5)),
        "calledToolNames": chance.sample(WORDS, chance.choice([0, 0, 1, 2])),
    }
    facts |= {
        "latency": chance.choice(NUMBERS),
        "totalCost": chance.choice([None, *NUMBERS]),
        "toolCalls": len(facts["calledToolNames"]),
    }
    usage = chance.choice([None, {"input": chance.choice([0, 1, 10]), "output": chance.choice([0, 1, 2])}])
    # A root's tokens would count as a repeat of its children's.
    usage = None if root and root["totalTokens"] else usage
    facts |= {
        "inputTokens": usage and usage["input"],
        "outputTokens": usage and usage["output"],
        "totalTokens": usage and sum(usage.values()),
    }
    flat = {key: chance.choice([*WORDS, *NUMBERS, True, None]) for key in KEYS if chance.random() < 0.7}
    metadata = {key: value for key, value in flat.items() if key != "geo.zone"} | (
        {"geo": {"zone": flat["geo.zone"]}} if "geo.zone" in flat else {}
    )
    facts["metadata"] = {key: value if isinstance(value, str) else json.dumps(value) for key, value in flat.items()}
    output = json.dumps({"tool_calls": [{"name": name} for name in facts["calledToolNames"]]})
    facts["id"], facts["isExperimentItemRootSpan"] = chance.randbytes(8).hex(), chance.random() < 0.3
    attributes = {key: facts[column] for column, key in TEXTS.items() if facts[column]}
    attributes |= (
        {"langfuse.experiment.item.root_observation_id": facts["id"]} if facts["isExperimentItemRootSpan"] else {}
    )
    fields = {key: facts[key] for key in (*CHOICES, "tags")} | {
        "metadata": metadata,
        "usage": usage,
        "cost": facts["totalCost"],
        "output": output,
    }
    trace = root["traceId"] if root else chance.randbytes(16).hex()
    sent = span(
        facts["name"],
        trace=trace,
        id=facts["id"],
        parent=root and root["id"],
        seconds=facts["latency"],
        attributes=attributes,
        **fields,
    )
    facts |= {"traceId": trace, "parentObservationId": root["id"] if root else "", "isRootObservation": not root}
    if root:
        facts |= {column: facts[column] or root[column] for column in ("userId", "sessionId", "traceName")} | {
            "tags": facts["tags"] + root["tags"]
        }
    return sent, facts


def invent_condition(chance, column, kind, comparison, everything):
    seen = (
        [facts[column] for facts in everything]
        if column in ("id", "traceId", "parentObservationId")
        else CHOICES.get(column, [*WORDS, ""])
    )
    value = {
        "string": lambda: chance.choice(seen)[: chance.choice([1, 99, 99])],
        "number": lambda: chance.choice(NUMBERS),
        "boolean": lambda: chance.random() < 0.5,
        "null": lambda: "",
        "options": lambda: chance.sample(seen, 2),
    }["options" if kind.endswith("Options") else kind.removesuffix("Object")]()
    return where(column, comparison, value, key=chance.choice(KEYS) if column == "metadata" else None, type=kind)


def holds(entry, facts):
    comparison, wanted, actual = entry["operator"], entry["value"], facts[entry["column"]]
    if entry["column"] == "metadata":
        actual = actual.get(entry["key"])
        if comparison.endswith(" set"):
            return (actual is not None) == (comparison == "is set")
        if entry["type"] == "numberObject":
            actual = float(actual) if re.fullmatch(r"[\d.]+", actual or "") else None
    if actual is None:
        return False
    present = actual if isinstance(actual, list) else [actual]
    return {
        "contains": lambda: wanted in actual,
        "does not contain": lambda: wanted not in actual,
        "starts with": lambda: actual.startswith(wanted),
        "ends with": lambda: actual.endswith(wanted),
        "is not empty": lambda: actual != "",
        "is null": lambda: actual == "",
        "is not null": lambda: actual != "",
        "any of": lambda: any(value in present for value in wanted),
        "none of": lambda: not any(value in present for value in wanted),
        "all of": lambda: all(value in present for value in wanted),
    }.get(comparison, lambda: COMPARE[comparison](actual, wanted))()


def assert_agreement(api, editor, work, spans, filters, expected):
    live = [api.evaluator() for _ in filters]
    for evaluator, entries in zip(live, filters, strict=True):
        api.rule(evaluator, filter=entries)
    for one in spans:
        api.ingest(one)
    work()
    past = api.evaluator(active=False)
    batches = [api.batch(past, filter=entries) for entries in filters]
    work()
    explanations = {one["spanId"]: api.why(one) for one in spans}

    for index, entries in enumerate(filters):
        query = {"filter": json.dumps(entries)}
        preview = editor.post("/project/shop/rules/rule/preview/", query | {"target": "observation", "sampling": 100})
        answers = {
            "list": {
                row.span_id for row in editor.get("/project/shop/traces/observation/", query).context["cl"].result_list
            },
            "api": {row["id"] for row in api.observations(**query)},
            "preview": {row.span_id for row in preview.context["forecast"].observations},
            "live": {row["observationId"] for row in api.executions(evaluatorId=live[index], status="COMPLETED")},
            "batch": {row["observationId"] for row in api.executions(batchId=batches[index], status="COMPLETED")},
            "explanation": {
                id for id, rules in explanations.items() if rules[index]["evaluators"][0]["reason"] == "SCORED"
            },
            "conditions": {id for id, rules in explanations.items() if rules[index]["matches"]},
        }
        assert answers == dict.fromkeys(answers, expected[index]), entries


# The output is JSON here, whose escapes the explorer's tests cover. The input stands in for it.
EVERY_KIND = [
    (name, kind, o)
    for name, column in COLUMNS.items()
    for kind in column.types
    for o in OPERATORS[kind]
    if name != "output"
]
SEEDS = 6


@pytest.mark.parametrize("seed", range(SEEDS))
def test_all_agree_with_the_reference_on_random_filters(api, editor, work, seed):
    chance = random.Random(seed)
    roots = [invent(chance) for _ in range(8)]
    invented = roots + [invent(chance, chance.choice(roots)[1]) for _ in range(14)]
    chance.shuffle(invented)
    everything = [facts for _, facts in invented]
    # Together the seeds try each operator of each column alone. Some filters of several conditions follow.
    kinds = [[kind] for kind in EVERY_KIND[seed::SEEDS]] + [
        chance.sample(EVERY_KIND, chance.randint(2, 3)) for _ in range(4)
    ]
    kinds += [[kind] for kind in EVERY_KIND if kind[0] == "metadata"][seed::SEEDS]
    filters = [[invent_condition(chance, *kind, everything) for kind in group] for group in kinds]
    expected = [
        {facts["id"] for facts in everything if all(holds(entry, facts) for entry in entries)} for entries in filters
    ]

    assert sum(0 < len(ids) < len(everything) for ids in expected) > len(filters) / 3
    spans = [sent for sent, _ in invented]
    # Each filter goes through every interface on one of the two databases, and through the API on the other.
    if seed % 2 == postgres.WANTED:
        assert_agreement(api, editor, work, spans, filters, expected)
    else:
        for one in spans:
            api.ingest(one)
        assert [{row["id"] for row in api.observations(filter=json.dumps(one))} for one in filters] == expected


def test_contains_on_metadata_minds_the_letter_case_everywhere(api, editor, work):
    spans = [span(metadata={"plan": "pro"}), span(metadata={"plan": "PRO"}), span(metadata={})]

    assert_agreement(
        api, editor, work, spans, [[where("metadata", "contains", "pro", key="plan")]], [{spans[0]["spanId"]}]
    )
