"""What some testers write in place of what the specification intends."""

import pytest

from chipqa.core.errors import InputError
from chipqa.files.options import ReadOptions
from chipqa.files.reading import read_to_train
from tests.files.formats.stdf.datalogs import (
    ABNORMAL,
    ALARM,
    BOTH_LIMITS,
    FAIL,
    NOT_RUN,
    PASS,
    SAME_PLACE,
    Datalog,
    saved,
    scored,
)
from tests.files.samples import save

LIMITS = BOTH_LIMITS, 0, 9
DIES = [(x, y) for x in range(4) for y in range(3) if (x, y) != (3, 2)]


def probed(places, sublot="W7", **header):
    log = Datalog(sublot=sublot, **header)
    for n, place in enumerate(places):
        log.part(str(n), 1 + n / 100, at=place, limits=LIMITS)
    return log


@pytest.mark.parametrize(
    ("places", "layout", "wafer"),
    [
        (DIES, "", "W7"),
        (DIES[5:6], "", "W7"),
        (DIES, 'stdf.wafer = "none"', None),
        (DIES, 'stdf.wafer = "NODE_NAM"', "b"),
        ([(-32768, -32768)] * 5, "", None),
        ([(0, 0)], "", None),
        ([(7, 7)] * 5, "", None),
        ([(n % 8, 0) for n in range(12)], "", None),
        (DIES * 2, 'stdf.wafer = "SBLOT_ID"', None),
    ],
)
def test_with_no_wir_the_sublot_names_a_wafer_of_dies(tmp_path, places, layout, wafer):
    options = ReadOptions(layout=save(tmp_path, layout, "layout.toml"))
    chips = read_to_train(saved(tmp_path, probed(places)), options)
    assert (len(chips), set(chips.identity["wafer"].tolist())) == (len(places), {wafer})


def test_a_reprobe_that_marks_every_part_is_of_that_wafer(tmp_path):
    again = Datalog(sublot="W7").part("1", 2, SAME_PLACE, at=DIES[1])
    assert len(read_to_train(saved(tmp_path, probed(DIES), again))) == len(DIES)


def test_a_field_that_an_mir_lacks(tmp_path):
    options = ReadOptions(layout=save(tmp_path, 'stdf.wafer = "WAFER"', "layout.toml"))
    with pytest.raises(InputError, match="an MIR has no field 'WAFER'"):
        read_to_train(saved(tmp_path, probed(DIES)), options)


def declared(log, name, site=1, **end):
    log.start(site).result(10, 0, site, flags=(NOT_RUN, 0), limits=LIMITS)
    return log.end(name, end.pop("flags", PASS), site, **end)


@pytest.mark.parametrize("counts_it", [False, True])
@pytest.mark.parametrize("dummy", [{"site": 255, "good_bin": 65_535}, {"good_bin": 0}, {}])
def test_a_dummy_gives_its_limits_and_is_no_chip(tmp_path, dummy, counts_it):
    log = declared(Datalog(), "", **dummy).part("a", 1).part("b", 2).counts(2 + counts_it)
    chips = read_to_train(saved(tmp_path, log))
    assert (chips.ids.tolist(), chips.tests[0].bounds) == (["a", "b"], (0, 9))
    assert chips.reading.notes == [
        "Left out 1 dummy part of 0.stdf, which only declared the tests."
    ]


def test_a_real_part_whose_tests_were_not_run_is_a_chip(tmp_path):
    for first in ({"flags": FAIL}, {"flags": ABNORMAL}):
        log = declared(declared(Datalog(), "a", **first).part("b", 1), "c")
        assert list(scored(tmp_path, log)) == ["a", "b", "c"]


def test_on_a_wafer_a_dummy_has_no_place_or_no_site(tmp_path):
    log = declared(Datalog(), "dummy", site=255, at=(0, 0)).part("a", 1, at=(0, 1))
    assert list(scored(tmp_path, declared(declared(log, "dummy"), "b", at=(0, 2)))) == ["a", "b"]


@pytest.mark.parametrize(
    ("parts", "counts", "is_whole"),
    [([5, 4, 6], [5, 9, 15], True), ([5, 3, 6], [5, 9, 15], False), ([2, 3], [5, 5], False)],
)
def test_running_totals_still_show_damage(tmp_path, parts, counts, is_whole):
    log = Datalog()
    for wafer, (own, count) in enumerate(zip(parts, counts, strict=True)):
        log.wafer(str(wafer))
        for n in range(own):
            log.part(f"{wafer}-{n}", 1, at=DIES[n])
        log.wafer_end(str(wafer), parts=count)
    if is_whole:
        assert len(scored(tmp_path, log)) == sum(parts)
    else:
        with pytest.raises(InputError, match="damaged"):
            scored(tmp_path, log)


def test_an_alarm_keeps_only_a_reading_that_breaks_a_limit(tmp_path):
    log = Datalog().part("a", 1, limits=LIMITS)
    for name, value in (("b", 12), ("c", 5)):
        log.start().result(10, value, flags=(ALARM, 0)).end(name, FAIL)
    assert str(scored(tmp_path, log)) == "{'a': [1.0], 'b': [12.0], 'c': [nan]}"


@pytest.mark.parametrize("start", [b"\2\0\0\x0a\2\3", b"\0\x40\1\x0a\1\3", b"\x40\0\1\x0a\0\3"])
def test_version_3_is_named_with_a_far_or_without(tmp_path, start):
    with pytest.raises(InputError, match="is STDF V3, and only version 4 is read"):
        read_to_train(save(tmp_path, start + bytes(range(62)), "old.std"))
