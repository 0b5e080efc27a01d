import pytest

from evalhub.masking import finding
from tests.support.api import IS_OK
from tests.support.masking import set_masking


@pytest.mark.parametrize(("headers", "status"), [({"HX-Request": "true"}, 200), ({}, 413)])
def test_a_page_says_that_masking_took_too_long(project, editor, monkeypatch, headers, status):
    set_masking(project, patterns=["A-[0-9]+"])
    monkeypatch.setattr(finding, "MAX_REQUEST_SECONDS", -1)
    editor.raise_request_exception = False
    form = {"name": "x", "language": "PYTHON", "source": IS_OK, "origin": "typed", "input": "Order A-17"}

    answer = editor.post("/project/shop/evaluators/evaluator/test/", form, headers=headers)

    assert (answer.status_code, "Masking the request takes more than" in answer.text) == (status, True)
