import pytest

from tests.files.formats.stdf.datalogs import (
    FAIL,
    NOWHERE,
    PASS,
    SAME_ID,
    SAME_PLACE,
    Datalog,
    saved,
    scored,
    tables,
)
from tests.files.scoring import to_score


def read(folder, *logs):
    return to_score(saved(folder, *logs), ["10"])


def values(folder, *logs):
    """The scores of the part records that stand."""
    return read(folder, *logs).scores[:, 0].tolist()


def test_a_retested_die_counts_once_on_each_wafer(tmp_path):
    log = Datalog().wafer("1").part("a", 1, FAIL, (0, 0)).part("b", 2, at=(0, 1))
    log.part("c", 3, at=(0, 0)).wafer("2").part("d", 4, at=(0, 0))
    assert scored(tmp_path, log) == {"b": [2], "c": [3], "d": [4]}


def test_the_later_datalog_holds_the_retest(tmp_path):
    first = Datalog(started=1).wafer("1").part("a", 1, FAIL, (0, 0)).part("b", 2, at=(0, 1))
    retest = Datalog(started=2).wafer("1").part("c", 3, at=(0, 0))
    other_lot = Datalog(lot="L2").wafer("1").part("d", 4, at=(0, 0))
    other_step = Datalog(started=3, step="HOT").wafer("1").part("e", 5, at=(0, 0))
    assert list(scored(tmp_path, retest, first, other_lot, other_step)) == list("cbde")


@pytest.mark.parametrize("opening", ["", " ", "same", None])
def test_wafers_may_be_named_only_at_their_end(tmp_path, opening):
    log = Datalog()
    for wafer in "12":
        if opening is not None:
            log.wafer(opening)
        log.part("a", 1, FAIL, (0, 0)).part("b", 2, at=(0, 1)).wafer_end(wafer)
    (table,) = tables(tmp_path, log)
    assert table.column("wafer").cells.to_pylist() == list("1122")


@pytest.mark.parametrize("at", [NOWHERE, (0, 0), (-1, -1), (7, 3)])
@pytest.mark.parametrize("on_wafer", [False, True])
def test_parts_at_one_place_merge_only_when_flagged(tmp_path, at, on_wafer):
    log = Datalog().wafer("dummy") if on_wafer else Datalog()
    log.part("1", 1, FAIL, at).part("2", 2, at=at).part("1", 3, SAME_ID, at).part("2", 4, at=at)
    chips = read(tmp_path, log)
    assert (chips.scores[:, 0].tolist(), "x" in chips.identity) == ([2, 3, 4], False)


def test_places_that_name_the_sites_are_no_evidence(tmp_path):
    log = Datalog()
    for part in range(6):
        log.part(str(part), part, FAIL if part < 3 else PASS, (part % 2, 0))
    assert values(tmp_path, log.close()) == list(range(6))
    assert values(tmp_path, log.part("6", 6, SAME_PLACE, (1, 0))) == [0, 1, 2, 3, 4, 6]


@pytest.mark.parametrize(
    ("retest", "ids", "expected"),
    [
        ({"retest": "Y"}, "24", [1, 3, 5, 5]),
        ({"retest": "1"}, "2", [1, 3, 4, 5]),
        ({"retest": "Y"}, "12", [1, 2, 3, 4, 5, 5]),
        ({"retest": "Y"}, "29", [1, 2, 3, 4, 5, 5]),
        ({"retest": "0"}, "2", [1, 2, 3, 4, 5]),
        ({"retest": "N"}, "2", [1, 2, 3, 4, 5]),
        ({"retest": "Y", "step": "FT2"}, "2", [1, 2, 3, 4, 5]),
        ({"retest": "Y", "lot": "L2"}, "2", [1, 2, 3, 4, 5]),
    ],
)
def test_packaged_parts_merge_by_id_if_all_had_failed(tmp_path, retest, ids, expected):
    first = Datalog().part("1", 1).part("2", 2, FAIL).part("3", 3).part("4", 4, FAIL).close()
    second = Datalog(**retest)
    for name in ids:
        second.part(name, 5)
    second = second.close()
    assert sorted(values(tmp_path, second, first)) == expected
    said = any("Both tests" in note for note in read(tmp_path, second, first).reading.notes)
    assert said == (ids in ("12", "29"))
