"""Who gets the files: code, judges, datasets and experiments."""

import json

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from evalhub.datasets.files.exporting import export_jsonl
from evalhub.datasets.services import add_observations
from evalhub.datasets.values import with_file
from evalhub.media import storage
from evalhub.traces.conversation import input_preview
from evalhub.traces.services import delete_traces
from scoring.executions.targets import sample_around
from tests.support.experiments import DATASETS
from tests.support.listener import chat
from tests.support.media import MEDIA, announcement, asking_about, b64, media_id, png, reference, upload, uri
from tests.support.spans import span

READS_THE_IMAGE = """
def evaluate(ctx):
    url = ctx.observation.input[0]["content"][1]["image_url"]["url"]
    assert url in ctx.observation.input_text
    return {"scores": [{"name": "read", "value": f"{ctx.question} {url[:10]} {len(url) > 3_000_000}"}]}
"""


def images_in(request):
    return [part["image_url"]["url"] for part in request.body["messages"][-1]["content"] if "image_url" in part]


def test_code_gets_the_base64_that_fits_and_is_not_stopped_by_more(api, work):
    fitting, large = (span(input=asking_about(uri(png(size)))) for size in (3 * 10**6, 10**7))
    api.rule(api.evaluator(READS_THE_IMAGE))
    api.ingest(fitting, large)
    work()

    assert dict(api.verdicts()) == {
        fitting["spanId"]: "What is this? data:image True",
        large["spanId"]: "What is this? @@@langfus False",
    }


def test_only_code_that_reads_a_lost_file_fails_and_it_says_why(api, project, work):
    picture = png()
    reading = api.evaluator("def perform_eval(run):\n    return {'length': len(run['inputs']['input'])}")
    api.rule(reading, other := api.evaluator())
    api.ingest(span(input=uri(picture), output="ok"))
    # A test case takes the file along.
    context = sample_around(project.observations.get(), "observation").to_context()
    assert context["observation"]["input"] == uri(picture)
    storage.delete(project.pk, media_id(picture))
    work()

    assert "not in the media storage" in api.executions(evaluatorId=reading)[0]["error"]["message"]
    assert api.executions(evaluatorId=other)[0]["status"] == "COMPLETED"
    # Sending it again brings it back.
    assert api.call("POST", MEDIA, announcement(picture))["uploadUrl"]
    api.ingest(span(input=uri(picture)))
    assert [one["input"] for one in api.observations()] == [uri(picture)] * 2


def test_a_judge_gets_images_and_waits_for_a_late_upload(api, provider, work, later):
    inline, early, late, never = png(), png(), png(), png()
    provider.connect(api)
    api.rule(api.judge(prompt="Good? {{q}}", variableMapping=[{"variable": "q", "source": "question"}]))
    bare = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": b64(inline)}}
    api.ingest(
        span(
            input=[
                {
                    "role": "user",
                    "content": [bare, {"type": "text", "text": f"Like {upload(api, early, 'image/jpeg')}?"}],
                }
            ]
        ),
        span(input=asking_about(reference(late))),
        lost := span(input=asking_about(reference(never))),
    )
    work()
    assert list(map(images_in, provider.requests)) == [[uri(early), uri(inline)]]
    assert provider.requests[0].body["messages"][-1]["content"][0]["text"] == "Good? Like [image 1]?\n[image 2]"

    upload(api, late)
    for _ in range(4):
        later(70)
        work()
    assert list(map(images_in, provider.requests[1:])) == [[uri(late)]]
    assert len(api.scores()) == 2
    assert "upload has not arrived" in api.executions(observationId=lost["spanId"])[0]["error"]["message"]


def test_a_datasets_files_outlive_their_trace_and_reach_experiments(api, project, editor, provider, listener, work):
    traced, chosen = png(), png()
    dataset_id = api.call("POST", DATASETS, {"name": "d"})["id"]
    dataset = project.datasets.get()
    api.ingest(span(input={"image": uri(traced)}))
    add_observations(dataset, project.observations.all(), None, with_output=False)
    delete_traces(project, project.observations.all())
    form = {"dataset": dataset_id, "input": "{}", "file": SimpleUploadedFile("a.png", chosen, "image/png")}
    assert editor.post("/project/shop/datasets/item/add/", form).status_code == 302
    work()

    item = dataset.items.order_by("position").last()
    assert f"/media/{media_id(chosen)}" in editor.get(f"/project/shop/datasets/item/{item.pk}/change/").text
    assert json.loads(next(export_jsonl(dataset.items.all())).splitlines()[0])["input"] == {"image": uri(traced)}
    provider.connect(api)
    provider.respond = lambda request: chat("A picture.")
    prompt = api.call("POST", "/api/public/v2/prompts", {"name": "p", "prompt": "Describe {{image}}"})["id"]
    for task in ({"kind": "prompt", "prompt": prompt}, {"kind": "endpoint", "url": listener.url, "concurrency": 2}):
        started = editor.post("/project/shop/experiments/experiment/add/", {"dataset": dataset_id} | task)
        assert started.status_code == 302, started.context["form"].errors
    work()

    expected = sorted(map(uri, (traced, chosen)))
    assert sorted(url for request in provider.requests for url in images_in(request)) == expected
    assert sorted(request.body["input"]["image"] for request in listener.requests) == expected
    assert f"/media/{media_id(chosen)}" in editor.get(started.url, follow=True).text


@pytest.mark.without_database
def test_a_file_is_added_to_any_input_and_previewed_by_its_kind():
    file, chat = reference(b"a"), [{"role": "user", "content": "Hi"}]

    assert with_file(None, file) == file
    assert input_preview(with_file("Look", file)) == "Look [image]"
    assert with_file({"image": 1}, file) == {"image": 1, "image_2": file}
    assert with_file([1], file) == [1, file]
    assert input_preview(json.dumps(with_file(chat, file))) == "[image]"
