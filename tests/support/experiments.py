"""Datasets and runs, as a plain OpenTelemetry sender makes them."""

import secrets
import subprocess

from .api import TRACES
from .server import COMMAND
from .spans import as_attributes, export, span

DATASETS, ITEMS = "/api/public/v2/datasets", "/api/public/dataset-items"
MATCHES = """def evaluate(ctx):
    return EvaluationResult(scores=[Score(name="right", value=ctx.observation.output == ctx.experiment.item_expected_output)])
"""


def make_dataset(api, size, *evaluators, name="quiz"):
    """Item n is `{"n": n}` and expects "an"."""
    dataset = api.call("POST", DATASETS, {"name": name})["id"]
    for n in range(size):
        item = {
            "id": f"{name}-{n}",
            "input": {"n": n},
            "expectedOutput": f"a{n}",
            "metadata": {"parity": ["even", "odd"][n % 2]},
        }
        api.call("POST", ITEMS, {"datasetName": name} | item)
    attach(api, name, *evaluators)
    return dataset


def attach(api, name, *evaluators):
    assignments = [one if isinstance(one, dict) else {"evaluatorId": one} for one in evaluators]
    api.call("PUT", f"/api/v1/datasets/{name}/evaluators", {"evaluatorAssignments": assignments})


def item_span(dataset, run, item, output, **fields):
    id = secrets.token_hex(8)
    of_run = {"id": run, "name": run, "dataset.id": dataset, "item.id": item, "item.root_observation_id": id}
    return span(
        id=id,
        output=output,
        attributes={f"langfuse.experiment.{key}": value for key, value in of_run.items()},
        **fields,
    )


def send_run(api, dataset, run, *repetitions, process=None, **fields):
    """Each repetition has one mark per item: right (1), wrong (0), failed (F) or not sent (-)."""
    spans = [
        item_span(
            dataset,
            run,
            f"quiz-{n}",
            f"a{n}" if mark == "1" else "no",
            level="ERROR" if mark == "F" else None,
            **fields,
        )
        for marks in repetitions
        for n, mark in enumerate(marks)
        if mark != "-"
    ]
    body = export(*spans)
    resource = {"service.instance.id": process} if isinstance(process, str) else process or {}
    body["resourceSpans"][0]["resource"] = {"attributes": as_attributes(resource)}
    api.call("POST", TRACES, body)
    return spans


def run_named(api, name):
    return next(iter(api.call("GET", "/api/v1/experiments", name=name)["data"]), None)


def compare(api, baseline, candidate, **limits):
    return api.call("GET", "/api/v1/experiments/compare", baseline=baseline, candidate=candidate, **limits)


def upload(api, name, content, dataset="imported", **fields):
    data = content.encode() if isinstance(content, str) else content
    return api.post("/api/v1/dataset-imports", files={"file": (name, data)}, data={"datasetName": dataset} | fields)


def items_of(api, dataset="imported", **query):
    """Oldest first."""
    return api.call("GET", ITEMS, datasetName=dataset, limit=100, **query)["data"][::-1]


def command(server, *arguments):
    """The gate does not wait for more results, unless a test says so."""
    if arguments[0] == "gate":
        arguments = ("gate", "--settle", 0, *arguments[1:])
    done = subprocess.run(
        [COMMAND, *map(str, arguments)], env=server.client_environment, capture_output=True, text=True
    )
    assert "Traceback" not in done.stderr
    return done.returncode, done.stdout + done.stderr
