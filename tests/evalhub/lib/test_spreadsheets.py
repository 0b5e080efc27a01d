import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalhub.lib.spreadsheets import as_cell, csv_lines

pytestmark = pytest.mark.without_database

TEXTS = st.text("a\"',\r\n\t=注 ", max_size=5)
VALUES = st.none() | st.booleans() | st.integers() | st.floats() | TEXTS | st.lists(TEXTS, max_size=2)


@given(st.lists(st.lists(VALUES, max_size=4), max_size=3))
def test_lines_are_spelled_as_the_csv_module_spells_them(rows):
    expected = io.StringIO()
    csv.writer(expected, quoting=csv.QUOTE_NONNUMERIC).writerows(map(as_cell, row) for row in rows)

    assert csv_lines(rows) == expected.getvalue()
