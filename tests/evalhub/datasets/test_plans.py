"""An import shows what it will do, and then does just that."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evalhub.datasets.files.differences import difference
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


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("input,output\nq,old\nz,same", "id,input,output\n1,q,new\n2,z,same"),
        ("id,input,output\n1,q,old\n2,z,same", "id,input,output\n1.0,Q,new\n2.0,z,same"),
        ("id,input,output\n1.0,q,old\n問2 ,z,same", "id,input,output\n 1,Q,new\n問2,z,same"),
        ("id,input,output\n1,q,old\n1.0,z,same", "id,input,output\n1.0,z,same\n1,Q,new"),
        ('input,output\n"a\nb",old\nz,same', 'input,output\r\n"a\r\nb",new\r\nz,same'),
        ("input,output\ncafé,old\nz,same", "input,output\ncafe\u0301 ,new\nz,same"),
        ("input,output\nq,old\nq ,same", "input,output\nq ,same\nq,new"),
        ("input,output\nq,old\nq,same", "id,input,output\n1,q,same\n2,q,new"),
    ],
)
def test_a_corrected_file_does_not_double_its_rows(api, before, after):
    upload(api, "a.csv", before)
    first, second = (item["id"] for item in items_of(api))

    assert counts(upload(api, "a.csv", after, details=True)) == {"changed": 1, "unchanged": 1}
    assert [(item["id"], item["expectedOutput"]) for item in items_of(api)] == [(first, "new"), (second, "same")]
    assert counts(upload(api, "a.csv", after, details=True)) == {"unchanged": 2}


def test_an_item_takes_a_new_id_only_if_it_had_none(api):
    send(api, "q,a")
    [item] = items_of(api)

    assert "Those items take the ids" in send(api, "1,q,a", "id,input,output").json()["notes"][0]
    assert counts(send(api, "1,corrected,a", "id,input,output")) == {"changed": 1}
    assert "They are added as new" in send(api, "2,corrected,b", "id,input,output").json()["notes"][0]
    api.call("POST", ITEMS, {"datasetName": "imported", "id": item["id"], "expectedOutput": "c"})
    assert pairs(api) == "corrected,c corrected,b"
    assert api.call("POST", ITEMS, {"datasetName": "imported", "id": "1", "expectedOutput": "d"})["id"] == item["id"]
    assert pairs(api) == "corrected,d corrected,b"
    api.call("DELETE", f"{ITEMS}/{item['id']}")
    assert pairs(api) == "corrected,b"


def test_an_item_keeps_the_keys_of_its_metadata_that_have_no_column(api):
    send(api, "q,a,t,en", "input,output,tag,lang")

    assert counts(send(api, "q,a,t", "input,output,tag")) == {"unchanged": 1}
    for row, expected in {"q,a,u": {"tag": "u", "lang": "en"}, "q,a,": {"lang": "en"}}.items():
        send(api, row, "input,output,tag")
        assert items_of(api)[0]["metadata"] == expected
    send(api, 'q,a,{"b":1}', "input,output,metadata")
    assert items_of(api)[0]["metadata"] == {"b": 1}


def test_the_choice_of_columns_is_remembered_for_the_same_header(api):
    send(api, "q,a", "Pytanie,Odpowiedź", input="Pytanie", expectedOutput="Odpowiedź")
    send(api, "z,z")

    assert counts(send(api, "b,q", "Odpowiedź,Pytanie")) == {"changed": 1, "missing": 1}
    assert pairs(api) == "q,b z,z"
    assert send(api, "q,a", "Pytanie,Inne").status_code == 400
    assert counts(send(api, "q,c", "Pytanie,Odpowiedź", input="Odpowiedź", dryRun=True))["created"] == 1


@pytest.mark.without_database
def test_a_difference_can_be_seen():
    assert difference("", "yes", "yes ").after == "yes·"
    assert difference("", "a\nb", "a\r\nb").after == "a␍↵\nb"
    assert difference("", "x\n" * 60 + "old", "x\n" * 60 + "new" + "\ny" * 60).after == "…x\nx\nnew\ny\ny\ny\n…"
