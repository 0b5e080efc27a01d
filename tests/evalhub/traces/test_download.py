import gc
import json
import tracemalloc

import pytest

from tests.support.spans import span

EXPORT = "/project/shop/traces/observation/export."
IMAGE = "data:image/png;base64," + "QUJD" * 25_000


@pytest.mark.parametrize("extension", ["csv", "jsonl"])
@pytest.mark.parametrize("text", ["two words " * 10_000, IMAGE], ids=["text", "image"])
def test_an_export_holds_only_a_few_large_rows_at_a_time(api, editor, monkeypatch, extension, text):
    api.ingest(*(span(input=text) for _ in range(40)))
    monkeypatch.setattr("evalhub.traces.ingest.writing._MAX_SIZE_PER_TRANSACTION", 2 * len(text))
    parts = editor.get(EXPORT + extension).streaming_content

    gc.disable()
    tracemalloc.start()
    try:
        seen = [(part.count(text.encode()), tracemalloc.get_traced_memory()[0]) for part in parts]
    finally:
        tracemalloc.stop()
        gc.enable()

    assert sum(count for count, _ in seen) == 40
    assert max(held for _, held in seen) < 25 * len(text)


def test_the_rows_keep_their_order_across_the_parts_that_are_loaded(api, editor, monkeypatch):
    api.ingest(*(span(str(n), start=1e9 + n) for n in (3, 1, 4, 0, 2)))
    monkeypatch.setattr("evalhub.traces.ingest.writing._MAX_SPANS_PER_TRANSACTION", 2)

    lines = editor.get(f"{EXPORT}jsonl").getvalue().splitlines()

    assert [json.loads(line)["name"] for line in lines] == list("43210")
