"""The log's size, and the time to find a chip as it grows: python benchmarks/decision_log.py [URL]

Writes simulated chips to a temporary SQLite file, or to the empty database at URL.
"""

import sys
import time
from pathlib import Path
from statistics import median, quantiles
from tempfile import TemporaryDirectory

import numpy as np

from service.decisions.database import Database
from service.decisions.query import DecisionQuery
from service.decisions.record import Decider, pack_columns
from service.decisions.search import page
from service.model.decision import Decisions

DECIDER = Decider("default", "3f9c1a7be204", 0.5, ("test1", "test2"))
random = np.random.default_rng(0)


def chip_id(number):
    return f"C{number * 2_654_435_761 % 10**11:011}"  # unique, and in no order


def fill(database, start, end, per_commit):
    for first in range(start, end, per_commit):
        numbers = range(first, first + per_commit)
        identity = {
            "chip_id": list(map(chip_id, numbers)),
            "lot": [f"L{first // 25_000}"] * per_commit,
        }
        decisions = Decisions(np.zeros(per_commit, np.uint8), random.random(per_commit))
        database.append(
            pack_columns(DECIDER, random.random((per_commit, 2)), decisions, identity, {})
        )
        if database.needs_sorting:
            database.sort_index()


def search_milliseconds(database, chips):
    found = []
    for number in random.integers(chips, size=500).tolist():
        started = time.perf_counter()
        rows, _ = page(database, DecisionQuery(chip_id=chip_id(number)), 100, None)
        found.append(1e3 * (time.perf_counter() - started))
        assert len(rows) == 1
    return median(found), quantiles(found, n=100)[-1]


def size(database):
    with database.transaction() as connection:
        query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        if connection.dialect.name != "sqlite":
            query = "SELECT pg_database_size(current_database())"
        return connection.exec_driver_sql(query).scalar()


def main():
    print("| Chips a commit | Decisions | Bytes a chip | Search by id, median ms | p99 ms |")
    print("| --- | --- | --- | --- | --- |")
    runs = {1_000: (10**6, 10**7), 20: (10**6,), 1: (20_000,)}
    for per_commit, totals in list(runs.items())[: 1 if sys.argv[1:] else None]:
        with TemporaryDirectory(dir=Path(__file__).parent) as folder:
            database = Database(sys.argv[1] if sys.argv[1:] else f"sqlite:///{folder}/log")
            for start, end in zip((0, *totals), totals, strict=False):
                fill(database, start, end, per_commit)
                typical, slow = search_milliseconds(database, end)
                cells = f"{size(database) / end:.0f} | {typical:.1f} | {slow:.1f}"
                print(f"| {per_commit:,} | {end:,} | {cells} |", flush=True)
            database.close()


if __name__ == "__main__":
    main()
