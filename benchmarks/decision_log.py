"""The log's size, and the time to search, back up and prune it.

python benchmarks/decision_log.py [URL] writes simulated chips to a temporary SQLite file, or to the
empty database at URL.
"""

import sys
import time
from contextlib import closing
from pathlib import Path
from statistics import median, quantiles
from tempfile import TemporaryDirectory

import numpy as np

from chipqa.core.specs import NO_TEST
from chipqa.log.backup import back_up
from chipqa.log.database import Database
from chipqa.log.pruning import prune
from chipqa.log.query import DecisionQuery
from chipqa.log.record import Decider, pack_columns
from chipqa.log.search import page
from chipqa.model.decision import Decisions

# Tests, chips a commit, and decisions in all.
RUNS = [
    (200, 1_000, 200_000),
    (200, 20, 40_000),
    (200, 1, 4_000),
    (2, 1_000, 10_000_000),
    (2, 20, 100_000),
    (2, 1, 4_000),
]
random = np.random.default_rng(0)


def chip_id(number):
    return f"C{number * 2_654_435_761 % 10**11:011}"  # unique, and in no order


def fill(database, tests, per_commit, chips):
    decider = Decider("default", "3f9c1a7be204", 0.5, tuple(f"test{n}" for n in range(tests)))
    accepted, no_test = np.zeros(per_commit, np.uint8), np.full(per_commit, NO_TEST)
    for first in range(0, chips, per_commit):
        identity = {
            "chip_id": list(map(chip_id, range(first, first + per_commit))),
            "lot": [f"L{first // 25_000}"] * per_commit,
        }
        scores = random.random((per_commit, tests))
        decisions = Decisions(accepted, random.random(per_commit), no_test)
        database.append(pack_columns(decider, scores, decisions, identity, {}))
        if database.needs_sorting:
            database.sort_index()


def timed(work, *arguments):
    started = time.perf_counter()
    return work(*arguments), time.perf_counter() - started


def search_milliseconds(database, chips):
    found = []
    for number in random.integers(chips, size=300).tolist():
        (rows, _), seconds = timed(page, database, DecisionQuery(chip_id=chip_id(number)), 9, None)
        found.append(1e3 * seconds)
        assert len(rows) == 1
    return median(found), quantiles(found, n=100)[-1]


def size(database):
    with database.transaction() as connection:
        query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        if connection.dialect.name != "sqlite":
            query = "SELECT pg_database_size(current_database())"
        return connection.exec_driver_sql(query).scalar()


def measure(database, folder, tests, per_commit, chips):
    fill(database, tests, per_commit, chips)
    bytes_a_chip = size(database) / chips
    typical, slow = search_milliseconds(database, chips)
    copied, backup_seconds = timed(back_up, database, folder / "backup")
    deleted, prune_seconds = timed(prune, database, time.time_ns())
    assert copied == deleted == chips
    times = (f"{each:.1f}" for each in (typical, slow, backup_seconds, prune_seconds))
    return [str(tests), f"{per_commit:,}", f"{chips:,}", f"{bytes_a_chip:,.0f}", *times]


def main():
    titles = ["Tests", "Chips a commit", "Decisions", "Bytes a chip", "Search, median ms", "p99 ms"]
    titles += ["Backup, s", "Prune all, s"]
    print(f"| {' | '.join(titles)} |\n{'| --- ' * len(titles)}|")
    url = sys.argv[1] if sys.argv[1:] else None
    for run in RUNS[:1] if url else RUNS:
        with (
            TemporaryDirectory(dir=Path(__file__).parent) as folder,
            closing(Database(url or Path(folder, "log"))) as database,
        ):
            print(f"| {' | '.join(measure(database, Path(folder), *run))} |", flush=True)


if __name__ == "__main__":
    main()
