"""An import shows what it will do, and then does just that."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evalhub.datasets.files.plans import Plan
from evalhub.datasets.services import write_items
from evalhub.datasets.writing import Entry, Writer
from tests.support.experiments import DATASETS, ITEMS, items_of, upload

COUNTS = ("created", "changed", "unchanged", "restored", "missing")


def send(api, rows, header="input,output", **fields):
    return upload(api, "a.csv", "\n".join([header, *rows.split()]), details=True, **fields)


def counts(answer):
    return {name: count for name in COUNTS if (count := answer.json()[name])}


def pairs(api):
    return " ".join(f"{item['input']},{item['expectedOutput']}" for item in items_of(api))


@pytest.mark.parametrize(
    ("before", "file", "after", "expected"),
    [
        ("au,Sydney fr,Paris", "au,Canberra fr,Paris", "au,Canberra fr,Paris", {"changed": 1, "unchanged": 1}),
        ("首都,大阪 b,2", "c,3 首都,東京", "首都,東京 b,2 c,3", {"created": 1, "changed": 1, "missing": 1}),
        ("hi,a hi,b", "hi,b hi,a", "hi,a hi,b", {"unchanged": 2}),
        ("hi,a hi,b", "hi,c hi,a", "hi,a hi,c", {"changed": 1, "unchanged": 1}),
        ("hi,a", "hi,b hi,a", "hi,a hi,b", {"created": 1, "unchanged": 1}),
        ("hi,a hi,b", "hi,c", "hi,a hi,b hi,c", {"created": 1, "missing": 2}),
        ("hi,a hi,a", "hi,a hi,a hi,a", "hi,a hi,a hi,a", {"created": 1, "unchanged": 2}),
    ],
)
def test_a_row_without_an_id_corrects_the_item_with_its_input(api, before, file, after, expected):
    send(api, before)
    ids = [item["id"] for item in items_of(api)]

    assert counts(send(api, file, dryRun=True)) == expected
    assert pairs(api) == before
    assert counts(send(api, file)) == expected
    assert (pairs(api), [item["id"] for item in items_of(api)][: len(ids)]) == (after, ids)


def test_the_metadata_tells_which_of_two_items_is_corrected(api):
    send(api, "hi,Hello,en hi,Halo,de", "input,output,language")

    send(api, "hi,Hallo,de", "input,output,language")

    assert pairs(api) == "hi,Hello hi,Hallo"


def test_an_item_keeps_what_the_file_has_no_column_for(api):
    api.call("POST", DATASETS, {"name": "imported"})
    api.call("POST", ITEMS, {"datasetName": "imported", "input": "q", "metadata": {"a": 1}, "sourceTraceId": "t"})

    send(api, "q,right")

    [item] = items_of(api)
    assert (item["expectedOutput"], item["metadata"], item["sourceTraceId"]) == ("right", {"a": 1}, "t")


def test_the_preview_has_the_true_counts_and_the_differences(api):
    send(api, "1,a,A 2,b,B 3,c,C 4,d,D", "id,input,output")
    api.call("POST", ITEMS, {"datasetName": "imported", "id": "3", "status": "ARCHIVED"})
    file = ("1,a,A 2,other,B 3,c,C 5,e,E", "id,input,output")

    preview = send(api, *file, dryRun=True, archiveMissing=True)

    assert (preview.status_code, counts(preview)) == (200, dict.fromkeys(COUNTS, 1))
    assert preview.json()["examples"][0] == {
        "outcome": "changed",
        "row": 3,
        "id": "2",
        "input": "other",
        "differences": [{"field": "Input", "before": "b", "after": "other"}],
    }
    assert "If the ids belong to another sheet" in preview.json()["notes"][0]
    assert counts(send(api, *file, dryRun=True, leaveOut="id"))["created"] == 2
    assert counts(send(api, *file, archiveMissing=True, plan=preview.json()["plan"])) == counts(preview)
    assert pairs(api) == "a,A other,B c,C e,E"


@pytest.mark.parametrize("change", ["dataset", "file", "option"])
def test_a_plan_that_no_longer_holds_is_not_carried_out(api, change):
    send(api, "a,1")
    plan = send(api, "a,2", dryRun=True).json()["plan"]
    if change == "dataset":
        send(api, "a,theirs")
    before = pairs(api)

    answer = send(api, "a,3" if change == "file" else "a,2", plan=plan, archiveMissing=change == "option")

    assert (answer.status_code, pairs(api)) == (409, before)


def test_a_dry_run_makes_no_dataset(api):
    assert counts(send(api, "a,1", dryRun=True)) == {"created": 1}
    assert api.call("GET", DATASETS)["data"] == []


def test_an_item_that_is_added_during_an_import_is_compared_too(api, project, monkeypatch):
    send(api, "a,1")
    compare = Plan.compare

    def compare_and_interfere(plan):
        compare(plan)
        monkeypatch.setattr(Plan, "compare", compare)
        write_items(project.datasets.get(), [Entry("theirs", "b", "old")], "")

    monkeypatch.setattr(Plan, "compare", compare_and_interfere)

    assert counts(send(api, "b,new")) == {"changed": 1, "missing": 1}
    assert pairs(api) == "a,1 b,new"


def test_an_import_starts_soon_after_another_was_killed(api, project, later):
    send(api, "a,1")
    killed = iter(Writer(project.datasets.get(), [Entry(str(n), "staged") for n in range(1001)], "big"))
    next(killed)

    refusal = api.refusal("POST", ITEMS, {"datasetName": "imported", "input": "early"})
    assert re.search(r"in (\d|10) seconds", refusal)
    later(9.7)
    assert counts(send(api, "b,2")) == {"created": 1, "missing": 1}
    assert pairs(api) == "a,1 b,2"


ROWS = st.lists(st.tuples(st.sampled_from("ab"), st.sampled_from("12"), st.sampled_from("xy")), min_size=1, max_size=4)


@settings(max_examples=10)
@given(files=st.lists(ROWS, min_size=2, max_size=3))
def test_with_archiving_the_dataset_becomes_the_file(api, project, files):
    project.datasets.all().delete()
    for rows in files:
        file = (" ".join(map(",".join, rows)), "input,output,kind")
        send(api, *file, archiveMissing=True)

        items = project.datasets.get().active_items()
        assert sorted((item.input, item.expected_output, item.metadata["kind"]) for item in items) == sorted(rows)
    assert counts(send(api, *file)) == {"unchanged": len(rows)}
