import pytest
from playwright.sync_api import expect

from tests.support.editing import click
from tests.support.experiments import ITEMS, items_of, upload

pytestmark = pytest.mark.without_database


def test_a_corrected_file_is_previewed_and_previewed_again_when_the_dataset_has_changed(page, server):
    upload(server.api, "a.csv", "input,output\n日本の首都はどこですか,大阪です\n", "quiz")
    file = "質問,答え\n日本の首都はどこですか,東京です\n".encode("cp932")

    page.goto("datasets/dataset/import/")
    page.get_by_label("A CSV").set_input_files({"name": "quiz.csv", "mimeType": "text/csv", "buffer": file})
    expect(page.get_by_label("Encoding")).to_have_value("cp932")
    page.get_by_label("What 質問 is").select_option("input")
    page.get_by_label("What 答え is").select_option("expected_output")
    expect(page.locator("#examples")).to_contain_text("− 大阪です+ 東京です")
    page.get_by_label("Archive the items").check()
    expect(page.locator("#counts")).to_contain_text("to be archived0")
    server.api.call("POST", ITEMS, {"datasetName": "quiz", "input": "Added meanwhile"})
    click(page, "Import")
    expect(page.locator("#problem")).to_contain_text("has changed since the preview")
    expect(page.locator("#examples")).to_contain_text("Added meanwhile")
    click(page, "Import")

    expect(page.get_by_text("Imported: 0 new, 1 changed, 0 unchanged, 1 not in the file and archived")).to_be_visible()
    assert [item["expectedOutput"] for item in items_of(server.api, "quiz")] == ["東京です"]
