"""One of each thing that a project can hold, made as a person and an SDK would. Each name has MARK in it."""

import json
import re

from .api import EVALUATORS, IS_OK, RULES, eventually
from .experiments import DATASETS, ITEMS, attach
from .listener import CONNECTIONS
from .media import media_id, upload
from .pages import signed_in
from .prices import enter_price
from .spans import span

MARK = "private"
FILE = f"A {MARK} file.".encode()
PROJECTS = "/api/public/projects"


def fill(api, submit, settle, provider):
    """`submit` posts a form of the project and returns where that leads. `settle` waits for the workers."""

    def make(path, **fields):
        return re.search(r"/(\d+)/", submit(path, **fields))[1]

    ids = {"connection": provider.connect(api, provider=MARK)["id"]}
    ids["model"] = enter_price(api, MARK)
    ids["config"] = api.call("POST", "/api/public/score-configs", {"name": MARK, "dataType": "BOOLEAN"})["id"]
    case = {"title": MARK, "observation": {"output": "ok"}, "expect": {"ok": True}}
    ids["evaluator"] = evaluator = api.evaluator(IS_OK, name=MARK, testCases=[case])
    api.call("PATCH", f"{EVALUATORS}/{evaluator}", {"sourceCode": f"{IS_OK}# {MARK}\n"})
    ids["judge"] = api.judge(name=f"{MARK} judge")
    ids["rule"] = api.rule(
        name=MARK,
        evaluatorAssignments=[
            {"evaluatorId": evaluator},
            {"evaluatorId": ids["judge"], "gate": {"evaluatorId": evaluator}},
        ],
    )
    ids["queue"] = make(
        "review/queue/add/", name=MARK, configs=ids["config"], is_filling="on", filter="[]", random_share=0
    )
    root = span(
        MARK,
        input={"id": 90071992547409931, "text": f"{MARK} こんにちは"},
        output="ok",
        session=MARK,
        tags=[MARK],
        metadata={MARK: 1},
    )
    api.ingest(root, span(parent=root, output=MARK))
    api.call(
        "POST",
        "/api/public/scores",
        {"id": "s1", "name": MARK, "value": 0.5, "traceId": root["traceId"], "comment": MARK},
    )
    comment = {"projectId": api.call("GET", PROJECTS)["data"][0]["id"], "objectType": "TRACE", "content": MARK}
    ids["comment"] = api.call("POST", "/api/public/comments", comment | {"objectId": root["traceId"]})["id"]
    upload(api, FILE, "text/plain", traceId=root["traceId"])
    ids["media"] = media_id(FILE)
    ids["prompt"] = api.call(
        "POST", "/api/public/v2/prompts", {"name": "p1", "prompt": f"{MARK} {{{{input}}}}", "labels": ["production"]}
    )["id"]
    ids["dataset"] = api.call("POST", DATASETS, {"name": "d1", "description": MARK})["id"]
    for expected in ("first", MARK):
        api.call("POST", ITEMS, {"datasetName": "d1", "id": "i1", "input": MARK, "expectedOutput": expected})
    attach(api, "d1", evaluator)
    settle()
    submit(
        "experiments/experiment/add/",
        dataset=ids["dataset"],
        kind="prompt",
        prompt=ids["prompt"],
        evaluators=evaluator,
        name="r1",
    )
    ids["batch"] = api.batch(evaluator)
    ids["test_run"] = api.call(
        "POST", "/api/v1/test-runs", {"evaluatorId": evaluator, "observationId": root["spanId"]}
    )["id"]
    ids["review_item"] = make(f"review/queue/{ids['queue']}/next/")
    submit(f"review/queue/items/{ids['review_item']}/", **{f"config_{ids['config']}": "True", "comment": MARK})
    ids["dashboard"] = make("analytics/dashboard/pin/", dashboard=MARK, name=MARK)
    ids["channel"] = make("alerts/channel/add/", kind="webhook", address=provider.url)
    alert = {
        "name": MARK,
        "enabled": "on",
        "measure": "score",
        "score": "ok",
        "is_above": "False",
        "threshold": 0,
        "window_seconds": 3600,
        "min_count": 1,
    }
    ids["alert"] = make("alerts/alert/add/", **alert, channels=ids["channel"])
    settle()
    return ids | {
        "trace": root["traceId"],
        "span": root["spanId"],
        "execution": api.executions()[0]["id"],
        "run": api.rows("/api/v1/experiments")[0]["id"],
    }


def read_back(api):
    """What the API shows of it, without what depends on the time of asking."""
    lists = [EVALUATORS, RULES, "/api/v1/batches", "/api/v1/executions", "/api/v1/experiments"]
    pages = [CONNECTIONS, DATASETS, ITEMS, "/api/public/score-configs", "/api/public/v2/prompts"]
    found = {path: api.rows(path) for path in lists} | {path: api.call("GET", path)["data"] for path in pages}
    found["versions"] = [api.rows(f"{EVALUATORS}/{evaluator['id']}/versions") for evaluator in found[EVALUATORS]]
    found["calls"] = [
        api.call("GET", f"/api/v1/executions/{row['id']}")["calls"] for row in found["/api/v1/executions"]
    ]
    return json.loads(json.dumps(found | {"observations": api.observations(), "scores": api.scores()}))


def fill_server(server, provider):
    api, pages = server.api, signed_in(server)

    def is_idle():
        waiting = re.findall(r"^evalhub_queue_depth.* (\S+)$", api.get("/api/v1/metrics").text, re.MULTILINE)
        is_running = any(run["isRunning"] for run in api.rows("/api/v1/experiments"))
        return (
            set(waiting) == {"0.0"}
            and not is_running
            and all(batch["finishedAt"] for batch in api.rows("/api/v1/batches"))
        )

    return fill(
        api,
        lambda path, **fields: pages.submit(path, **fields).headers["Location"],
        lambda: eventually(is_idle),
        provider,
    )
