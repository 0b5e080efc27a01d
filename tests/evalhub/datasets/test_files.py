import csv
import io
import json
import socket
from datetime import date

import openpyxl
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from evalhub.datasets.models import Dataset
from evalhub.datasets.writing import Entry, Writer
from tests.support.experiments import DATASETS, ITEMS, command, items_of, upload

CLEAN = 'input,expected_output,topic\n"Größe, bitte?",007,café\n"{""a"": [1]}","two\nlines",\n'
EXPECTED = [("Größe, bitte?", "007", {"topic": "café"}), ({"a": [1]}, "two\nlines", None)]
ROWS = list(csv.reader(io.StringIO(CLEAN)))
TEXT = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0"), max_size=8) | st.sampled_from(
    ["=1+1", "{}", " [1]", "'@", "true", "-1", "\r", " ", '{"a": 1.10}', "\n```\n", "日本", "é"]
)
VALUE = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | TEXT,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(TEXT, inner, max_size=2),
    max_leaves=3,
)


def contents(api, dataset="imported"):
    return [(item["input"], item["expectedOutput"], item["metadata"]) for item in items_of(api, dataset)]


def delimited(separator, rows=ROWS):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows(rows)
    return text.getvalue()


def workbook(*sheets):
    book, data = openpyxl.Workbook(), io.BytesIO()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save(data)
    return data.getvalue()


RECORDS = [{"input": i, "expected_output": e} | (m or {}) for i, e, m in EXPECTED]
SAVED = {
    "clean.csv": CLEAN,
    "bom.csv": "\ufeff" + CLEAN,
    "windows.csv": delimited(";").encode("cp1252"),
    "unicode.txt": delimited("\t").encode("utf-16"),
    "hinted.csv": "sep=|\r\n" + delimited("|"),
    "titled.csv": "Test questions, March\n\n" + delimited(";"),
    "padded.csv": delimited(",", [["Questions", "", ""], ["", "", ""], *ROWS, ["", "", ""]]),
    "gaps.csv": delimited(",", [ROWS[0], [], ROWS[1], [" "], ROWS[2], []]),
    "case.csv": CLEAN.replace("input,expected_output", " Input ,EXPECTED OUTPUT"),
    "trailing.csv": delimited(",", [[*row, ""] for row in ROWS]),
    "joined.csv": delimited(",", [*ROWS[:2], ROWS[0], ROWS[2]]),
    "book.xlsx": workbook([["Notes for the team"]], [["Our test set"], [], *ROWS]),
    "array.json": json.dumps(RECORDS, indent=2),
    "wrapped.json": json.dumps({"items": RECORDS}),
    "lines.jsonl": "\ufeff" + "\r\n\r\n".join(map(json.dumps, RECORDS)),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_file_as_people_save_it_gives_the_same_items(api, name):
    answer = upload(api, name, SAVED[name])

    assert (answer.status_code, answer.json()) == (201, {"created": 2, "updated": 0})
    assert contents(api) == EXPECTED


@pytest.mark.parametrize(
    ("name", "content", "fields", "expected"),
    [
        ("a.csv", "question;answer\n2,5 + 1;3,5\n", {}, [("2,5 + 1", "3,5", None)]),
        ("a.csv", "a;b\n2,5 + 1;3,5\n", {"input": "A", "expectedOutput": "b"}, [("2,5 + 1", "3,5", None)]),
        (
            "a.csv",
            'input\n007\n1e3\nTRUE\nnull\n"""x"""\n{broken\nHello, you\n',
            {},
            [(text, None, None) for text in ("007", "1e3", "TRUE", "null", '"x"', "{broken", "Hello, you")],
        ),
        (
            "a.csv",
            "city,year,why,note\nRome,1960,Games,n\n",
            {"input": "city,year", "metadata": "why"},
            [({"city": "Rome", "year": "1960"}, None, {"why": "Games"})],
        ),
        (
            "a.csv",
            'input, output\nHi, Hello\na,"b"\nc, "d, e"\n',
            {},
            [("Hi", "Hello", None), ("a", "b", None), ("c", "d, e", None)],
        ),
        ("a.csv", 'input,output\n5" nail,the 2" one\n', {}, [('5" nail', 'the 2" one', None)]),
        ("a.csv", "input\nsame\nsame\n", {}, [("same", None, None)] * 2),
        (
            "a.xlsx",
            workbook([["input", "output", "day"], [7, True, date(2026, 3, 1)]]),
            {},
            [("7", "TRUE", {"day": "2026-03-01"})],
        ),
        (
            "a.jsonl",
            '{"input": {"id": 90071992547409931}, "expectedOutput": 4}',
            {},
            [({"id": 90071992547409931}, 4, None)],
        ),
    ],
    ids=lambda value: value[:12] if isinstance(value, str) else "",
)
def test_cells_stay_what_they_are(api, name, content, fields, expected):
    assert upload(api, name, content, **fields).status_code == 201
    assert contents(api) == expected


@pytest.mark.parametrize(
    ("name", "content", "reason"),
    [
        ("a.csv", "Title\n\ninput,output\na,b\n,c\n", "Row 5, column “input”: the input is empty"),
        ("a.csv", "input,output\na,b\n1,5,2\n", "Row 3, column 3"),
        ("a.csv", 'input,output\n"a,b\nc,d\n', "Row 2 has a quotation mark"),
        ("a.csv", "id,input\n1,a\n1,b\n", "Row 3, column “id”"),
        ("a.csv", "question,prompt\na,b\n", "Both “question” and “prompt”"),
        ("a.csv", "left,right\na,b\n", "“left”, “right”"),
        ("a.csv", "input,input\na,b\n", "two columns"),
        ("a.csv", "input\n", "no rows"),
        ("a.jsonl", '{"input": 1}\n{"input": NaN}', "Row 2: NaN"),
        ("a.json", '[\n{"input": 1},\n]', "line 3"),
        ("a.json", "[1]", "Row 1 must be an object"),
        ("a.xlsx", workbook([["input"], ["a"]], [["input"], ["b"]]), "Several sheets"),
        ("a.xlsx", b"PK\x03\x04 cut off", "not an XLSX"),
    ],
    ids=lambda value: value[:12] if isinstance(value, str) else "",
)
def test_a_refusal_names_the_cause_and_stores_nothing(api, name, content, reason):
    answer = upload(api, name, content)

    assert (answer.status_code, reason in answer.json()["message"]) == (400, True), answer.text
    assert api.call("GET", DATASETS)["data"] == []


def test_a_schema_guards_imports_and_single_items(api, listener):
    api.call("POST", DATASETS, {"name": "imported", "inputSchema": {"type": "object", "required": ["q"]}})

    assert "Row 3, column “input”" in upload(api, "a.csv", 'input\n"{""q"": 1}"\nplain\n').json()["message"]
    assert "'q' is a required property" in api.refusal("POST", ITEMS, {"datasetName": "imported", "input": {}})
    assert contents(api) == []
    api.call("POST", DATASETS, {"name": "imported", "inputSchema": {"$ref": listener.url}})
    assert "cannot be applied" in api.refusal("POST", ITEMS, {"datasetName": "imported", "input": {}})
    assert "no JSON Schema" in api.refusal("POST", DATASETS, {"name": "other", "inputSchema": {"type": "word"}})


def test_importing_again_doubles_nothing_and_an_id_updates(api):
    for _ in range(2):
        counts = upload(api, "a.csv", CLEAN).json()
    upload(api, "b.csv", "id,input\nx,old\n")

    assert counts == {"created": 0, "updated": 2}
    assert upload(api, "b.csv", "id,input\nx,new\n").json() == {"created": 0, "updated": 1}
    assert [input for input, _, _ in contents(api)] == [EXPECTED[0][0], {"a": [1]}, "new"]


@settings(max_examples=20)
@example(rows=[("[1.10]", [1e22, 1.1], '{"a": 1.10}')])
@given(rows=st.lists(st.tuples(VALUE, VALUE, VALUE), min_size=1, max_size=4))
def test_an_export_comes_back_equal_and_runs_no_formula(api, editor, project, rows):
    project.datasets.all().delete()
    source = Dataset.objects.create(project=project, name="source")
    Writer(source, [Entry(f"={n}", *row, is_archived=n == 3) for n, row in enumerate(rows)], "").run()

    def export(dataset, extension):
        return editor.get(f"/project/shop/datasets/dataset/{dataset.pk}/export.{extension}").getvalue()

    for extension in ("jsonl", "csv"):
        assert upload(api, f"a.{extension}", export(source, extension), extension).status_code == 201
        assert export(project.datasets.get(name=extension), "jsonl") == export(source, "jsonl")
    cells = [cell for row in csv.reader(io.StringIO(export(source, "csv").decode(), newline="")) for cell in row]
    assert all(
        isinstance(json.loads(cell), int | float) for cell in cells if cell.lstrip().startswith(("=", "+", "-", "@"))
    )


@pytest.mark.parametrize("dies", [True, False])
def test_an_import_that_stops_half_way_shows_nothing(api, project, later, dies):
    upload(api, "a.csv", "id,input\n0,kept\n")
    steps = iter(Writer(project.datasets.get(), [Entry(str(n), "staged") for n in range(2500)], "big"))
    next(steps)

    assert contents(api) == [("kept", None, None)]
    assert "is running" in api.refusal("POST", ITEMS, {"datasetName": "imported", "input": "early"})
    later(61) if dies else steps.close()
    api.call("POST", ITEMS, {"datasetName": "imported", "input": "added"})
    steps.close()
    assert [input for input, _, _ in contents(api)] == ["kept", "added"]


@pytest.mark.without_database
def test_the_command_imports_and_too_much_is_refused_before_it_is_sent(server, tmp_path):
    server.start("--no-worker")
    (file := tmp_path / "a.csv").write_text("q,a\n" + "".join(f"{n},{n}\n" for n in range(3000)))

    arguments = ("dataset", "import", file, "--name", "d", "--input", "q")

    code, output = command(server, *arguments)
    assert (code, output.splitlines()[-1]) == (0, "Imported into “d”: 3,000 new, 0 changed, 0 unchanged.")
    file.write_text("q,a\n7,seven\n")
    assert command(server, *arguments, "--dry-run", "--archive-missing")[1].splitlines()[2:5] == [
        "Columns: q (input), a (metadata)",
        "Row 2, changed: '7'",
        """  Metadata: '{"a":"7"}' → '{"a":"seven"}'""",
    ]
    assert server.api.call("GET", ITEMS, datasetName="d")["meta"]["totalItems"] == 3000
    with socket.create_connection(("127.0.0.1", server.port)) as connection:
        connection.sendall(
            b"POST /api/v1/dataset-imports HTTP/1.1\r\nHost: localhost\r\nContent-Length: 220000000\r\n\r\n"
        )
        answer = connection.makefile().read()
    assert " 413 " in answer
    assert "larger than 200 MB" in answer
