"""What the specification says of counts, defaults, verdicts and damaged records."""

import gzip
import struct

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from chipqa.core.errors import InputError
from chipqa.core.specs import TestSpec
from chipqa.files import size_limits
from chipqa.files.formats.stdf import datalog, records
from tests.files.formats.stdf.datalogs import (
    ABNORMAL,
    BOTH_LIMITS,
    DEFAULT_LIMITS,
    FAIL,
    FAILED,
    NO_HIGH,
    NO_VERDICT,
    NOT_RUN,
    PASS,
    SAME_ID,
    SAME_PLACE,
    Datalog,
    saved,
    scored,
    tables,
)
from tests.files.samples import save
from tests.files.scoring import to_score


def lot(parts):
    log = Datalog()
    for part in range(parts):
        log.part(str(part), part, limits=(BOTH_LIMITS, -1, 999))
    return log


@settings(max_examples=40)
@given(
    start=st.integers(6, 9_000), size=st.sampled_from([512, 4_096]), fill=st.sampled_from(b"\0\xff")
)
def test_a_blank_block_is_refused(tmp_path_factory, start, size, fill):
    content = bytearray(lot(200).counts(200).close())
    content[start : start + size] = bytes([fill]) * size
    with pytest.raises(InputError, match=r"damaged|cut short"):
        tables(tmp_path_factory.getbasetemp(), bytes(content))


def test_padding_after_the_end_and_a_testers_own_records_are_no_damage(tmp_path):
    content = lot(2).add(220, 1, "I", 0).part("2", 2).close() + bytes(512)
    assert list(scored(tmp_path, content)) == list("012")


@pytest.mark.parametrize(
    ("summary", "said"),
    [
        (lambda log: log.counts(4), None),
        (lambda log: log.counts(3), None),
        (lambda log: log.counts(3, 1), None),
        (lambda log: log.counts(5, 1), None),
        (lambda log: log.counts(0), None),
        (lambda log: log.counts(1, head=1, site=1).counts(3, head=1, site=2), None),
        (lambda log: log.counts(4, head=1, site=1).counts(4), None),
        (lambda log: log.wafer_end("1", parts=4).counts(100), "its PCR counts 100"),
        (lambda log: log.counts(2), "holds 4 parts, but its PCR counts 2"),
    ],
)
def test_testers_count_retests_in_their_own_ways(tmp_path, summary, said):
    (table,) = tables(tmp_path, summary(lot(3).part("2", 5, SAME_ID)))
    assert [said in note for note in table.notes] == [True] * bool(said)


@pytest.mark.parametrize("summary", [Datalog.counts, lambda log, n: log.wafer_end("1", parts=n)])
def test_fewer_parts_than_the_file_counts_are_refused_unless_it_is_sampled(tmp_path, summary):
    paths = saved(tmp_path, summary(lot(3), 4))
    with pytest.raises(InputError, match=r"holds 3 parts, but its (PCR|WRR) counts 4.*sampled"):
        to_score(paths, ["10"])
    assert len(to_score(paths, ["10"], layout=save(tmp_path, "stdf.sampled = true", "l"))) == 3


@pytest.mark.parametrize("length", [0, 2, 3, 6])
def test_a_cut_part_record_is_no_pass(tmp_path, length):
    end = struct.pack("<BBBHH", 1, 1, PASS, 1, 1)[:length]
    with pytest.raises(InputError, match=r"the PRR at byte \d+ is cut short"):
        tables(tmp_path, lot(1).start().add(5, 20, "", tail=end))


def test_a_cut_result_is_missing_and_not_zero(tmp_path):
    log = Datalog().start().add(15, 10, "IBBBBH", 10, 1, 1, 0, 0, 0)
    log.add(15, 15, "IBBBBHHf", 30, 1, 1, 0, 0, 0, 2, 1.5).end("a", PASS)
    assert np.isnan(scored(tmp_path, log, tests=["10", "30.1", "30.2"])["a"]).all()


def test_defaults_go_by_the_tests_number(tmp_path):
    log = Datalog().result(3, 0, flags=(NOT_RUN, 0), text="a", limits=(BOTH_LIMITS, 1, 2))
    for part in "12":
        log.start().result(3, 1.5, text="a").result(3, 1.5, text="b")
        log.result(3, 1.5, text="c", limits=(DEFAULT_LIMITS, 7, 7), unit="\0")
        log.result(3, 5, text="d", limits=(NO_HIGH, 4, 0) if part == "1" else None, unit="A")
        log.end(part, PASS)
    assert [column.spec for column in tables(tmp_path, log)[0].columns if column.spec.title] == [
        TestSpec("3:a", "V", 1, 2, "a"),
        TestSpec("3:b", "V", 1, 2, "b"),
        TestSpec("3:c", None, 1, 2, "c"),
        TestSpec("3:d", "A", 4, None, "d"),
    ]


@pytest.mark.parametrize(
    ("flags", "limits"),
    [(0, (1, 3)), (0xC0, (1, 3)), (0x40, (1, 2.9999998)), (0x80, (1.0000001, 3))],
)
def test_a_limit_that_the_flags_make_exclusive(tmp_path, flags, limits):
    log = Datalog().start().result(10, 2, flags=(0, flags), limits=(BOTH_LIMITS, 1, 3))
    assert tables(tmp_path, log.end("a", PASS))[0].column("10").spec.bounds == limits


@pytest.mark.parametrize("batch", [2, 99])
def test_a_scan_test_passes_at_one(tmp_path, monkeypatch, batch):
    monkeypatch.setattr(records, "_BATCH_RECORDS", batch)
    log = Datalog().start().scan(9, PASS, "scan").end("a", PASS)
    log.start().scan(9, FAILED, "scan", goes_on=True).scan(9, 0, goes_on=True).scan(9, 0)
    (table,) = tables(tmp_path, log.end("b", FAIL))
    assert table.column("9").spec == TestSpec("9", None, 1, 1, "scan")
    assert (table.column("9").cells.to_pylist(), table.notes) == ([1, 0], [])


@pytest.mark.parametrize(
    ("flags", "hard", "soft", "verdict"),
    [
        (ABNORMAL, b"P", b"P", "fail"),
        (ABNORMAL | NO_VERDICT, b" ", b" ", "fail"),
        (PASS, b"F", b"P", "fail"),
        (PASS, b" ", b"F", "fail"),
        (PASS, b"\0", b" ", "pass"),
        (NO_VERDICT, b"P", b" ", "pass"),
        (NO_VERDICT, b"P", b"F", "fail"),
        (NO_VERDICT, b" ", b" ", None),
    ],
)
def test_the_verdict_of_flags_and_bins(tmp_path, flags, hard, soft, verdict):
    log = Datalog().part("a", 1, flags).part("b", 2, FAIL)
    log.add(1, 40, "BBHIc", 255, 0, 1, 1, hard).add(1, 50, "BBHIc", 255, 0, 1, 1, soft)
    assert tables(tmp_path, log)[0].column("result").cells.to_pylist() == [verdict, "fail"]


def test_a_retest_record_marks_a_retest_file(tmp_path):
    retest = Datalog().add(1, 70, "HH", 1, 5).part("2", 3).counts(2)
    assert scored(tmp_path, retest, Datalog().part("1", 1).part("2", 2, FAIL)) == {
        "2": [3],
        "1": [1],
    }


def passes(log, count, places):
    for number, place in enumerate(places * count):
        log.part(str(number), number, FAIL if number == 1 else PASS, place)
    return log


STRIP = [(x, y) for x in range(6) for y in range(2)]
SQUARE = [(x, y) for x in range(4) for y in range(4)]


@pytest.mark.parametrize("wafer", [None, "", "S1"])
@pytest.mark.parametrize(("count", "places"), [(2, STRIP), (3, SQUARE), (12, STRIP)])
def test_strips_repeat_their_places(tmp_path, wafer, count, places):
    log = passes(Datalog() if wafer is None else Datalog().wafer(wafer), count, places)
    chips = to_score(saved(tmp_path, log.part("again", -1, SAME_PLACE, places[-1])), ["10"])
    assert chips.scores[:, 0].tolist() == [*range(count * len(places) - 1), -1]


@pytest.mark.parametrize(("count", "places"), [(2, SQUARE), (3, SQUARE[1:-1])])
def test_a_wafer_that_is_probed_again_is_no_strip_unless_stated(tmp_path, count, places):
    paths = saved(tmp_path, passes(Datalog().wafer("1"), count, places))
    assert len(to_score(paths, ["10"])) == len(places)
    layout = save(tmp_path, "stdf.strips = true", "l")
    assert len(to_score(paths, ["10"], layout=layout)) == count * len(places)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_stdf_has_limits_of_its_own(tmp_path, monkeypatch, pack):
    path = save(tmp_path, pack(lot(50).close()), "lot.gz")
    monkeypatch.setattr(size_limits, "MAX_BYTES", 100)
    monkeypatch.setattr(datalog, "_MOST_HELD_BYTES", 100)
    assert len(to_score([path], ["10"])) == 50
    for limit in ("MAX_STDF_RESULTS", "MAX_STDF_BYTES"):
        monkeypatch.setattr(size_limits, limit, 49)
        with pytest.raises(InputError, match="more than the limit"):
            to_score([path], ["10"])
