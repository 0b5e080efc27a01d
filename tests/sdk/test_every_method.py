"""Calls every method of Langfuse's generated clients. Each works, or answers that it is left out.

The methods are found by introspection, and their arguments by name, so one that a new release adds fails here.
"""

import base64
import hashlib
import inspect
import json
from datetime import UTC, datetime, timedelta

import pytest
from langfuse.api import client as installed

from tests.support.api import IS_OK
from tests.support.older_sdks import generated_client_module
from tests.support.spans import export, span

PUBLIC = "/api/public"
READING = ("get", "list", "metrics", "health")
NOW = datetime.now(UTC)
DAY_BEFORE, DAY_AFTER = NOW - timedelta(days=1), NOW + timedelta(days=1)
CODE = {"type": "code", "name": "new", "sourceCode": IS_OK, "sourceCodeLanguage": "PYTHON"}
IMAGE = b"\x89PNG\r\n\x1a\n" + bytes(20)
METRICS = {
    "view": "observations",
    "metrics": [{"measure": "count", "aggregation": "count"}],
    "fromTimestamp": DAY_BEFORE.isoformat(),
    "toTimestamp": DAY_AFTER.isoformat(),
}


def methods_of(client, prefix=""):
    for name in dir(client):
        if name.startswith("_") or name == "with_raw_response":
            continue
        member = getattr(client, name)
        if inspect.ismethod(member):
            yield prefix + name, member
        else:
            yield from methods_of(member, f"{prefix}{name}.")


@pytest.fixture
def arguments(api, editor, project, provider, work):
    """One of everything is stored. A value's key is its parameter, after the client or the method that it is only for."""

    def new(path, **body):
        return api.call("POST", f"{PUBLIC}/{path}", body)["id"]

    root = span(session="session", user="user", input="Hi", output="ok", type="generation", model="gpt-4o")
    trace, observation = root["traceId"], root["spanId"]
    api.ingest(root, doomed := span())
    provider.connect(api)
    evaluator = api.evaluator()
    config = new("score-configs", name="good", dataType="BOOLEAN")
    queue = new("annotation-queues", name="queue", scoreConfigIds=[config])
    dataset, item = new("v2/datasets", name="set"), new("dataset-items", datasetName="set", input="Hi")
    new("dataset-run-items", runName="run", datasetItemId=item, traceId=trace, observationId=observation)
    new("v2/prompts", name="prompt", prompt="Hi", labels=["production"])
    for value, kind in [(1, "NUMERIC"), (1, "BOOLEAN"), ("a", "CATEGORICAL")]:
        score = new("scores", name=kind, value=value, dataType=kind, traceId=trace)
    digest = base64.b64encode(hashlib.sha256(IMAGE).digest()).decode()
    upload = {"contentType": "image/png", "contentLength": len(IMAGE), "sha256Hash": digest, "field": "input"}
    media = api.call("POST", f"{PUBLIC}/media", upload | {"traceId": trace})
    api.put(media["uploadUrl"], content=IMAGE, headers={"Content-Type": "image/png"}).raise_for_status()
    work()
    price = {"model_name": "own", "match_pattern": "^own$", "unit": "TOKENS"}
    return price | {
        "name": "new",
        "enabled": True,
        "data_type": "NUMERIC",
        "value": 1,
        "query": json.dumps(METRICS),
        "trace_id": trace,
        "trace_ids": [doomed["traceId"]],
        "observation_id": observation,
        "session_id": "session",
        "object_type": "TRACE",
        "object_id": trace,
        "content": "Good",
        "project_id": project.slug,
        "dataset_name": "set",
        "dataset_id": dataset,
        "dataset_item_id": item,
        "run_name": "run",
        "config_id": config,
        "score_config_ids": [config],
        "score_id": score,
        "queue_id": queue,
        "prompt_name": "prompt",
        "version": 1,
        "new_labels": ["new"],
        "user_id": "editor-0",
        "provider": "new",
        "adapter": "openai",
        "secret_key": "sk",
        "from_start_time": DAY_BEFORE,
        "media_id": media["mediaId"],
        "uploaded_at": NOW,
        "upload_http_status": 200,
        "field": "input",
        "content_type": "image/png",
        "content_length": len(IMAGE),
        "sha256hash": digest,
        "item_id": new(f"annotation-queues/{queue}/items", objectType="OBSERVATION", objectId=observation),
        "comment_id": new("comments", objectType="TRACE", objectId=trace, content="Hi"),
        "evaluator_id": evaluator,
        "evaluator_assignments": [{"evaluatorId": evaluator}],
        "evaluation_rule_id": api.rule(evaluator),
        "resource_spans": export(span())["resourceSpans"],
        "batch": [{"id": "1", "type": "trace-create", "timestamp": NOW.isoformat(), "body": {"id": "t", "name": "n"}}],
        "dataset_items:id": item,
        "dataset_run_items.create:trace_id": trace,
        "evaluation_rules.update:name": "renamed",
        "evaluators.create:request": CODE,
        "evaluators.update:request": {"description": "Changed"},
        "legacy.score_v1.create:trace_id": trace,
        "legacy.score_v1:score_id": new("scores", name="other", value=1, traceId=trace),
        "llm_connections.upsert:base_url": provider.url,
        "llm_connections:id": api.call("GET", f"{PUBLIC}/llm-connections")["data"][0]["id"],
        "media.get_upload_url:trace_id": trace,
        "models.create:input_price": 1e-6,
        "models.upsert:input_price": 1e-6,
        "models.upsert:model_name": "replaced",
        "models:id": new("models", modelName="first", matchPattern="^first$", inputPrice=1e-6),
        "prompt_version:name": "prompt",
        "prompt_version.update:new_labels": ["new"],
        "prompts.create:request": {"name": "new", "prompt": "Hi"},
        "scores.create:request": [{"name": "new", "value": 1, "traceId": trace}],
        "scores.create:trace_id": trace,
    }


def any_value(parameter):
    return NOW if "datetime" in str(parameter.annotation) else "1"


def arguments_of(name, method, known):
    """The required ones, and those that are given for this very method."""
    chosen = {}
    for key, parameter in inspect.signature(method).parameters.items():
        places = [f"{name}:{key}"]
        if parameter.default is parameter.empty:
            places += [f"{name.rpartition('.')[0]}:{key}", key]
            chosen[key] = any_value(parameter)
        if found := [known[place] for place in places if place in known]:
            chosen[key] = found[0]
    return chosen


def with_every_option(method, required):
    """Values of the right type, though hardly right otherwise. Only the parameters' names are at stake."""
    options = {key: any_value(parameter) for key, parameter in inspect.signature(method).parameters.items()}
    return options | required | {"request_options": None}


def refusal_of(method, arguments):
    try:
        method(**arguments)
    except Exception as error:  # noqa: BLE001
        return str(getattr(error, "body", None) or repr(error))
    return ""


@pytest.mark.parametrize(("release", "count"), [("installed", 100), ("4.18.0", 100), ("3.15.0", 40)])
def test_every_method_works_or_says_that_it_is_left_out(release, count, api, arguments, pytestconfig):
    module = installed if release == "installed" else generated_client_module(pytestconfig, release)
    kind = getattr(module, "LangfuseAPI", None) or module.FernLangfuse
    methods = dict(methods_of(kind(base_url="http://localhost", httpx_client=api)))
    reading = {name for name in methods if name.rpartition(".")[2].startswith(READING) and "upload" not in name}
    # What deletes comes last, and of that the traces.
    names = sorted(
        reading if release.startswith("3") else methods, key=lambda name: ("delete" in name, "trace" in name, name)
    )
    failures = {}

    for name in names:
        required = arguments_of(name, methods[name], arguments)
        refusal = refusal_of(methods[name], required)
        if (refusal and "evalhub leaves out" not in refusal) or (
            name in reading
            and "no such query parameter"
            in (refusal := refusal_of(methods[name], with_every_option(methods[name], required)))
        ):
            failures[name] = refusal

    assert not failures, "\n".join(f"{name}: {refusal[:400]}" for name, refusal in failures.items())
    assert len(names) > count
