"""Which logged decisions are of one chip: as the one rule says of them all, however they came."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from chipqa.core.identity import Identity
from chipqa.core.same_chip import last_records
from chipqa.log.database import Database
from chipqa.log.lots import newest_lots
from chipqa.log.record import column_of
from tests.log.logs import DECIDER, chip, chips_in, records_of

CHIPS = st.fixed_dictionaries(
    {
        "lot": st.sampled_from([None, "L"]),
        "wafer": st.sampled_from([None, "1", "01"]),
        "chip_id": st.sampled_from([None, "7", "007", "a", "b", "N/A"]),
        "x": st.sampled_from([0, 0, 0, 0, 1, -32768]),
        "y": st.just(0),
        "test1": st.sampled_from([0, 1]),
    }
)
CROWDS = st.lists(CHIPS.map(lambda each: each | {"lot": "L", "wafer": "1"}), min_size=12)


@settings(max_examples=40)
@given(st.lists(CHIPS, max_size=12) | CROWDS, st.sets(st.integers(0, 30)))
def test_the_chips_are_those_of_the_rule_however_the_requests_are_split(emptied, sent, cuts):
    database = emptied()
    for start, end in pairwise(sorted({0, 99} | cuts)):
        database.append(records_of([chip(**each) for each in sent[start:end]]))
    found = chips_in(database, "id", "first_accepted")
    with database.reading() as connection:
        lots = [(lot["chips"], lot["accepted"]) for lot in newest_lots(connection, "default")]

    fields = {name: column_of(sent, name) for name in ("lot", "wafer", "chip_id", "x", "y")}
    last = last_records(Identity.of(len(sent), **fields), np.zeros(len(sent), bool)).tolist()
    assert found == [(n + 1, not sent[last.index(n)]["test1"]) for n in sorted(set(last))]
    of_lot = [not sent[n]["test1"] for n in set(last) if sent[n]["lot"]]
    assert lots == [(len(of_lot), sum(of_lot))] * bool(of_lot)


def test_a_die_probed_again_under_a_new_id_and_spelling_is_one_die(database):
    database.append(records_of([chip(1, lot="L", wafer="01", x=3, y=4, chip_id="a")]))
    between = time.time_ns()
    database.append(records_of([chip(0, lot="L", wafer="1", x=3, y=4, chip_id="b")]))
    assert chips_in(database, "chip_id", "reason", "first_accepted") == [("b", 0, False)]
    assert chips_in(database, "chip_id", end=between) == ["a"]  # as a report of that time had it


@pytest.mark.parametrize("ids", [False, True])
@pytest.mark.parametrize("wafer", [None, "3"])
@pytest.mark.parametrize("size", [4, 60])
def test_a_place_that_proves_a_placeholder_gives_its_chips_back(log, ids, wafer, size):
    chips = [chip(lot="L", wafer=wafer, x=0, y=0, chip_id=n if ids else None) for n in range(60)]
    for start in range(0, 60, size):
        log.append(records_of(chips[start : start + size]))
    log.append(records_of(chips[:1]))
    assert chips_in(log, "placed") == [False] * (60 if ids else 61)


def test_one_id_at_four_places_is_four_dies(database):
    for x in range(4):
        database.append(records_of([chip(lot="L", wafer=1, x=x, y=0, chip_id="A")]))
    assert len(chips_in(database, "id")) == 4


def test_each_model_counts_its_own_last_decision(database):
    other = DECIDER._replace(model="other")
    database.append(records_of([chip(chip_id="a")]) + records_of([chip(chip_id="a")], other))
    database.append(records_of([chip(chip_id="a")], other))
    assert chips_in(database, "id", "model") == [(1, "default"), (3, "other")]


def test_writers_that_race_leave_each_chip_one_last_decision(log_url):
    def station(_):
        with closing(Database(log_url)) as database:
            for number in range(12):
                database.append(records_of([chip(chip_id=number, lot="L")]))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(station, range(4)))
    with closing(Database(log_url)) as database, database.reading() as connection:
        assert sorted(map(int, chips_in(database, "chip_id"))) == list(range(12))
        assert newest_lots(connection, "default")[0]["chips"] == 12
