import gzip
import io
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest

from service.errors import InputError
from service.tables import size_limits
from service.tables.chips import TestSpec
from service.tables.reading import read_training_chips
from tests.tables.samples import CLEAN, HEADER, ROWS, assert_reference, read, save
from tests.tables.scoring import to_score

CELLS = [[int(n), float(vref), float(idd), result] for n, vref, idd, result in ROWS]


def workbook(**sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        sheet.sheet_state = "hidden" if title == "hidden" else "visible"
        for row in rows:
            sheet.append(row)
    book.save(content := io.BytesIO())
    return content.getvalue()


def parquet(frame=None):
    return (pd.DataFrame(CELLS, columns=HEADER) if frame is None else frame).to_parquet()


def test_a_workbook_with_titles_limits_and_other_sheets(tmp_path):
    heading = [[], ["Final test"], HEADER, ["Unit", "V", "µA"], ["USL", 1.3, 520]]
    data = [[None, *row] for row in heading + [[*row[:3], row[3] == "pass"] for row in CELLS]]
    notes = [["Lot", 4471], ["Yield", 0.66]]
    chips = read(tmp_path, workbook(notes=notes, data=data, hidden=[HEADER, *CELLS]))
    assert_reference(chips)
    assert chips.tests == [TestSpec("vref", "V", None, 1.3), TestSpec("idd", "µA", None, 520)]


def test_sheets_with_the_same_columns_are_one_set(tmp_path):
    assert_reference(read(tmp_path, workbook(a=[HEADER, *CELLS[:30]], b=[HEADER, *CELLS[30:]])))


@pytest.mark.parametrize("cell", ["#DIV/0!", "open", True, pd.Timestamp("2024-02-01")])
def test_a_fault_in_a_sheet_is_named_by_its_row(tmp_path, cell):
    with pytest.raises(InputError, match="sheet 'lot', row 84, column 'vref'"):
        read(tmp_path, workbook(lot=[[], [], HEADER, *CELLS, [81, cell, 300, "fail"]]))


def test_a_remark_beside_a_sheets_table_is_no_fault(tmp_path):
    assert_reference(
        read(tmp_path, workbook(lot=[HEADER, [*CELLS[0], None, "ask Ann"], *CELLS[1:]]))
    )


def test_a_stray_cell_far_away_is_refused_before_loading(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["ZZ100000"] = 1
    book.save(tmp_path / "far.xlsx")
    with pytest.raises(InputError, match="ZZ100000"):
        read_training_chips([tmp_path / "far.xlsx"])


def test_parquet_of_any_types(tmp_path):
    frame = pd.DataFrame(CELLS, columns=HEADER).astype({"vref": "float32", "result": "category"})
    frame = frame.assign(at=pd.Timestamp("2024-03-01"), raw=b"\xff", trace=[[1.5]] * 80, spare=None)
    frame.chip_id += 2**60
    frame.index = np.arange(80) ** 2
    assert_reference(read(tmp_path, parquet(frame)))
    assert to_score([tmp_path / "chips.csv"], ["idd"]).ids[0] == str(2**60 + 1)
    assert_reference(read(tmp_path, parquet(frame.assign(result=frame.result == "pass"))))


def test_gzipped_text(tmp_path):
    assert_reference(read(tmp_path, gzip.compress(CLEAN.encode())))


def zipped():
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr("chips.csv", CLEAN)
    return content.getvalue()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"\n\n", "no chips"),
        (gzip.compress(b""), "no chips"),
        (gzip.compress(CLEAN.encode())[:-20], "damaged gzip"),
        (workbook(lot=CELLS)[:-200], "not a whole xlsx"),
        (zipped()[:-30], "not a whole xlsx workbook or zip"),
        (parquet()[:-20], "not a whole Parquet"),
        (parquet(pd.DataFrame(CELLS, columns=HEADER)[:0]), "no chips"),
        (np.random.default_rng(0).bytes(5_000), "is not text"),
        (b"1," * 2**20, "line longer"),
    ],
    ids=range(10),
)
def test_broken_files(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content)


@pytest.mark.parametrize("name", ["absent.csv", "."])
def test_what_is_no_file(tmp_path, name):
    with pytest.raises(InputError, match="cannot read"):
        read_training_chips([tmp_path / name])


@pytest.mark.parametrize(
    ("limit", "value", "content"),
    [
        ("MAX_BYTES", 1_000, CLEAN),
        ("MAX_BYTES", 1_000, gzip.compress(CLEAN.encode())),
        ("MAX_WORKBOOK_BYTES", 10_000, workbook(lot=CELLS)),
        ("MAX_CHIPS", 79, CLEAN),
        ("MAX_CHIPS", 79, parquet()),
        ("MAX_CHIPS", 79, workbook(lot=CELLS)),
        ("MAX_COLUMNS", 3, CLEAN),
        ("MAX_CELLS", 319, CLEAN),
    ],
    ids=range(8),
)
def test_size_limits(tmp_path, monkeypatch, limit, value, content):
    monkeypatch.setattr(size_limits, limit, value)
    with pytest.raises(InputError, match="more than the limit"):
        read_training_chips([save(tmp_path, content)])
