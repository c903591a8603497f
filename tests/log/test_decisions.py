"""Which logged decisions are of one chip: as the one rule says of them all, however they came."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from chipqa.log import decisions, units
from chipqa.log.database import Database
from chipqa.log.lots import newest_lots
from chipqa.log.settlement import Settlement
from tests.log.logs import DECIDER, chip, chips_in, opened, records_of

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


def name_of(number, chip):
    chip_id = None if chip["chip_id"] in (None, "N/A") else chip["chip_id"].lstrip("0")
    where = chip["lot"], bool(chip["wafer"])
    if chip["wafer"] and chip["x"] != -32768 and not (chip["x"] == 0 and chip_id):
        return *where, chip["x"]
    return (*where, chip_id) if chip_id else number


@settings(max_examples=60)
@given(st.lists(CHIPS, max_size=12) | CROWDS, st.sets(st.integers(0, 30)))
def test_a_request_is_of_its_place_or_else_its_id_however_they_are_split(emptied, sent, cuts):
    database = emptied()
    for start, end in pairwise(sorted({0, 99} | cuts)):
        database.append(records_of([chip(**each) for each in sent[start:end]]))
    found = chips_in(database, "id", "first_accepted")
    with database.reading() as connection:
        lots = [
            (lot["chips"], lot["accepted"])
            for lot in newest_lots(connection, "default", ["default"])
        ]

    names = [name_of(*each) for each in enumerate(sent)]
    last = sorted({name: n for n, name in enumerate(names)}.values())
    assert found == [(n + 1, not sent[names.index(names[n])]["test1"]) for n in last]
    of_lot = [not sent[n]["test1"] for n in last if sent[n]["lot"]]
    assert lots == [(len(of_lot), sum(of_lot))] * bool(of_lot)


@settings(max_examples=60)
@given(st.lists(st.tuples(st.integers(1, 2), st.booleans(), st.booleans()), min_size=1, max_size=8))
def test_a_trial_replaces_no_reject_of_the_live_version(emptied, sent):
    database, expected = emptied(), {}
    for x, fails, is_trial in sent:
        decider = DECIDER._replace(is_trial=is_trial)
        database.append(records_of([chip(int(fails), lot="L", wafer=1, x=x, y=0)], decider))
        if not (is_trial and expected.get(x) == (True, False)):
            expected[x] = fails, is_trial
    for _ in range(2):  # a screening applies the rule afresh
        found = chips_in(database, "x", "reason", "is_trial")
        assert {x: (reason > 0, is_trial) for x, reason, is_trial in found} == expected
        opened(database).screen("L")


def test_a_die_probed_again_under_a_new_id_and_spelling_is_one_die(database):
    database.append(records_of([chip(1, lot="L", wafer="01", x=3, y=4, chip_id="a")]))
    between = datetime.now(UTC)
    database.append(records_of([chip(0, lot="L", wafer="1", x=3, y=4, chip_id="b")]))
    assert chips_in(database, "chip_id", "reason", "first_accepted") == [("b", 0, False)]
    assert chips_in(database, "chip_id", until=between) == ["a"]  # as a report of that time had it


@pytest.mark.parametrize("wafer", [None, "3"])
@pytest.mark.parametrize(("size", "count"), [(1, 3), (4, 60), (60, 60)])
def test_a_handlers_origin_goes_by_the_id(log, wafer, size, count):
    chips = [chip(lot="L", wafer=wafer, x=0, y=0, chip_id=n) for n in range(count)]
    for start in range(0, count, size):
        log.append(records_of(chips[start : start + size]))
    log.append(records_of(chips[:1]))
    assert len(chips_in(log, "id")) == opened(log).screen("L")["chips"] == count


def test_a_wafers_centre_under_two_ids_is_one_die_once_it_is_screened(log):
    dies = [chip(int(x == 0), lot="L", wafer=1, x=x, y=0, chip_id=x) for x in range(3)]
    log.append(records_of([*dies, chip(lot="L", wafer=1, x=0, y=0, chip_id="again")]))
    assert opened(log).screen("L")["chips"] == 3
    assert chips_in(log, "chip_id", "first_accepted") == [("1", 1), ("2", 1), ("again", 0)]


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
        assert newest_lots(connection, "default", ["default"])[0]["chips"] == 12


def test_requests_keep_their_order_across_versions(database):
    other = DECIDER._replace(version="ba9876543210")
    sent = (DECIDER, 0), (other, 0), (DECIDER, 5)
    database.append([records_of([chip(score, chip_id="a")], by)[0] for by, score in sent])
    assert (chips_in(database, "id"), opened(database).summary().accepted) == ([3], 0)


def test_a_retest_is_noticed_though_it_gets_the_id_of_a_deleted_decision(database):
    for lot in "L", "swept":
        database.append(records_of([chip(chip_id="a", lot=lot)]))
    with database.writing() as connection:
        settlement, *_ = Settlement.of(connection, units.find(connection)[0])
        assert settlement.is_current(connection, for_every_chip=True)
        decisions.delete(connection, [2])
    database.append(records_of([chip(5, chip_id="a", lot="L")]))
    with database.reading() as connection:
        assert not settlement.is_current(connection, for_every_chip=True)
