import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from chipqa.files.formats import Text, arrow_csv
from chipqa.files.layout import Layout
from chipqa.files.numbers import numbers
from chipqa.files.rows import page_tables
from tests.files.samples import ROWS

HEADER = ["id", "result", "vref", "idd"]
chip = st.tuples(st.sampled_from(ROWS), st.integers(2, 4), st.sampled_from([0, 0, 3]))


@settings(max_examples=50)
@given(
    rows=st.lists(chip | st.sampled_from([[], [""] * 4, HEADER]), max_size=20),
    footer=st.sampled_from([[], [["Total", "80"]], [[], ["Mean", "", "1.2", "300"], ["End"]]]),
    delimiter=st.sampled_from(",;\t"),
    line_end=st.sampled_from(["\n", "\r\n", "\r"]),
    quote=st.sampled_from(["", '"']),
    trailing=st.booleans(),
    block=st.sampled_from([1, 50, 10_000]),
)
def test_ragged_text_is_read_at_speed(rows, footer, delimiter, line_end, quote, trailing, block):
    rows = [(row, 4, 0) for row in ROWS[:25]] + rows
    cells, chips = [["Lot", "L1"], HEADER], {}
    for row in rows:
        if isinstance(row, tuple):
            (name, vref, idd, result), length, spare = row
            whole = [quote + name + quote, result, vref, idd]
            chips[len(cells) + 1] = whole[:length]
            row = whole[:length] + [""] * spare * (length == 4)
        cells.append(row)
    content = "".join(delimiter.join(row + [""] * trailing) + line_end for row in cells + footer)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(arrow_csv, "_BLOCK_BYTES", block)
        patch.setattr(arrow_csv, "_BLOCK_BYTES_A_COLUMN", 20)
        (table,) = page_tables("lot", [Text("lot", content.encode(), "utf-8")], Layout())

    assert list(table.lines) == list(chips)
    assert table.column("vref").cells.type == "double"  # row by row, it would be text
    assert table.column("id").cells.to_pylist() == [row[0].strip('"') for row in chips.values()]
    scores = np.array([(*row, "nan", "nan")[2:4] for row in chips.values()], float)
    np.testing.assert_array_equal([numbers(table, c) for c in table.columns[2:]], scores.T)
    assert list(table.short_rows) == [n for n, row in enumerate(chips.values()) if len(row) < 4]
