"""What evaluators and pages make of LangSmith's runs."""

import json

import pytest

from evalhub.media.services import store
from evaluators.contract.samples import Sample
from scoring.executions.targets import sample_around
from tests.scoring.langsmith.conftest import run, send
from tests.support.media import asking_about, png, uri
from tests.support.spans import span

CHAT = [{"role": "user", "content": "Погода?"}]
SEES_ALL = """import json
def perform_eval(run):
    return {"key": "KEY", "score": 1, "comment": json.dumps(run)}
"""


def read(project, id):
    """The question and the reply, which a test case keeps."""
    stored = sample_around(project.observations.get(span_id=id), "observation")
    case = Sample.from_context(stored.self_contained(with_spans=False).to_context())
    first, second = ([one and one.text for one in (sample.question, sample.reply)] for sample in (stored, case))
    assert first == second
    return first


def test_a_function_has_the_question_and_the_reply_that_langfuses_decorator_gives_it(api, http, project):
    for argument, value, expected in [
        ("Погода?", "It is 21", ["Погода?", "It is 21"]),
        ("Why?", None, ["Why?", None]),
        (CHAT, 21, ["Погода?", "21"]),
        ("Why?", ["a", "b"], ["Why?", '["a","b"]']),
    ]:
        output = None if value is None else value if isinstance(value, str) else json.dumps(value, separators=",:")
        api.ingest(observed := span(input={"args": [argument], "kwargs": {}}, output=output))
        python = run(inputs={"asked": argument}, outputs={"output": value})
        javascript = run(inputs={"input": argument}, outputs={"outputs": value})
        send(http, [python, javascript])
        assert [read(project, id) for id in (observed["spanId"], python["id"], javascript["id"])] == [expected] * 3


def test_an_applications_own_record_is_not_taken_for_a_wrapping(api, http, project):
    api.ingest(other := span(input='{"city":"Oslo"}', output='{"output":"21"}'))
    chain = run(inputs={"city": "Oslo"}, outputs={"output": "21"}, extra={"runtime": {"library": "langchain-core"}})
    send(http, [chain, record := run(inputs={"a": "1", "b": "2"}, outputs={"output": "21", "unit": "C"})])

    assert read(project, other["spanId"]) == ['{"city":"Oslo"}', '{"output":"21"}']
    assert read(project, chain["id"]) == ['{"city":"Oslo"}', "21"]
    assert read(project, record["id"]) == ['{"a":"1","b":"2"}', '{"output":"21","unit":"C"}']


def test_perform_eval_sees_the_same_run_however_it_reads_it_and_whatever_the_target(api, http, smith, work, later):
    only_roots = [{"type": "string", "column": "name", "operator": "=", "value": "root"}]
    api.rule(api.evaluator(SEES_ALL.replace("KEY", "observation")), filter=only_roots)
    api.rule(
        api.evaluator("def perform_eval(run):\n    return {'children': len(run['child_runs'])}"), filter=only_roots
    )
    root = run("root", outputs={"output": "ok"})
    middle, usage = run("middle", root, at=1), {"usage_metadata": {"input_tokens": 10, "output_tokens": 5}}
    send(http, [root, middle, run("leaf", middle, at=2, run_type="llm", outputs=usage)])
    smith.create_feedback(root["id"], "thumbs", score=1)
    work()
    send(http, [run("late", root, at=3, run_type="llm", outputs=usage, error="No.")])
    work()

    seen = json.loads(api.scores(name="observation")[0]["comment"])
    assert [score["value"] for score in api.scores(name="children")] == [2]
    assert (seen["total_tokens"], seen["outputs"], seen["feedback_stats"]["thumbs"]["avg"]) == (30, root["outputs"], 1)
    assert [
        (one["name"], one["status"], one["parent_run_id"], one["total_tokens"], len(one["child_runs"]))
        for one in seen["child_runs"]
    ] == [("middle", "success", root["id"], 15, 1), ("late", "error", root["id"], 15, 0)]

    api.rule(api.evaluator(SEES_ALL.replace("KEY", "trace")), target="trace")
    send(http, patch=[root | {"end_time": "2026-03-01T12:00:09+00:00"}])
    work()
    later(600)
    work()
    of_trace, of_root = (json.loads(api.scores(name=name)[0]["comment"]) for name in ("trace", "observation"))
    assert of_trace | {"feedback_stats": None} == of_root | {"feedback_stats": None}


def test_attachments_reach_judges_code_and_pages(api, http, smith, project, provider, work, editor):
    own, of_example = png(), png()
    provider.connect(api)
    for source in ("input", "question", "conversation"):
        api.rule(api.judge(prompt="Good? {{v}}", variableMapping=[{"variable": "v", "source": source}]))
    api.rule(
        api.evaluator(
            "def perform_eval(run, example):\n"
            "    return {'key': 'files', 'score': 1, 'comment': example['attachments']['photo']['presigned_url']}"
        )
    )
    dataset = smith.create_dataset("pictures")
    given = {"inputs": {"q": "What?"}, "attachments": {"photo": ("image/png", of_example)}}
    [example] = smith.create_examples(dataset_id=dataset.id, examples=[given])["example_ids"]
    smith.create_project("looking", reference_dataset_id=dataset.id)
    metadata = {"attachment.scan": store(project, own, "image/png")}
    send(http, [run(session_name="looking", reference_example_id=example, extra={"metadata": metadata})])
    work()

    parts = [request.body["messages"][-1]["content"] for request in provider.requests]
    assert [[one["image_url"]["url"] for one in own if "image_url" in one] for own in parts] == [
        [uri(of_example), uri(own)]
    ] * 3
    assert api.scores(name="files")[0]["comment"] == uri(of_example)
    results = editor.get(project.experiments.get().get_absolute_url(), follow=True).text
    trace = editor.get(project.observations.get().get_absolute_url(), follow=True).text
    assert results.count('alt="An attached image"') == 2
    assert trace.partition('<h3 class="grow">Output')[0].count('alt="An attached image"') == 2


@pytest.mark.parametrize("file", [uri(b"<html>" * 400), uri(b"BM" + png(), "image/bmp")], ids=["html", "bmp"])
def test_a_judge_is_not_sent_a_file_that_no_model_takes(api, provider, work, file):
    provider.connect(api)
    api.rule(api.judge(prompt="Good? {{q}}", variableMapping=[{"variable": "q", "source": "question"}]))
    api.ingest(span(input=asking_about(file)))
    work()

    sent = json.dumps(provider.requests[0].body["messages"])
    assert "not shown" in sent
    assert "base64" not in sent


def test_a_reference_that_a_score_quotes_stays_a_reference(api, http, project):
    picture = uri(png())
    send(http, [sent := run(inputs={"comment": picture})])
    quoted = json.loads(project.observations.get().content.input)["comment"]
    score = {"traceId": sent["id"], "observationId": sent["id"], "name": "size", "value": 1}
    api.call("POST", "/api/public/scores", score | {"comment": quoted, "metadata": {"saw": quoted}})

    trace = api.call("GET", f"/api/public/traces/{sent['id']}")
    assert trace["observations"][0]["input"] == {"comment": picture}
    assert [(one["comment"], one["metadata"]["saw"]) for one in trace["scores"]] == [(quoted, quoted)]
    assert [one["comment"] for one in api.scores() + http.get("/api/langsmith/feedback").json()] == [quoted] * 2
