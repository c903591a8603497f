from contextlib import closing
from datetime import datetime

import pytest
import sqlalchemy as sql
from hypothesis import given, settings
from hypothesis import strategies as st

from chipqa.log.database import Database
from tests.log.logs import chip, chips_in, decisions_in, opened, records_of, send_outcomes


def all_pages(database, query, limit):
    log = opened(database)
    rows, cursor = log.decisions(limit=limit, **query).values()
    while cursor:
        assert len(rows) % limit == 0
        more, cursor = log.decisions(limit=limit, cursor=cursor, **query).values()
        assert more
        rows += more
    return rows


NAMES = st.sampled_from([None, "a", "A", "07", 7, "", "\0", "\\u0000", "µ'%"])
COMMITS = st.lists(st.lists(st.tuples(NAMES, NAMES), min_size=1, max_size=5), max_size=8)


@settings(max_examples=30)
@given(COMMITS, NAMES, NAMES, st.integers(1, 7))
def test_pages_hold_what_a_plain_list_would(emptied, commits, chip_id, lot, limit):
    def text(value):
        return None if value is None else str(value)

    def fits(wanted, own):
        return wanted is None or (
            own is not None and text(wanted).lstrip("0") == text(own).lstrip("0")
        )

    written = []
    database = emptied()
    for names in commits:
        chips = [chip(chip_id=c, lot=t, x=len(written) + n) for n, (c, t) in enumerate(names)]
        written += chips
        database.append(records_of(chips))
    rows = all_pages(database, {"chip_id": text(chip_id), "lot": text(lot)}, limit)

    assert [(row["x"], row["chip_id"]) for row in reversed(rows)] == [
        (each["x"], text(each["chip_id"]))
        for each in written
        if fits(chip_id, each["chip_id"]) and fits(lot, each["lot"])
    ]


def test_a_wide_wafer_is_split_so_that_a_search_reads_little(database):
    chips = [chip(n / 1_000, chip_id=n, lot=n // 500) for n in range(1_000)]
    for number, each in enumerate(chips):
        each["scores"] |= {f"unused{test}": number for test in range(200)}
    database.append(records := records_of(chips))
    assert max(block.count for record in records for block in record.blocks) < 100
    (found,) = decisions_in(database, chip_id="777", lot="1")
    assert found["scores"] == chips[777]["scores"]


def steps_of(database, work):
    """Of SQLite's virtual machine, in hundreds: a measure of work that no clock disturbs."""
    steps = []

    def count(connection, *_):
        connection.connection.driver_connection.set_progress_handler(lambda: steps.append(1), 100)

    sql.event.listen(database.backend.engine, "begin", count)
    work()
    sql.event.remove(database.backend.engine, "begin", count)
    return len(steps)


def lot_of(name, count):
    ids = [f"{name}-{n}" if n % 2 else f"serial-{name}-{n}" for n in range(count)]
    return [
        chip(chip_id=ids[n], lot=name, wafer=n // 50, x=n % 50, y=0, site=n % 2, station="S")
        for n in range(count)
    ]


@pytest.fixture(scope="module")
def small_and_large(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sizes")
    with closing(Database(folder / "small")) as small, closing(Database(folder / "large")) as large:
        for database, count in (small, 100), (large, 10_000):
            database.append(records_of(lot_of("A", 100) + lot_of("B", count)))
            others = [{"chip_id": f"B-{n}", "lot": "B", "good": True} for n in range(count // 4)]
            send_outcomes(database, others)
        yield small, large


ASKED = {
    "a lot": lambda log: chips_in(log, "verdict", lot="A", model="default"),
    "a wafer": lambda log: chips_in(log, "verdict", lot="A", wafer="1", model="default"),
    "a chip": lambda log: decisions_in(log, chip_id="A-7", model="default"),
    "a long id": lambda log: decisions_in(log, chip_id="serial-0007"),
    "no time": lambda log: decisions_in(log, since=datetime.max),
    "no reason": lambda log: decisions_in(log, reason="retest"),
    "no reject": lambda log: decisions_in(log, decision="reject"),
    **{
        f"no {field}": lambda log, field=field: decisions_in(log, **{field: "none"})
        for field in ("model", "lot", "wafer", "site", "station", "chip_id")
    },
    "a retest": lambda log: log.append(records_of(lot_of("B", 9))),
    **{
        f"outcomes by {fields}": lambda log, fields=fields: send_outcomes(
            log, [{f: c[f] for f in fields.split()} | {"good": True} for c in lot_of("A", 20)]
        )
        for fields in ("chip_id", "lot wafer x y", "lot x y", "wafer x y")
    },
}


@pytest.mark.parametrize("asked", ASKED)
def test_work_does_not_grow_with_the_log(small_and_large, asked):
    small, large = (steps_of(log, lambda log=log: ASKED[asked](log)) for log in small_and_large)
    assert large <= 2 * small + 100
