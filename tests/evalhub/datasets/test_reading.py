"""Files in other encodings and layouts, workbooks' formats, and the limits. None of this needs a database."""

import io
import json
import zipfile
from datetime import date, datetime, time, timedelta

import openpyxl
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

from evalhub.datasets.files import columns, json_rows, tables
from evalhub.datasets.files.columns import entries_of, guess_roles
from evalhub.datasets.files.limits import MAX_ROW_LENGTH, FileError
from evalhub.datasets.files.tables import Table, reading
from tests.support.workbooks import with_sheet, workbook

pytestmark = pytest.mark.without_database


def read(content, name="a.csv", table=None):
    table = table or Table()
    with reading(table, name, io.BytesIO(content.encode() if isinstance(content, str) else content)):
        roles = guess_roles(table)
        if table.doubts:
            raise FileError(" ".join(table.doubts))
        return [(entry.input, entry.expected_output) for _, entry in entries_of(table, roles)]


@pytest.mark.parametrize(
    ("encoding", "question", "answer"),
    [
        ("cp932", "日本の首都はどこですか", "東京です"),
        ("gbk", "中国的首都是哪里", "北京"),
        ("big5", "台灣的首都是哪裡", "台北"),
        ("cp949", "한국의 수도는?", "서울"),
        ("cp1250", "Miasto?", "Łódź"),
        ("cp1251", "Столица России?", "Москва"),
        ("cp1254", "Türkiye'nin en büyük şehri", "İstanbul"),
        ("ascii", "~{ab~}", "+ADw-"),
    ],
)
@pytest.mark.parametrize("rows_before", [0, 3000])
def test_text_reads_as_it_was_typed(encoding, question, answer, rows_before):
    text = "input,expected_output\r\n" + f"{'ask ' * 25},b\r\n" * rows_before + f"{question},{answer}\r\n"

    assert read(text.encode(encoding))[-1] == (question, answer)


def test_a_guessed_encoding_is_named_and_can_be_changed():
    data, guessed = "input,expected_output\nMiasto?,Łódź\n".encode("cp1250"), Table()
    read(data, table=guessed)

    assert guessed.notes == ["The encoding windows-1250 is a guess. Check the letters."]
    assert read(data, table=Table(encoding="cp1252")) == [("Miasto?", "£ódŸ")]
    for encoding, reason in {"utf-8": "not all text in the encoding utf-8", "zip": "is no encoding"}.items():
        with pytest.raises(FileError, match=reason):
            read(data, table=Table(encoding=encoding))


@pytest.mark.parametrize(
    "text",
    [
        "Customer says;Bot should say;Kind;Format\na;1;x;y\nb;2;x;y\nc;3;question;text\nd;4;x;y\n",
        "Customer says;Bot should say\na;1\nb;2\nquestion;answer\nd;4\n",
        ";Customer says;Bot should say\n0;a;text\n1;b;2\n2;c;3\n3;d;4\n",
        "Customer says;Bot should say;Kind;Format\na;1;input;output\nb;2;x;y\nc;3;;\nd;4;x;y\n",
        "Customer says\na\nb\ntext\nd\n",
        "ग्राहक;Customer says\nx;a\nx;b\n\nx;message\nx;d\n",
    ],
)
def test_a_row_of_data_is_not_taken_for_the_header(text):
    with pytest.raises(FileError, match=r"No column is named like an input.*“Customer says”"):
        read(text)
    assert len(read(text, table=Table({"input": ["customer says"]}))) == 4


def test_rows_above_the_header_are_named_and_the_header_can_be_chosen():
    text, table = "ID,42\nSaved by,Support\n\ninput,output\na,b\n", Table()

    assert read(text, table=table) == [("a", "b")]
    assert table.notes == ["The rows above the header are not imported: “1: ID 42”, “2: Saved by Support”."]
    assert read("Tests, March\ninput,output\na,b\n") == read("Tests, May, 2026\nquestion,answer\na,b\n") == [("a", "b")]
    assert read("by,me\nquestion,answer\na,b\n", table=Table(header_row=2)) == [("a", "b")]


@pytest.mark.parametrize("before", ["", "\n", "Here is the file:\n", "Sure! Here it is.\r\n\r\n"])
@pytest.mark.parametrize("after", ["", "\n\nShall I add more?\n"])
@pytest.mark.parametrize(
    ("name", "body"),
    [
        ("a.csv", 'input\n"x\n```\ny"\nb'),
        ("a.txt", '{"input": "x\\n```\\ny"}\n{"input": "b"}'),
        ("a.json", '[\n{"input": "x\\n```\\ny"},\n{"input": "b"}\n]'),
    ],
)
def test_a_markdown_fence_is_no_part_of_the_file(name, body, before, after):
    expected = [("x\n```\ny", None), ("b", None)]

    assert read(f"{before}```{name[2:]}\n{body}\n```{after}", name) == read(body, name) == expected


@pytest.mark.parametrize(("name", "body"), [("a.csv", "input\na"), ("a.jsonl", '{"input": 1}')])
def test_two_fences_are_named_as_the_cause(name, body):
    with pytest.raises(FileError, match="Markdown fence"):
        read(f"```\n{body}\n```\n\n```\n{body}\n```\n", name)


def test_json_in_a_cell_keeps_its_digits():
    cells = ["[1.10, 2.50]", '{"価格": 19.90}', "[1e3]", "[0.12345678901234567890]"]

    assert read(workbook(a=[["input"], *([cell] for cell in cells)])) == [(cell, None) for cell in cells]
    assert read("input;output\n[1.5, 2];[90071992547409931]\n") == [([1.5, 2], [90071992547409931])]


SHOWN = [
    (0.19, "0%", "19%"),
    (1.5, "0.00", "1.50"),
    (1200, '"$"#,##0.00', "$1,200.00"),
    (-1200, '_("$"* #,##0.00_);_("$"* \\(#,##0.00\\)', "$(1,200.00)"),
    (1200, "#,##0.00\\ [$€-407]", "1,200.00 €"),
    (0.00001, "General", "0.00001"),
    (0.1 + 0.2, "General", "0.3"),
    (4006381333931, "General", "4006381333931"),
    (7, "00000", "00007"),
    (7, ";;;", "7"),
    (time(9, 30), "h:mm", "9:30"),
    (timedelta(hours=36), "[h]:mm", "36:00"),
    (date(2026, 3, 1), "dd.mm.yyyy", "01.03.2026"),
    (date(2026, 3, 1), 'yyyy"年"m"月"d"日"', "2026年3月1日"),
    (date(2026, 3, 1), "[$-409]mmmm d, yyyy", "March 1, 2026"),
    (date(2026, 3, 1), "[$-F800]dddd, mmmm dd, yyyy", "2026-03-01"),
    (time(14, 30), "[$-x-systime]h:mm:ss AM/PM", "14:30:00"),
    (date(2026, 3, 1), "[$-407]d. mmmm yyyy", "2026-03-01"),
    (date(2026, 3, 1), '[$-411]ggge"年"m"月"d"日"', "2026-03-01"),
    (datetime(2026, 3, 1, 9, 30), "yyyy-mm-dd hh:mm:ss.0", "2026-03-01 09:30:00.0"),  # noqa: DTZ001
]


def test_cells_that_openpyxl_wrote_read_as_the_sheet_shows_them():
    book, data = openpyxl.Workbook(), io.BytesIO()
    book.active.append(["input"])
    for row, (value, code, _) in enumerate(SHOWN, 2):
        book.active.cell(row, 1, value).number_format = code
    book.save(data)

    assert [input for input, _ in read(data.getvalue())] == [text for *_, text in SHOWN]


@pytest.mark.parametrize("options", [{}, {"date_1904": True}, {"constant_memory": True}])
def test_cells_that_xlsxwriter_wrote_read_as_the_sheet_shows_them(options):
    accounting = [(1234.5, 44, "$1,234.50"), (-1234.5, 44, "$(1,234.50)")]
    dates = [(date(2026, 3, 1), built_in, "2026-03-01") for built_in in (14, 31)]
    cells = [*SHOWN, *dates, *accounting, ("a\r\nb _x0041_ ", "General", "a\r\nb _x0041_ ")]
    with xlsxwriter.Workbook(data := io.BytesIO(), options) as book:
        sheet = book.add_worksheet()
        sheet.write(0, 0, "input")
        for row, (value, code, _) in enumerate(cells, 1):
            sheet.write(row, 0, value, book.add_format({"num_format": code}))

    assert [input for input, _ in read(data.getvalue())] == [text for *_, text in cells]


def test_a_merged_cell_counts_for_each_of_its_rows():
    with xlsxwriter.Workbook(data := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        sheet.merge_range("A1:B1", "Our tests")
        sheet.write_column("A2", ["input", "a", "b", "c", "d"])
        sheet.write("B2", "output")
        sheet.merge_range("B3:B5", "退款")

    assert read(data.getvalue()) == [("a", "退款"), ("b", "退款"), ("c", "退款"), ("d", None)]


def test_the_reading_of_a_japanese_name_is_no_part_of_it():
    cells = ["<t>input</t>", '<r><t>東</t></r><r><t>京</t></r><rPh sb="0" eb="2"><t>トウキョウ</t></rPh>']

    assert read(with_sheet("".join(f'<row><c t="inlineStr"><is>{one}</is></c></row>' for one in cells))) == [
        ("東京", None)
    ]


def test_a_formula_without_its_result_is_refused():
    with pytest.raises(FileError, match=r"Row 2, column “output”.*no result"):
        read(workbook(a=[["input", "output"], ["a", "=1+1"]]))


def test_a_zero_is_no_result_in_a_workbook_that_asks_to_be_calculated():
    def saved(result=0, *, asks):
        with xlsxwriter.Workbook(data := io.BytesIO()) as book:
            book.calc_on_load, sheet = asks, book.add_worksheet()
            sheet.write_column("A1", ["input"])
            sheet.write_formula("A2", "=6*7", None, result)
        return data.getvalue()

    assert read(saved(asks=False)) == [("0", None)]
    assert [read(saved(result, asks=True)) for result in (42, "Yes")] == [[("42", None)], [("Yes", None)]]
    with pytest.raises(FileError, match=r"Row 2, column “input”.*no result"):
        read(saved(asks=True))


@pytest.mark.parametrize(
    "text",
    [
        "Customer says;Bot should say;;\nhi;hello;;\nwhat;that;question;text\nx;y;z;w\n",
        "顧客;回答;;\nhi;hello;;\nwhat;that;input;output\nx;y;z;w\n",
        "Kunde;Antwort\nhi;hello\nquestion;answer;x;y\na;b;c;d\n",
        "Frage;Antwort\na;b\nc;d\n\nquestion;answer\nx;y\n",
    ],
)
def test_skipped_rows_that_look_like_data_are_asked_about(text):
    with pytest.raises(FileError, match="the rows above it could be data"):
        read(text)


def test_a_title_that_is_named_like_an_input_is_no_header():
    text = "Prompt\n\nFrage;Antwort\na;b\n"

    for content in (text, workbook(a=[line.split(";") for line in text.splitlines()])):
        with pytest.raises(FileError, match="which of these it is: “Frage”, “Antwort”"):
            read(content)
    assert read(text, table=Table({"input": ["Frage"], "expected_output": ["Antwort"]})) == [("a", "b")]
    assert read(text, table=Table(header_row=1)) == [("Frage;Antwort", None), ("a;b", None)]
    assert read("Prompt\n\nHi, you\nBye\n") == [("Hi, you", None), ("Bye", None)]


def test_a_header_may_be_merged_over_two_rows():
    with xlsxwriter.Workbook(data := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        for cells, text in {"A1:A2": "input", "B1:B2": "answer", "C1:D1": "Labels"}.items():
            sheet.merge_range(cells, text)
        sheet.write_row("C2", ["言語", "topic"])
        sheet.write_row("A3", ["input", "b", "ja", "x"])

    assert read(data.getvalue(), table=(table := Table())) == [("input", "b")]
    assert table.columns == ["input", "answer", "言語", "topic"]


@pytest.mark.parametrize(
    "text",
    [
        '| input | answer |\n|---|---|\n| 東京 | "a" \\| b, c |\n| - | - |\n',
        'Our tests\r\n\r\ninput | answer\r\n:-- | --:\r\n東京 | "a" \\| b, c\r\n- | -\r\n',
    ],
)
def test_a_markdown_table_reads_as_a_table(text):
    assert read(text) == [("東京", '"a" | b, c'), ("-", "-")]
    with pytest.raises(FileError, match="no part of the Markdown table"):
        read(f"{text}\nShall I add more?")
    assert read('input\n"| a |\n|---|\n| b |"') == [("| a |\n|---|\n| b |", None)]


@pytest.mark.parametrize("columns", [[{"0": "a", "1": "b"}, {"0": 1, "1": None}], [["a", "b"], [1, 2]]])
def test_json_by_columns_is_not_taken_for_one_item(columns):
    record = dict(zip(("input", "answer"), columns, strict=True))

    with pytest.raises(FileError, match="whole columns"):
        read(json.dumps(record), "a.json")
    assert read(json.dumps([record]), "a.json") == [tuple(columns)]


def test_a_repeated_key_loses_no_value():
    assert read('input;output\n{"a":1,"a":2};b') == [('{"a":1,"a":2}', "b")]
    with pytest.raises(FileError, match="Row 1: an object has the key “input” twice"):
        read('{"input": 1, "input": 2}', "a.jsonl")


@pytest.mark.parametrize("header", [["Question", "what the user asks"], ["input", "answer"]])
def test_a_larger_sheet_with_unknown_names_could_be_the_data(header):
    small, large = [header, ["Answer", "what we expect"]], [["質問", "回答"], *[["a", "b"]] * 9]

    with pytest.raises(FileError, match="Several sheets could hold the items: “README”, “データ”"):
        read(workbook(README=small, データ=large))
    assert read(workbook(README=[["Some prose."]] * 9, Tests=[["input"], ["a"]])) == [("a", None)]


def test_the_sheet_is_guessed_or_asked_for():
    readme, data, table = [["ID", "Version 3"], ["Owner", "Support"]], [["input"], ["a"]], Table()

    assert read(workbook(README=readme, Tests=data), table=table) == [("a", None)]
    assert (table.sheet, table.notes) == ("Tests", ["These sheets are not read: “README”."])
    for sheets in ({"一": data, "二": [["input"], ["b"]]}, {"一": readme, "二": [["Frage"], ["b"]]}):
        with pytest.raises(FileError, match="Several sheets could hold the items: “一”, “二”"):
            read(workbook(**sheets))
        assert read(workbook(**sheets), table=Table({"input": [sheets["二"][0][0]]}, "二")) == [("b", None)]


@settings(max_examples=30)
@given(
    st.lists(st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text('a"\\]},\né😀'), min_size=1),
    st.sampled_from([None, 1]),
    st.integers(1, 40),
)
def test_json_reads_the_same_wherever_a_block_ends(values, indent, block):
    records = [{"input": value} for value in values]
    lines = "\n".join(json.dumps(record, indent=indent) for record in records)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_rows, "_BLOCK", block)
        for text in (lines, json.dumps(records, indent=indent), json.dumps({"n": 1.25, "data": records, "m": []})):
            assert read(text, "a.json") == [(value, None) for value in values]


def with_long_styles():
    with zipfile.ZipFile(io.BytesIO(with_sheet(""))) as source, zipfile.ZipFile(data := io.BytesIO(), "w") as copy:
        for name in source.namelist():
            copy.writestr(name, source.read(name) + b" " * 2**23 * ("styles" in name))
    return data.getvalue()


@pytest.mark.parametrize(
    ("name", "content", "reason"),
    [
        ("a.csv", lambda: "input\n" + "a\n" * 51, "more than 1,000,000 rows"),
        ("a.jsonl", lambda: '{"input": 1}\n' * 51, "more than 1,000,000 rows"),
        ("a.json", lambda: "[" + "{}," * 1000, "Row 1 must be an object with an input"),
        ("a.csv", lambda: 'input\n"' + "a" * MAX_ROW_LENGTH, "Row 2 is larger"),
        ("a.json", lambda: '[{"input": "' + "a" * MAX_ROW_LENGTH * 2, "Row 1 is larger"),
        ("a.jsonl", lambda: "".join(f'{{"{n}": 1, "a{n}": 1}}\n' for n in range(40)), "more than 1,000 columns"),
        ("a.xlsx", lambda: with_sheet(f"<row>{'<c/>' * 110_000}</row>"), "more cells than a sheet has columns"),
        ("a.csv", lambda: f'input\n"[{"1," * 200_001}1]"', "Row 2 holds more than 200,000 JSON values"),
        ("a.json", lambda: f'{{"input": [{"1," * 200_001}1]}}', "Row 1 holds more than 200,000 JSON values"),
        ("a.xlsx", with_long_styles, "too many styles"),
    ],
)
def test_a_limit_ends_the_reading(monkeypatch, name, content, reason):
    for module in (tables, columns):
        monkeypatch.setattr(module, "MAX_ROWS", 50)
    monkeypatch.setattr(tables, "MAX_COLUMNS", 50)

    with pytest.raises(FileError, match=reason):
        read(content(), name)
