"""Every tool is walked with every kind of key that must not reach the project."""

from evalhub.projects.models import ApiKey
from evalhub.projects.services import create_project, issue_key
from evalhub.site.cli.client import Client
from evalhub.site.mcp.server import make_server
from evaluators.models import Evaluator, Version
from scoring.models import Batch
from tests.support.agent import agent_of
from tests.support.experiments import make_dataset, send_run
from tests.support.spans import span

# These ask the server nothing: one reads the manual, and the other what this process has already been given.
LOCAL = {"read_guide", "read_more"}
# With another project's key, these answer with that project's own, empty lists.
LISTS = {"list_scores", "find_failures", "find_observations", "list_runs"}
NOT_READ_ONLY = {"test_run", "preview_impact", "save_evaluator", "start_batch", "cancel_batch"}


def test_the_scope_and_the_project_of_the_key_hold_for_every_tool(live_server, project, api, work, monkeypatch):
    evaluator = api.evaluator(name="private", active=False)
    api.ingest(sent := span("private", input="private", output="private"))
    api.call("POST", "/api/public/scores", {"name": "private", "value": 0, "traceId": sent["traceId"]})
    send_run(api, make_dataset(api, 1), "private", "1")
    work()
    batch, run = api.batch(evaluator), api.call("GET", "/api/v1/experiments")["data"][0]["id"]
    issued, other = issue_key(project, "agent", "full"), create_project("Other", None)
    settings = {"BASE_URL": live_server.url, "PUBLIC_KEY": issued.key.public_key, "SECRET_KEY": issued.secret}
    for name, value in settings.items():
        monkeypatch.setenv(f"LANGFUSE_{name}", value)
    monkeypatch.setenv("NO_PROXY", "localhost,127.0.0.1")
    arguments = {
        "find_failures": {"name": "private"},
        "read_trace": {"trace_id": sent["traceId"]},
        "read_evaluators": {"evaluator_id": evaluator},
        "test_run": {"evaluator_id": evaluator, "observation_id": sent["spanId"]},
        "preview_impact": {"evaluator_id": evaluator},
        "save_evaluator": {"evaluator_id": evaluator, "evaluator": {"name": "taken over"}},
        "estimate_batch": {"evaluator_ids": [evaluator]},
        "follow_batch": {"batch_id": batch},
        "cancel_batch": {"batch_id": batch},
        "compare_runs": {"baseline_id": run, "candidate_id": run},
    }
    key = ApiKey.objects.filter(pk=issued.key.pk)
    own = key.values("scope", "project", "secret_hash").get()
    refusals = [
        ({"scope": scope}, "Use a key whose scope is everything") for scope in ApiKey.Scope.values if scope != "full"
    ]
    refusals += [({"secret_hash": "another"}, "Wrong keys"), ({"project": other}, "This project has no")]

    with agent_of(make_server(Client())) as agent:
        assert {name for name, tool in agent.tools.items() if not tool.annotations.read_only_hint} == NOT_READ_ONLY
        for change, words in refusals:
            # The key changes under the running agent, so that start_batch has an estimate to try.
            key.update(**own)
            agent.call("estimate_batch", evaluator_ids=[evaluator])
            arguments["start_batch"] = {"estimate_id": agent.noted("estimate_id")}
            key.update(**change)
            for name in sorted(agent.tools.keys() - LOCAL):
                if "project" in change and name in LISTS:
                    found = agent.call(name, **arguments.get(name, {}))
                    assert found == [] or (found["n"], found["newestFailures"]) == (0, []), name
                else:
                    assert words in agent.refusal(name, **arguments.get(name, {})), name

    assert list(Batch.objects.values_list("status", flat=True)) == ["RUNNING"]
    assert (Evaluator.objects.get().name, Version.objects.count()) == ("private", 1)
