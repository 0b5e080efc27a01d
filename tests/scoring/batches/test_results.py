"""The results of a batch that is too large to sum up while a page waits."""

import pytest

from evalhub.traces.services import delete_traces
from scoring import tasks
from scoring.batches import advancing, results
from scoring.models import Batch
from tests.support.spans import span

SOURCE = """def evaluate(ctx):
    if ctx.observation.output == "secret":
        raise ValueError(ctx.observation.output * 2)
    return EvaluationResult(scores=[Score(name="length", value=len(ctx.observation.output))])
"""


@pytest.fixture
def batch(api, work, monkeypatch):
    for module in (advancing, results):
        monkeypatch.setattr(module, "COUNTED_AT_ONCE", 1)
    api.ingest(span(output="a"), span("gone", output="abcde"), span(output="secret", user="ann"))
    batch = api.batch(api.evaluator(SOURCE))
    work(tasks.queuing, tasks.chunk_runner, tasks.batch)
    return batch


def test_they_are_stored_and_follow_changes(api, editor, project, work, later, batch):
    def shown():
        [row] = api.call("GET", f"/api/v1/batches/{batch}/results")["data"]
        return row["errors"], row["scores"][0]["mean"], row["asOf"] is not None

    address = f"/project/shop/scoring/batch/{batch}/results/"
    at_once = editor.get(address).text
    assert shown() == (1, 3, False)
    work()
    assert Batch.objects.get().results and "secretsecret" in at_once
    assert (editor.get(address).text, shown()) == (at_once, (1, 3, False))

    delete_traces(project, project.observations.filter(name="gone"))
    assert shown() == (1, 3, True) and "As of" in editor.get(address).text
    later(60)
    work()
    assert shown() == (1, 1, False)


def test_erasing_a_user_takes_their_words_out_of_them(api, work, batch):
    work()
    api.call("POST", "/api/v1/erasures", {"userId": "ann"})
    work(tasks.eraser)

    assert "secret" not in str(Batch.objects.get().results)
