import json
from collections import Counter

import pytest
from langfuse.api import CreateEvaluatorRequest_Code, EvaluationRuleEvaluatorAssignmentInput

from tests.support.api import IS_OK, eventually, judge_body
from tests.support.needs import shared
from tests.support.spans import where

PYTHON = """def answer(text):
    return text.rpartition("A:")[2].strip().replace(",", "") if "A:" in text else None

def evaluate(ctx):
    right = answer(ctx.observation.output_text) == answer(ctx.observation.metadata["reference"])
    return EvaluationResult(scores=[Score(name="python", value=right, comment=ctx.observation.model)])
"""
SCRIPT = """const answer = (text: string) => (text.includes("A:") ? text.split("A:").at(-1)!.trim().replaceAll(",", "") : null);

function evaluate({ observation }: EvaluationContext): EvaluationResult {
  const right = answer(observation.outputText!) === answer(observation.metadata.reference);
  return { scores: [{ name: "typescript", value: right, comment: observation.model }] };
}
"""
CORRECT = {"6b_finetuning": 286, "6b_verification": 515, "175b_finetuning": 458, "175b_verification": 742}


@pytest.mark.without_database
def test_gsm8k_gets_its_published_counts_live_in_python_and_in_an_inactive_typescript_batch(sdk, server):
    api, questions = server.api, shared("data/gsm8k/example_model_solutions.jsonl").read_text().splitlines()
    live, inactive = api.evaluator(PYTHON), api.evaluator(SCRIPT, active=False)
    api.rule(live, inactive, filter=[where("type", "any of", ["GENERATION"])])

    for number, row in enumerate(map(json.loads, questions)):
        for model in CORRECT:
            content = {
                "input": row["question"],
                "output": row[model]["solution"],
                "metadata": {"reference": row["ground_truth"]},
            }
            sdk.start_observation(name="solve", as_type="generation", model=model, **content).end()
        # The SDK drops spans when more than 2,048 are waiting.
        if number % 100 == 0:
            sdk.flush()
    sdk.flush()

    def correct(name):
        scores = api.scores(name=name)
        return len(scores) == 5276 and Counter(score["comment"] for score in scores if score["value"])

    assert eventually(lambda: correct("python")) == CORRECT
    assert api.executions(evaluatorId=inactive) == []
    assert api.finished(api.batch(inactive))["completed"] == 5276
    assert correct("typescript") == CORRECT


def test_traces_and_scores_are_read_back_through_the_sdks_own_models(sdk, server):
    assert sdk.auth_check()
    config = sdk.api.score_configs.create(name="stars", data_type="NUMERIC", min_value=1, max_value=5)
    with sdk.start_as_current_observation(
        name="reply", as_type="generation", model="gpt-4o-mini", input={"q": "Hi"}
    ) as reply:
        reply.update(output="Hello", usage_details={"input": 5, "output": 2}, metadata={"n": 2})
        reply.score(name="stars", value=4, config_id=config.id)
        reply.score(name="polite", value=True, data_type="BOOLEAN")
        reply.score_trace(name="tone", value="kind")
        link = sdk.get_trace_url()
    sdk.create_score(name="note", value="Went well.", data_type="TEXT", session_id="s1")
    sdk.flush()

    [observation] = sdk.api.observations.get_many(
        fields="core,basic,time,io,metadata,model,usage,prompt,metrics,trace_context"
    ).data
    assert (observation.id, observation.output, observation.metadata, observation.usage_details["total"]) == (
        reply.id,
        "Hello",
        {"n": 2},
        7,
    )
    scores = sdk.api.scores.get_many(fields="details,subject,annotation").data
    assert {score.name: (score.value, score.subject.kind) for score in scores} == {
        "stars": (4, "observation"),
        "polite": (True, "observation"),
        "tone": ("kind", "trace"),
        "note": ("Went well.", "session"),
    }
    assert [found.name for found in sdk.api.score_configs.get().data] == ["stars"]
    assert link == f"{server.url}/project/default/traces/{reply.trace_id}"


def test_evaluators_and_rules_are_managed_through_the_sdk(sdk):
    evaluator = sdk.api.evaluators.create(
        request=CreateEvaluatorRequest_Code(name="ok", source_code=IS_OK, source_code_language="PYTHON")
    )
    assignment = EvaluationRuleEvaluatorAssignmentInput(evaluator_id=evaluator.id)
    rule = sdk.api.evaluation_rules.create(
        name="all", enabled=True, evaluator_assignments=[assignment], filter=[where("name", "any of", ["a"])]
    )
    sdk.api.evaluation_rules.update(rule.id, sampling=0.5)

    [listed] = sdk.api.evaluators.list().data
    assert (listed.source_code, listed.evaluation_rule_assignments[0].evaluation_rule_id) == (IS_OK, rule.id)
    assert [version.version for version in sdk.api.evaluators.list_versions(evaluator.id).data] == [1]
    assert [(found.sampling, found.filter[0].value) for found in sdk.api.evaluation_rules.list().data] == [(0.5, ["a"])]
    assert sdk.api.evaluators.delete(evaluator.id).id == evaluator.id


def test_the_sdk_makes_a_connection_and_a_judge(sdk, provider):
    connection = sdk.api.llm_connections.upsert(
        provider="local", adapter="openai", secret_key="sk-123456789", base_url=provider.url, custom_models=["m"]
    )
    judge = sdk.api.evaluators.create(request=judge_body(modelConfig={"provider": "local", "model": "m"}))

    assert [row.id for row in sdk.api.llm_connections.list().data] == [connection.id]
    assert sdk.api.evaluators.get(judge.id).variables == ["output"]
