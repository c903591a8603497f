import bz2
import gzip
import io
import zipfile
from functools import partial
from random import Random

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from chipqa.core.errors import InputError
from chipqa.core.specs import TestSpec
from chipqa.files import size_limits
from chipqa.files.sources import read_rows, read_tables
from tests.files.samples import CLEAN, HEADER, ROWS, assert_reference, read, save, to_train
from tests.files.scoring import to_score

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
    with pytest.raises(InputError, match="row 100,000 and column 702"):
        to_train([tmp_path / "far.xlsx"])


def test_parquet_of_any_types(tmp_path):
    frame = pd.DataFrame(CELLS, columns=HEADER).astype({"vref": "float32", "result": "category"})
    frame = frame.assign(at=pd.Timestamp("2024-03-01"), raw=b"\xff", trace=[[1.5]] * 80, spare=None)
    frame.chip_id += 2**60
    frame.index = np.arange(80) ** 2
    assert_reference(read(tmp_path, parquet(frame)))
    assert to_score([tmp_path / "chips.csv"], ["idd"]).ids.tolist()[0] == str(2**60 + 1)
    assert_reference(read(tmp_path, parquet(frame.assign(result=frame.result == "pass"))))


def zipped(*contents, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(content := io.BytesIO(), "w", method) as archive:
        for name in ("lot/", "__MACOSX/lot/._0", "lot/.DS_Store"):
            archive.writestr(name, b"")
        for n, member in enumerate(contents):
            archive.writestr(f"lot/{n}", member)
    return content.getvalue()


@pytest.mark.parametrize("pack", [gzip.compress, bz2.compress, zipped])
@pytest.mark.parametrize("content", [CLEAN.encode(), workbook(lot=[HEADER, *CELLS])], ids="ab")
def test_packed_files(tmp_path, pack, content):
    assert_reference(read(tmp_path, pack(content)))


def test_a_zip_of_several_files_is_several_files(tmp_path):
    header, *lines = CLEAN.encode().splitlines(keepends=True)
    first, second = (header + b"".join(part) for part in (lines[:30], lines[30:]))
    assert_reference(read(tmp_path, zipped(first, gzip.compress(second))))
    with pytest.raises(InputError, match=r"chips.csv/lot/1, line 52"):
        read(tmp_path, zipped(first, second + b"81,1.2,open,pass\n"))


@pytest.mark.parametrize(
    ("encoding", "name", "given"),
    [
        ("utf-8", "idd \u221240 \u22655", None),
        ("utf-16-le", "µA", None),
        ("gb18030", "静态电流测试", None),
        ("cp932", "消費電流のテスト", None),
        ("big5", "靜態電流", "big5"),
        ("cp949", "소비전류", "CP949"),
    ],
)
def test_encodings(tmp_path, encoding, name, given):
    chips = read(tmp_path, CLEAN.replace("idd", name).encode(encoding), encoding=given)
    assert chips.tests[1].name == name


@pytest.mark.parametrize(
    ("encoding", "message"),
    [("klingon", "not an encoding"), ("zlib", "not an encoding"), ("utf-8", "--encoding")],
)
def test_a_wrong_encoding_is_named(tmp_path, encoding, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, CLEAN.replace("idd", "µA").encode("cp1252"), encoding=encoding)


def test_filtered_copies_of_a_sheet_add_no_chips(tmp_path):
    failed = [[n, *row[1:]] for n, row in enumerate(r for r in CELLS if r[3] == "fail")]
    passed = [row[1:] for row in CELLS if row[3] == "pass"]
    book = workbook(failed=[HEADER, *failed], every=[HEADER, *CELLS], passed=[HEADER[1:], *passed])
    assert_reference(read(tmp_path, book))


def test_of_two_sheets_with_the_same_chips_the_one_with_limits_is_read(tmp_path):
    limits = [["LSL", 1.1, 100, None], ["USL", 1.3, 520, None]]
    chips = read(tmp_path, workbook(raw=[HEADER, *CELLS], data=[HEADER, *limits, *CELLS]))
    assert_reference(chips)
    assert [test.high_limit for test in chips.tests] == [1.3, 520]


def test_dead_dies_that_read_alike_on_two_sheets_are_both_chips(tmp_path):
    dead = [0, 99.99, 99.99, "fail"]
    book = workbook(a=[HEADER, dead, *CELLS[:40]], b=[HEADER, dead, *CELLS[40:]])
    assert len(read(tmp_path, book).good) == 82


@pytest.mark.parametrize("as_sheet", [False, True])
@pytest.mark.parametrize(
    "rows",
    [
        [["serial", "result"], ["A17", "fail"], ["B-x", "pass"]],
        [["serial"], ["A17"], ["A18"]],
        [["serial", "customer", "date"], ["SN3", "Acme", "14 March 2026"]],
        [["chip_id"], ["17"], ["18"]],
        [["lot", "serial", "stage"], ["L1", "A17", "burn-in"]],
    ],
)
def test_a_table_needs_no_scores(tmp_path, rows, as_sheet):
    content = workbook(returns=rows) if as_sheet else "\n".join(map(",".join, rows))
    (table,), _ = read_tables([save(tmp_path, content)])
    found = [(column.name, *column.cells.to_pylist()) for column in table.columns]
    assert found == list(zip(*rows, strict=True))


@pytest.mark.parametrize("delimiter", [",", ";", "\t", None])
@pytest.mark.parametrize("last", [["idd", "", "5"], ["idd", "", ""]])
def test_plain_rows(tmp_path, delimiter, last):
    rows = [["test", "low", "high"], ["vref 2", "1.1", ""], last]
    content = "\n".join(map(delimiter.join, rows)) if delimiter else workbook(limits=rows)
    assert read_rows(save(tmp_path, content)) == ("chips.csv", list(enumerate(rows, 1)))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"\n\n", "no chips"),
        (gzip.compress(b""), "no chips"),
        (gzip.compress(CLEAN.encode())[:-20], "damaged gzip"),
        (workbook(lot=CELLS)[:-200], "not a whole xlsx"),
        (zipped(CLEAN)[:-30], "not a whole xlsx workbook or zip"),
        (zipped(), "holds 0 files"),
        (zipped(zipped(CLEAN)), "zip inside a zip"),
        (zipped(CLEAN, method=zipfile.ZIP_LZMA), "unpack it first"),
        (bz2.compress(CLEAN.encode())[:-20], "damaged bzip2"),
        (parquet()[:-20], "not a whole Parquet"),
        (parquet(pd.DataFrame(CELLS, columns=HEADER)[:0]), "no chips"),
        (np.random.default_rng(0).bytes(5_000), "is not text"),
        (b"1," * 2**20, "line longer"),
    ],
    ids=range(14),
)
def test_broken_files(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content)


def with_part(content, name, change):
    """A workbook with one part changed or added."""
    with zipfile.ZipFile(io.BytesIO(content)) as old:
        parts = {part: old.read(part) for part in old.namelist()}
    parts[name] = change(parts.get(name))
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as new:
        for part in parts.items():
            new.writestr(*part)
    return packed.getvalue()


def sheet_of(rows):
    text = b"<worksheet><sheetData>%s</sheetData></worksheet>" % rows
    book = with_part(workbook(), "xl/worksheets/sheet1.xml", lambda _: text)
    strings = b"<sst><si><t>%s</t></si></sst>" % (b"x" * 32_000)
    return with_part(book, "xl/sharedStrings.xml", lambda _: strings)


def repeated_text(**options):
    notes = pa.DictionaryArray.from_arrays(np.zeros(150_000, "i4"), ["x" * 32_000])
    pq.write_table(pa.table({"note": notes}), content := io.BytesIO(), **options)
    return content.getvalue()


@pytest.mark.parametrize(
    "content",
    [
        lambda: sheet_of(b'<row><c t="s"><v>0</v></c></row>' * 150_000),
        lambda: sheet_of(b'<row r="1048576"><c r="XFD1048576"><v>1</v></c></row>'),
        lambda: sheet_of(b'<row r="999999">' + b"<c><v>1</v></c>" * 9_999 + b"</row>"),
        repeated_text,
        lambda: repeated_text(store_schema=False),
        lambda: "\n" * 99_999 + CLEAN,
        lambda: CLEAN.replace("\n41,", "\n,,," * 99_999 + "\n41,"),
    ],
    ids=range(7),
)
def test_a_small_file_that_expands_is_refused(tmp_path, monkeypatch, content):
    monkeypatch.setattr(size_limits, "MAX_BLANK_LINES", 9_999)
    with pytest.raises(InputError, match="the limit of"):
        read(tmp_path, content())


@pytest.mark.parametrize("blank", ["\n", ",,,\r\n"])
def test_any_number_of_blank_lines_may_end_a_file(tmp_path, blank):
    assert_reference(read(tmp_path, CLEAN + blank * 8_000_000))


def mutated(content, random):
    content = bytearray(content)
    for _ in range(random.randint(1, 4)):
        start = random.randrange(len(content))
        if random.random() < 0.5:  # the directory is at the end
            start = max(0, len(content) - 1 - start % 700)
        content[start : start + random.choice([1, 1, 1, 4, 40])] = random.randbytes(1)
    return bytes(content)


BOOK = workbook(lot=[HEADER, *CELLS[:9]])
MUTANTS = {
    "workbook": partial(mutated, BOOK),
    "sheet": lambda r: with_part(BOOK, "xl/worksheets/sheet2.xml", partial(mutated, random=r)),
    "zip": partial(mutated, zipped(CLEAN, BOOK)),
    "parquet": partial(mutated, pd.DataFrame(CELLS, columns=HEADER).to_parquet(compression=None)),
}


@pytest.mark.parametrize("kind", MUTANTS)
def test_damage_is_never_a_crash(tmp_path, kind):
    refusals = 0
    for seed in range(100):
        try:
            assert len(read(tmp_path, MUTANTS[kind](Random(seed))))
        except InputError:
            refusals += 1
    assert refusals > 10


def test_what_is_no_file(tmp_path):
    with pytest.raises(InputError, match="cannot read"):
        to_train([tmp_path / "absent.csv"])
    with pytest.raises(InputError, match="no file was given"):
        to_train(tmp_path)


def test_a_folder_is_its_files(tmp_path):
    header, *rows = CLEAN.splitlines(keepends=True)
    for name, some in (("b", rows[30:]), ("a", rows[:30]), (".hidden", rows)):
        save(tmp_path, header + "".join(some), name)
    assert_reference(to_train(tmp_path))


@pytest.mark.parametrize(
    ("limit", "value", "content"),
    [
        ("MAX_BYTES", 1_000, CLEAN),
        ("MAX_BYTES", 1_000, gzip.compress(CLEAN.encode())),
        ("MAX_BYTES", 1_000, bz2.compress(CLEAN.encode())),
        ("MAX_BYTES", 3_000, zipped(CLEAN, CLEAN)),
        ("MAX_BYTES", 3_000, zipped(*[gzip.compress(CLEAN.encode())] * 2)),
        ("MAX_WORKBOOK_BYTES", 10_000, workbook(lot=CELLS)),
        ("MAX_CHIPS", 79, CLEAN),
        ("MAX_CHIPS", 79, parquet()),
        ("MAX_CHIPS", 79, workbook(lot=CELLS)),
        ("MAX_COLUMNS", 3, CLEAN),
        ("MAX_CELLS", 319, CLEAN),
    ],
    ids=range(11),
)
def test_size_limits(tmp_path, monkeypatch, limit, value, content):
    monkeypatch.setattr(size_limits, limit, value)
    with pytest.raises(InputError, match="more than the limit"):
        to_train([save(tmp_path, content)])
