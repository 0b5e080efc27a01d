"""No schema can stall the server."""

import pytest
from django.db import connection

from evalhub.datasets import schemas
from evalhub.datasets.models import Dataset
from evalhub.datasets.writing import Entry
from tests.support.experiments import DATASETS, ITEMS, upload

NESTED = r"^(\w+\s?)*$"
QUESTION = "Where is my order and when will the refund arrive in my account?"
DOUBLING = {str(n): {"allOf": [{"$ref": f"#/$defs/{n + 1}"}] * 2} for n in range(60)} | {"60": {}}


def objection(schema, value):
    found = schemas.Guard(Dataset(input_schema=schema)).objection([Entry("a", value)])
    return found and found.reason


@pytest.mark.without_database
@pytest.mark.parametrize(
    ("schema", "value", "reason"),
    [
        ({"patternProperties": {NESTED: {}}}, {QUESTION: 1}, "takes too long"),
        ({"$ref": "#/$defs/0", "$defs": DOUBLING}, 1, "takes too long"),
        ({"pattern": r"^\p{L}+$"}, "żółw 1", "does not match"),
        ({"pattern": "("}, "a", "no JSON Schema"),
        ({"$ref": "#"}, 1, "cannot be applied"),
        ({"pattern": r"^(?!Größe)\w+$"}, "Größe", "does not match"),
    ],
)
def test_a_schema_that_asks_too_much_gets_an_answer_and_the_next_is_applied(schema, value, reason):
    assert reason in objection(schema, value)
    assert objection({"pattern": NESTED}, "Größe 東京") is None


def test_a_pattern_with_nested_repetitions_gets_its_answer_outside_any_transaction(api, monkeypatch):
    ask, depths = schemas._ask, set()
    monkeypatch.setattr(schemas, "_ask", lambda *what: depths.add(len(connection.atomic_blocks)) or ask(*what))
    api.call("POST", DATASETS, {"name": "imported", "inputSchema": {"type": "string", "pattern": NESTED}})

    assert "does not match" in api.refusal("POST", ITEMS, {"datasetName": "imported", "input": QUESTION})
    assert "Row 3, column “input”" in upload(api, "a.csv", f"input\nfine\n{QUESTION}").json()["message"]
    assert upload(api, "a.csv", "input\nfine").status_code == 201
    assert "In the item" in api.refusal("POST", DATASETS, {"name": "imported", "inputSchema": {"maxLength": 2}})
    assert depths == {len(connection.atomic_blocks)}
