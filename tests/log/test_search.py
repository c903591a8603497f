from contextlib import closing
from tempfile import TemporaryDirectory

import pytest
from hypothesis import given
from hypothesis import strategies as st

from chipqa.log.database import Database
from chipqa.log.pruning import prune
from chipqa.log.query import DecisionQuery
from chipqa.log.record import search_hashes
from chipqa.log.search import find, page
from tests.log.logs import DECIDER, chip, records_of


def all_pages(database, query, limit):
    rows, cursor = page(database, query, limit, None)
    while cursor:
        assert len(rows) % limit == 0
        more, cursor = page(database, query, limit, cursor)
        assert more
        rows += more
    return rows


NAMES = st.sampled_from([None, "a", "A", "7", 7, "", "\0", "µ'%"])
COMMITS = st.lists(
    st.tuples(st.lists(st.tuples(NAMES, NAMES), min_size=1, max_size=5), st.booleans()), max_size=25
)


@given(COMMITS, NAMES, NAMES, st.integers(1, 7))
def test_pages_hold_what_a_plain_list_would(commits, chip_id, lot, limit):
    def text(value):
        return None if value is None else str(value)

    written = []
    with TemporaryDirectory() as folder, closing(Database(f"sqlite:///{folder}/log")) as database:
        for names, then_sort in commits:
            chips = [chip(chip_id=c, lot=t, x=len(written) + n) for n, (c, t) in enumerate(names)]
            written += chips
            database.append(records_of(chips))
            if then_sort:
                database.sort_index()
        query = DecisionQuery(chip_id=text(chip_id), lot=text(lot))
        newest_first = [row["x"] for row in all_pages(database, query, limit)]
        found = find(database, query, newest_first=False)
        oldest_first = [row["x"] for record, positions in found for row in record.rows(positions)]

    expected = [
        each["x"]
        for each in written
        if text(chip_id) in (None, text(each["chip_id"])) and text(lot) in (None, text(each["lot"]))
    ]
    assert oldest_first == newest_first[::-1] == expected


def test_a_chip_is_found_in_every_kind_of_bucket(database):
    for size in (20_000, 10, 20_000):
        database.append(records_of([chip(chip_id=f"c{n}", x=size) for n in range(size)]))
        database.sort_index()
    database.append(records_of([chip(chip_id="c3", x=1)]))
    rows = all_pages(database, DecisionQuery(chip_id="c3"), 10)
    assert [row["x"] for row in rows] == [1, 20_000, 10, 20_000]


def test_a_wide_wafer_is_split_so_that_a_search_reads_little(database):
    chips = [chip(n / 1_000, chip_id=n, lot=n // 500) for n in range(1_000)]
    for number, each in enumerate(chips):
        each["scores"] |= {f"unused{test}": number for test in range(200)}
    database.append(records_of(chips))
    ((record, positions),) = find(
        database, DecisionQuery(chip_id="777", lot="1"), newest_first=True
    )
    assert len(record.reasons) < 100
    assert next(record.rows(positions))["scores"] == chips[777]["scores"]


def test_ids_with_the_same_hash_are_told_apart(database):
    assert len(set(search_hashes("chip_id", ["c88de5d076", "16a3e9f12b"]))) == 1
    database.append(
        records_of([chip(chip_id="c88de5d076")]) + records_of([chip(chip_id="16a3e9f12b")])
    )
    assert [r["chip_id"] for r in all_pages(database, DecisionQuery(chip_id="16a3e9f12b"), 9)] == [
        "16a3e9f12b"
    ]


def test_two_writers_that_choose_the_same_nanosecond_lose_nothing(database, log_url, monkeypatch):
    monkeypatch.setattr("chipqa.log.database.time.time_ns", lambda: 10**18)
    with closing(Database(log_url)) as other:
        database.append(records_of([chip(chip_id="a")]))
        other.append(records_of([chip(chip_id="b")]))
    assert [row["chip_id"] for row in all_pages(database, DecisionQuery(), 9)] == ["b", "a"]


@pytest.mark.parametrize(("model", "kept"), [(None, ["default"]), ("other", ["default"] * 2)])
def test_pruning_deletes_only_what_is_asked(database, model, kept):
    for decider in (DECIDER, DECIDER._replace(model="other"), DECIDER):
        database.append(records_of([chip(chip_id="a"), chip()], decider))
        database.sort_index()
    newest, _ = next(find(database, DecisionQuery(), newest_first=True))
    assert prune(database, newest.time, model) == 6 - 2 * len(kept)
    assert [row["model"] for row in all_pages(database, DecisionQuery(chip_id="a"), 9)] == kept
