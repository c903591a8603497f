import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.files.lots import CHIP, NOISE, lot, read_lots
from tests.files.samples import to_train


def last(chips):
    fields = {
        name: chips.identity[name][-1] for name in chips.identity.fields if name in chips.identity
    }
    fields["file"] = fields.pop("datalog").name
    return fields


@pytest.mark.parametrize(
    "header",
    [
        "chip_id lot wafer x y site",
        "PART_ID LOT_ID WAFER_ID X_COORD Y_COORD SITE_NUM",
        "Dut_No Batch WaferNo die_x DieY Site_No",
        "No.U LotNumber WF col row Socket",
    ],
)
def test_identity_under_its_usual_names(tmp_path, header):
    values = [CHIP + 1, " L7 ", "07", -CHIP, "4.0", CHIP % 4]
    columns = {"chip_id": None, "result": None} | dict(zip(header.split(), values, strict=True))
    text = lot(**{"": ""} | columns | {"passed": 1}, vref=NOISE[0], idd=None)
    found = last(read_lots(tmp_path, "".join(text.splitlines(True)[n] for n in (0, *CHIP + 3))))
    expected = {"chip_id": "60", "lot": "L7", "wafer": "07", "x": -59, "y": 4, "site": "3"}
    assert found == expected | {"file": "lot0.csv"}


def test_a_field_that_one_file_lacks_is_null_there(tmp_path):
    chips = read_lots(tmp_path, lot(wafer=3), lot(chip_id=""))
    assert last(chips) == {"chip_id": None, "wafer": None, "file": "lot1.csv"}
    assert chips.identity["wafer"].tolist() == ["3"] * 60 + [None] * 60
    assert chips.identity.numbered_by("datalog").tolist() == [0] * 60 + [1] * 60


def test_positions_that_are_no_dies_are_left_out(tmp_path):
    assert last(read_lots(tmp_path, lot(x=NOISE[2], y=CHIP))).keys() == {"chip_id", "file"}


def test_ids_that_were_stored_as_floats_keep_their_digits(tmp_path):
    columns = {"serial": 1e15 + CHIP, "vref": NOISE[0], "passed": CHIP > 5}
    pq.write_table(pa.table(columns), tmp_path / "lot.parquet")
    assert last(to_train([tmp_path / "lot.parquet"]))["chip_id"] == "1000000000000059"


@pytest.mark.parametrize(
    ("ids", "count"),
    [
        ([f"SN{n}" for n in range(1_500)], 1_500),
        ([f"SN{n}" for n in range(1_500)] + ["SN7"], 1_500),
        ([f"{n}" for n in range(10**7, 10**7 + 1_500)] + [f"0{10**7}"], 1_500),
    ],
    ids=["rising", "a retest", "a retest in another spelling"],
)
def test_many_ids(tmp_path, ids, count):
    rows = (f"{name},1.2{n}1,{'pass' if n % 7 else 'fail'}\n" for n, name in enumerate(ids))
    chips = read_lots(tmp_path, "serial,vref,result\n" + "".join(rows))
    assert (len(chips), chips.ids[count - 1]) == (count, ids[-1])
