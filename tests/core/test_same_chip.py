"""The rule for which chip is which, against the same rule written out plainly."""

from collections import Counter
from math import inf
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from chipqa.core.identity import NONE, Datalog, Identity
from chipqa.core.join import match
from chipqa.core.same_chip import last_records

FIRST, SECOND = Datalog("first", started=1), Datalog("second", started=2)
HOT = Datalog("hot", step="hot", started=3)


class Record(NamedTuple):
    datalog: Datalog | None = FIRST
    lot: str | None = "L1"
    wafer: str | None = None
    place: tuple[int, int] | None = None
    chip_id: str | None = None
    failed: bool = False
    retest: str | None = None


def identity(records):
    columns = {name: [getattr(r, name) for r in records] for name in Record._fields}
    x, y = ([place and place[axis] for place in columns["place"]] for axis in (0, 1))
    failed = np.array(columns.pop("failed"), bool)
    del columns["place"]
    return Identity.of(len(records), x=x, y=y, **columns), failed


def chips(records):
    return len(set(last_records(*identity(records))))


def plain(text):
    return None if text in (None, "N/A") else text.lstrip("0")


def expected(records):
    """Each record's last. Too few records for a name to be crowded, and no marks."""
    order = sorted(range(len(records)), key=lambda n: getattr(records[n].datalog, "started", inf))
    steps = {r.datalog.step for r in records if r.datalog}
    of_requests = steps.pop() if len(steps) == 1 else None

    def wafer(r):
        return plain(r.lot), None if r.lot else r.datalog, plain(r.wafer)

    def is_die(r):
        run = [o for o in records if (o.datalog, wafer(o)) == (r.datalog, wafer(r))]
        one_place = all(o.place == r.place for o in run)
        if not r.datalog:
            ids = {plain(o.chip_id) for o in run}
            is_handlers = r.place == (0, 0) and plain(r.chip_id) and one_place and len(ids) > 1
            return r.wafer and r.place and not is_handlers
        return r.wafer and r.place and not (one_place and sum(not o.failed for o in run) > 1)

    def name(r):
        step, chip_id = getattr(r.datalog, "step", of_requests), plain(r.chip_id)
        if is_die(r):
            return step, wafer(r), r.place
        if chip_id and not (r.datalog and chip_id.isdigit()):
            return step, plain(r.lot), plain(r.wafer), chip_id
        return None

    earlier, seen = {}, {}
    for n in order:
        if known := name(records[n]):
            earlier[n], seen[known] = seen.get(known), n
    again = {n: e for n, e in earlier.items() if e is not None}
    by_id = {n: e for n, e in again.items() if not is_die(records[n])}
    to_passed = Counter(records[n].datalog for n, e in by_id.items() if not records[e].failed)
    sizes = Counter(r.datalog for r in records)
    restarted = {d for d, count in to_passed.items() if d and count > max(1, sizes[d] / 4)}
    later = {e: n for n, e in again.items() if not (n in by_id and records[n].datalog in restarted)}

    def last(n):
        return last(later[n]) if n in later else n

    return list(map(last, range(len(records))))


RECORDS = st.builds(
    Record,
    st.sampled_from([FIRST, SECOND, HOT, None]),
    st.sampled_from(["L1", "L1", "L2", None]),
    st.sampled_from(["1", "01", "2", None]),
    st.sampled_from([(0, 0), (0, 1), (-1, 0), None]),
    st.sampled_from(["7", "007", "8", "SN1", "SN2", "N/A", None]),
    st.booleans(),
    st.none(),
).map(lambda r: r if r.wafer else r._replace(place=None))


@settings(max_examples=400)
@given(st.lists(RECORDS, max_size=10))
def test_the_rule_is_as_written(records):
    assert last_records(*identity(records)).tolist() == expected(records), records


@pytest.mark.parametrize("datalog", [FIRST, None])
@pytest.mark.parametrize("wafer", ["3", None])
@pytest.mark.parametrize("ids", [False, True])
def test_a_handlers_place_names_nothing(datalog, wafer, ids):
    records = [
        Record(datalog, wafer=wafer, place=(0, 0), chip_id=f"S{n}" if ids else None, failed=n < 9)
        for n in range(500)
    ]
    # A request's place on a named wafer is a die's, unless it is (0, 0) and has an id.
    assert chips(records) == (1 if wafer and not (datalog or ids) else 500)


def test_one_id_at_four_places_is_four_dies():
    assert chips([Record(wafer="1", place=(x, 0), chip_id="A") for x in range(4)]) == 4


def test_a_repeated_running_number_is_a_new_part_unless_it_is_marked():
    first = [Record(chip_id=str(n), failed=n == 2) for n in (1, 2, 3)]
    assert chips([*first, Record(chip_id="2")]) == 4
    assert chips([*first, Record(chip_id="2", retest="id")]) == 3


def test_ids_with_letters_may_restart_too():
    run = [Record(chip_id=f"DUT{n}", failed=n == 5) for n in range(40)]
    assert chips(run + run[:15]) == 55
    assert chips([*run, run[5]]) == 40


def test_an_id_that_failed_parts_share_is_a_placeholder():
    assert chips([Record(chip_id="FFFFFFFF", failed=True)] * 11) == 11


def test_with_no_wafer_a_place_names_a_die_if_only_failed_ones_come_back():
    dies = [Record(place=(x, 0), failed=x == 1) for x in range(4)]
    assert chips([*dies, Record(place=(1, 0))]) == 4
    assert chips(dies + dies) == 8


DIES = [
    Record(None, lot, wafer, (x, 0), f"{lot}-{wafer}-{x}" if x else str(n))
    for n, (lot, wafer) in enumerate([("L1", "1"), ("L1", "2"), ("L2", "1")])
    for x in (0, 1)
]
ROWS = st.builds(
    lambda die, blanks: die._replace(**dict.fromkeys(blanks)),
    st.sampled_from(DIES),
    st.sets(st.sampled_from(["lot", "wafer", "place", "chip_id"]), max_size=3),
)


@given(st.lists(ROWS, min_size=1, max_size=6))
def test_a_later_verdict_finds_the_one_chip_that_it_fits_whatever_is_sent_with_it(rows):
    found = match(*identity(DIES), identity(rows)[0])
    for row, number, ambiguous in zip(rows, found.rows, found.ambiguous, strict=True):
        fitting = [
            n
            for n, die in enumerate(DIES)
            if (row.place or row.chip_id)
            and all(given in (None, own) for given, own in zip(row[1:5], die[1:5], strict=True))
        ]
        assert ambiguous == (len(fitting) > 1)
        assert number == (found.chips[fitting[0]] if len(fitting) == 1 else NONE)
