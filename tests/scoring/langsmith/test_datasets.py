import io

import pytest
from langsmith.utils import LangSmithConflictError, LangSmithError, LangSmithNotFoundError

from tests.scoring.langsmith.conftest import START, run, send


def questions(smith, **arguments):
    return [example.inputs["q"] for example in smith.list_examples(dataset_name="quiz", **arguments)]


@pytest.fixture
def ids(smith):
    dataset = smith.create_dataset("quiz", description="Sums", metadata={"team": "maths"})
    examples = [
        {"inputs": {"q": 1}, "outputs": {"a": 2}, "split": "train", "metadata": {"level": "easy"}},
        {"inputs": {"q": 2}, "outputs": {"a": 4}, "split": ["train", "test"], "metadata": {"level": True}},
        {"inputs": {"q": 3}},
    ]
    return smith.create_examples(dataset_id=dataset.id, examples=examples)["example_ids"]


def test_examples_are_found_by_split_metadata_filter_and_id(smith, ids):
    assert questions(smith, offset=1, limit=1) == questions(smith, splits=["test"]) == [2]
    assert questions(smith, splits=["base"]) == questions(smith, example_ids=ids[2:]) == [3]
    assert (questions(smith, metadata={"level": "easy"}), questions(smith, metadata={"level": 1})) == ([1], [])
    assert questions(smith, filter="""and(exists(metadata, "level"), not(has(metadata, '{"level": "easy"}')))""") == [2]
    smith.update_dataset_splits(dataset_name="quiz", split_name="test", example_ids=ids[1:2], remove=True)
    assert smith.list_dataset_splits(dataset_name="quiz") == ["base", "train"]
    [dataset] = smith.list_datasets(dataset_name_contains="QUI", metadata={"team": "maths"})
    assert (dataset.example_count, dataset.description, dataset.data_type) == (3, "Sums", "kv")
    assert list(smith.list_datasets(data_type="chat")) == []


def test_each_change_is_a_version_that_a_time_or_a_tag_finds(smith, ids):
    first = smith.read_example(ids[0]).modified_at
    smith.update_dataset_tag(dataset_name="quiz", as_of=first, tag="prod")
    smith.update_example(ids[0], inputs={"q": 10}, metadata={"level": "hard"})
    smith.delete_examples(ids[1:2])

    assert questions(smith) == [10, 3]
    assert questions(smith, as_of="prod") == questions(smith, as_of=first) == [1, 2, 3]
    changed = smith.read_example(ids[0])
    assert (changed.outputs, changed.metadata) == ({"a": 2}, {"level": "hard", "dataset_split": ["train"]})
    assert smith.read_example(ids[1], as_of=first).inputs == {"q": 2}
    assert [one.tags for one in smith.list_dataset_versions(dataset_name="quiz")] == [["latest"], [], ["prod"]]
    assert smith.read_dataset_version(dataset_name="quiz", tag="prod").as_of == first
    diff = smith.diff_dataset_versions(dataset_name="quiz", from_version="prod", to_version="latest")
    assert [str(id) for id in diff.examples_modified + diff.examples_removed + diff.examples_added] == ids[:2]
    with pytest.raises(LangSmithNotFoundError):
        smith.read_example(ids[1])
    smith.delete_dataset(dataset_name="quiz")
    assert not smith.has_dataset(dataset_name="quiz")


def test_what_cannot_be_stored_is_refused_whole(smith, ids):
    with pytest.raises(LangSmithConflictError):
        smith.create_dataset("quiz")
    with pytest.raises(LangSmithConflictError):
        smith.create_examples(dataset_name="quiz", examples=[{"inputs": {"q": 4}}, {"id": ids[0], "inputs": {"q": 5}}])
    with pytest.raises(LangSmithError, match="does not support `transformations`"):
        smith.create_dataset(
            "other", transformations=[{"path": ["inputs"], "transformation_type": "remove_extra_fields"}]
        )
    smith.create_dataset("strict", inputs_schema={"type": "object", "required": ["q"]})
    with pytest.raises(LangSmithError, match="required"):
        smith.create_examples(dataset_name="strict", examples=[{"inputs": {"q": 1}}, {"inputs": {}}])

    assert (questions(smith), smith.read_dataset(dataset_name="strict").example_count) == ([1, 2, 3], 0)


def test_items_of_any_origin_are_examples_and_an_experiment_keeps_the_version_that_it_ran_on(
    smith, http, api, project, work
):
    api.call("POST", "/api/public/v2/datasets", {"name": "quiz"})
    api.call(
        "POST", "/api/public/dataset-items", {"datasetName": "quiz", "id": "first", "input": "1+1", "expectedOutput": 2}
    )
    [old] = smith.list_examples(dataset_name="quiz")
    assert (old.inputs, old.outputs) == ({"input": "1+1"}, {"output": 2})
    smith.update_example(old.id, outputs={"output": 3})
    assert api.call("GET", "/api/public/dataset-items/first")["input"] == "1+1"

    smith.create_project("then", reference_dataset_id=old.dataset_id)
    extra = {"metadata": {"example_version": old.modified_at.isoformat()}}
    send(http, [sent := run(session_name="then", reference_example_id=str(old.id), extra=extra)])
    work()

    result = project.run_items.get()
    assert (result.item_id, result.observation.content.expected_output) == ("first", "2")
    [shown] = smith.get_experiment_results(name="then")["examples_with_runs"]
    assert [(str(one.id), one.reference_example_id) for one in shown.runs] == [(sent["id"], old.id)]
    copied = smith.create_example(dataset_name="quiz", source_run_id=sent["id"], use_source_run_io=True)
    assert (copied.inputs, copied.outputs, str(copied.source_run_id)) == (sent["inputs"], sent["outputs"], sent["id"])


@pytest.mark.without_database
def test_older_sdks_write_examples_as_json(smith, http):
    dataset, path = str(smith.create_dataset("quiz").id), "/api/langsmith/examples"
    many = http.post(f"{path}/bulk", [{"dataset_id": dataset, "inputs": {"q": n}} for n in (1, 2)], "application/json")
    one = http.post(path, {"dataset_id": dataset, "inputs": {"q": 3}}, "application/json").json()
    http.patch(f"{path}/bulk", [{"id": many.json()[0]["id"], "inputs": {"q": 10}}], "application/json")
    http.patch(f"{path}/{one['id']}", {"inputs": {"q": 30}, "dataset_id": dataset}, "application/json")
    http.delete(f"{path}/{many.json()[1]['id']}")

    assert questions(smith) == [10, 30]


def test_an_experiment_on_an_iterator_expects_what_it_ran_on_and_has_that_version(smith, http, project):
    dataset = smith.create_dataset("quiz")
    smith.create_examples(dataset_id=dataset.id, examples=[{"inputs": {"q": n}} for n in range(3)])
    first = list(smith.list_examples(dataset_id=dataset.id))
    smith.create_examples(dataset_id=dataset.id, examples=[{"inputs": {"q": n}} for n in (7, 8)])
    ended = {"dataset_version": first[0].modified_at.isoformat(), "dataset_splits": ["base"]}

    for name, counted, expected in (("iterator", {}, 2), ("list", {"num_examples": 3}, 3)):
        body = {"name": name, "reference_dataset_id": str(dataset.id), "start_time": START.isoformat()} | counted
        id = http.post("/api/langsmith/sessions", body, "application/json").json()["id"]
        early, late = (run(session_name=name, reference_example_id=str(one.id)) for one in first[:2])
        send(http, [early])
        smith.update_project(id, metadata=ended)
        send(http, [late])
        experiment = project.experiments.get(name=name)
        assert (experiment.expected_items, experiment.dataset_version) == (expected, 1)


def test_a_csv_file_becomes_a_dataset_whole_or_not_at_all(smith, project):
    def upload(outputs):
        return smith.upload_csv(("quiz.csv", io.BytesIO("q,a,level\nГде?,007,easy\n".encode())), ["q"], outputs)

    with pytest.raises(LangSmithError, match="has no column “answer”"):
        upload(["answer"])
    assert not project.datasets.exists()
    dataset = upload(["a"])
    [example] = smith.list_examples(dataset_name="quiz")
    assert (dataset.example_count, example.inputs, example.outputs) == (1, {"q": "Где?"}, {"a": "007"})
    assert example.metadata["level"] == "easy"


@pytest.mark.parametrize("header", ["QUESTION;Right Answer", " question ;right_answer"])
def test_a_csv_files_columns_are_found_in_any_spelling_and_get_the_callers(smith, header):
    smith.upload_csv(("quiz.csv", io.BytesIO(f"{header}\nWhy?;3,5\n".encode())), ["question"], ["right_answer"])

    [example] = smith.list_examples(dataset_name="quiz")
    assert (example.inputs, example.outputs) == ({"question": "Why?"}, {"right_answer": "3,5"})
    assert example.metadata == {"dataset_split": ["base"]}


def test_a_csv_file_whose_first_rows_could_be_lost_is_refused(smith, project):
    text = b"Why?,Because.\nHow?,So.\nWho?,Ann.\n\nquestion,answer\nWhen?,Now.\n"

    with pytest.raises(LangSmithError, match="the rows above it could be data"):
        smith.upload_csv(("quiz.csv", io.BytesIO(text)), ["question"], ["answer"])
    assert not project.datasets.exists()
