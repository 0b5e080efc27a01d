"""Imports from a stand-in that answers in the shapes that LangSmith's SDK reads."""

from itertools import count
from urllib.parse import parse_qsl, urlsplit
from uuid import UUID

from tests.support.api import RULES
from tests.support.listener import Answer
from tests.support.media import download

SESSION, OTHER, TRIAL, DATASET, EXAMPLE, ROOT, CALL, RESULT, *IDS = (str(UUID(int=2**100 + n)) for n in range(130))
THEN = "2024-03-01T10:00:00.000001"
PERFORM_EVAL = "def perform_eval(run):\n    return {'long': len(run['outputs']) > 0}\n"


def run(id, **fields):
    shared = {"id": id, "trace_id": id, "name": "step", "run_type": "chain", "session_id": SESSION, "error": None}
    return shared | {"start_time": THEN, "end_time": THEN, "inputs": {"q": 1}, "outputs": {"a": 2}} | fields


def template(kind, **parts):
    return {"lc": 1, "type": "constructor", "id": ["langchain", "prompts", kind], "kwargs": parts}


def workspace():
    signatures, spent = count(), {"prompt_tokens": 3, "completion_tokens": 4, "total_tokens": 7, "total_cost": "0.25"}
    system = template("SystemMessagePromptTemplate", prompt=template("PromptTemplate", template="{{x}} on {topic}"))
    chat = template("ChatPromptTemplate", messages=[system, template("MessagesPlaceholder", variable_name="chat")])
    rule = {"id": "r1", "display_name": "Length", "session_id": SESSION, "sampling_rate": 0.1, "created_at": THEN}
    lists = {
        "/sessions": [
            *({"id": id, "name": name, "start_time": THEN} for id, name in ((SESSION, "Support"), (OTHER, "Other"))),
            {"id": TRIAL, "name": "trial", "start_time": THEN, "reference_dataset_id": DATASET},
        ],
        "/datasets": [{"id": DATASET, "name": "faq", "created_at": THEN, "example_count": 1}],
        "/examples": [{"id": EXAMPLE, "dataset_id": DATASET, "inputs": {"q": 1}, "created_at": THEN, "name": "#1"}],
        "/feedback": [
            {"id": IDS[0], "key": "good", "score": 1, "run_id": CALL, "feedback_source": {"type": "app", "user_id": 1}},
            {"id": IDS[1], "key": "mean", "score": 0.5, "session_id": TRIAL, "comparative_experiment_id": None},
        ],
    }
    records = {
        "/settings": {"id": IDS[2], "display_name": "Team"},
        "/feedback-configs": [{"feedback_key": "good", "feedback_config": {"type": "continuous", "min": 0, "max": 1}}],
        "/repos/": {"repos": [{"repo_handle": "ask", "tags": ["ChatPromptTemplate"]}], "total": 1},
        "/repos/-/ask/tags": [{"tag_name": "prod", "commit_hash": "aa"}],
        "/commits/-/ask/": {"commits": [{"id": "c1", "commit_hash": "aa", "created_at": THEN}]},
        "/commits/-/ask/aa": {"manifest": template("RunnableSequence", first=chat)},
        "/runs/rules": [
            rule | {"filter": "eq(is_root, true)", "code_evaluators": [{"code": PERFORM_EVAL}]},
            rule | {"id": "r2", "display_name": "Tone", "evaluators": [{"structured": {"hub_ref": "tone:latest"}}]},
        ],
        "/public/download": "The terms.",
    }

    def respond(request):
        address = urlsplit(request.path)
        path, query = address.path, dict(parse_qsl(address.query))
        assert request.headers["X-Tenant-Id"] == (None if path == "/public/download" else "team")
        if path in records:
            return Answer(records[path])
        if path in lists:
            return Answer(lists[path][int(query["offset"]) :][: int(query["limit"])])
        body, link = request.body, {"presigned_url": f"/public/download?jwt={next(signatures)}"}
        assert body["start_time"]
        assert body["limit"] <= 100
        runs = [
            run(ROOT, **spent, s3_urls={"attachment.terms": link}),
            run(CALL, **spent, trace_id=ROOT, parent_run_id=ROOT, run_type="llm"),
            run(RESULT, session_id=TRIAL, reference_example_id=EXAMPLE),
            run(IDS[3], session_id=OTHER),
            *map(run, IDS[10:]),
        ]
        runs, start = [one for one in runs if one["session_id"] in body["session"]], int(body.get("cursor", 0))
        end = start + body["limit"]
        page = [{name: one.get(name) for name in body["select"]} for one in runs[start:end]]
        return Answer({"runs": page, "cursors": {"next": str(end) if end < len(runs) else None}})

    return respond


def test_a_workspace_comes_with_its_costs_prompts_and_rules(api, project, work, listener, run_import):
    listener.respond = workspace()
    options = ("--workspace-id", "team", "--source-project", "Support")
    done = run_import("langsmith", listener.url, *options)
    work()

    assert (done.counts["Observations"], done.counts["Experiment results"]) == ((115, 115), (1, 1))
    costs = {one["id"]: (one["totalCost"], one["usageDetails"].get("total")) for one in api.observations(traceId=ROOT)}
    assert costs == {ROOT: (None, None), CALL: (0.25, 7)}
    assert download(api, b"The terms.") == b"The terms."
    assert {(one["source"], one["subject"]["id"]) for one in api.scores()} == {("ANNOTATION", CALL), ("API", TRIAL)}
    assert project.score_configs.get().max_value == 1
    assert api.call("GET", "/api/public/v2/prompts/ask", label="prod")["prompt"] == [
        {"role": "system", "content": "{x} on {{topic}}"},
        {"type": "placeholder", "name": "chat"},
    ]
    [rule] = api.rows(RULES)
    assert (rule["enabled"], [one["value"] for one in rule["filter"]]) == (False, [["support"], True])
    assert "“Tone” is a judge" in done.output
    assert not run_import("langsmith", listener.url, *options).written
    assert "no project “Nope”" in run_import("langsmith", listener.url, *options[:3], "Nope", status=1).output
