"""What the log costs at two sizes.

python -m benchmarks.decision_log [--postgres] [--sizes N N]

It writes simulated dies of two tests, in lots of 25 wafers of 1,000, to a SQLite file or a
PostgreSQL server of its own, under TMPDIR. One lot in four has serial numbers in no order, and the
others number each wafer's dies from 0. The first million get an outcome. The last release
writes a log of those too, whose migration is timed.

Times are CPU time, of this process and its PostgreSQL sessions, so other work on the machine
counts for little, and waiting for the disk not at all. It needs Linux.
"""

import argparse
import subprocess
import sys
import time
from contextlib import ExitStack, closing
from datetime import UTC, datetime
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
import psycopg

WAFER, LOT, MILLION = 1_000, 25_000, 1_000_000
SESSIONS = """
SELECT pid FROM pg_stat_activity
WHERE datname = current_database() AND backend_type = 'client backend' AND pid != pg_backend_pid()
"""


def serial(number):
    return f"C{number * 2_654_435_761 % 10**11:011}"


def dies(first, count):
    numbers = range(first, first + count)
    return {
        "chip_id": [str(n % WAFER) if n // LOT % 4 else serial(n) for n in numbers],
        "lot": [f"L{number // LOT}" for number in numbers],
        "wafer": [str(number % LOT // WAFER + 1) for number in numbers],
        "x": [number % 40 for number in numbers],
        "y": [number % WAFER // 40 for number in numbers],
        "site": [str(number % 4) for number in numbers],
    }


def sessions_seconds(url):
    if url.startswith("sqlite"):
        return 0
    with psycopg.connect(url) as connection:
        pids = connection.execute(SESSIONS).fetchall()
    return sum(int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) for (pid,) in pids) / 1e9


def timed(work, *arguments, **options):
    """For a method of a `Log`."""
    url = work.__self__.url
    started = sessions_seconds(url) + time.process_time()
    work(*arguments, **options)
    return time.process_time() + sessions_seconds(url) - started


class Log:
    """Its methods import their work, as `Released` runs where today's modules are absent."""

    def __init__(self, url):
        from tests.artifacts import artifact_of, disc_model

        self.url, self.artifact = url, artifact_of(disc_model())
        self.open()

    def open(self):
        import chipqa
        from chipqa.store.products import LiveModels

        self.log = chipqa.open_log(self.url, LiveModels({"default": self.artifact}), create=True)
        self.database = self.log.database

    def decide(self, first, count):
        from chipqa.log.record import Decider, pack_columns

        model = self.artifact.model
        decider = Decider("default", self.artifact.version, 0.5, model.tests)
        for start in range(first, first + count, WAFER):
            scores = np.random.default_rng(start).normal(0, 0.25, (WAFER, 2))
            sent = dies(start, WAFER)
            self.database.append(pack_columns(decider, scores, model.decide(scores), sent, {}))

    def tell(self, first, count):
        assert self.add(dies(first, count), np.arange(count) % 500 > 0).matched == count

    def returns(self, numbers):
        """By their serials alone."""
        named, good = {"chip_id": list(map(serial, numbers))}, np.zeros(len(numbers), bool)
        assert self.add(named, good, returns=True).matched == len(numbers)

    def add(self, columns, good, **options):
        from chipqa.core.identity import Identity
        from chipqa.log.outcomes import Sent, add

        return add(self.database, Sent.of(Identity.of(len(good), **columns), good, **options))

    def analyze(self):
        """As PostgreSQL does by itself within a minute."""
        if not self.url.startswith("sqlite"):
            with psycopg.connect(self.url) as connection:
                connection.execute("ANALYZE")

    def migrate(self):
        self.database.migrate()

    def back_up(self, file, chips):
        assert self.log.back_up(file) == chips

    def prune(self, chips):
        assert self.log.prune(datetime.now(UTC)) == chips

    def summary(self, chips, last=None, **filters):
        found = self.log.summary(model="default", last=last, **filters)
        assert found.chips == found.outcomes.known == chips

    def page(self, rows, **filters):
        assert len(self.log.decisions(**filters)["decisions"]) == rows

    def lots(self):
        assert self.log.lots()

    def size(self):
        query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        with self.database.reading() as connection:
            if connection.dialect.name != "sqlite":
                query = "SELECT pg_database_size(current_database())"
            return connection.exec_driver_sql(query).scalar()


class Released(Log):
    def open(self):
        from chipqa.log.database import Database

        self.database = Database(self.url, progress=float)

    def add(self, columns, good):
        from chipqa.core.identity import Identity
        from chipqa.log.outcomes import add_outcomes, as_rows

        self.analyze()  # on stale statistics it may take hours
        return add_outcomes(self.database, as_rows(Identity.of(len(good), **columns), good))


def fill(log, chips):
    """Seconds to decide them, and to add their outcomes."""
    deciding = timed(log.decide, 0, chips)
    telling = sum(timed(log.tell, first, LOT) for first in range(0, chips, LOT))
    log.analyze()
    return deciding, telling


def upkeep(log, chips, backup):
    """On the log that the release has left."""
    with closing(log.database):
        seconds = {"Migrating": timed(log.migrate)}
        log.summary(chips, chips)
        seconds["Backing up"] = timed(log.back_up, backup, chips)
        seconds["Pruning"] = timed(log.prune, chips)
    backup.unlink()
    return seconds


def at_size(log, chips, turn):
    """Medians, on eight new lots."""
    random, tries = np.random.default_rng(0), range(8)
    new = range(chips, chips + len(tries) * LOT, LOT)
    logging = [timed(log.decide, first, LOT) for first in new]
    some = (random.integers(chips // LOT // 4, size=99) * 4 * LOT + np.arange(99)).tolist()
    returned = range(turn * 4 * LOT, turn * 4 * LOT + 7_500, 2_500)
    nothing = [{name: "absent"} for name in ("lot", "wafer", "site", "station", "chip_id", "model")]
    nothing += [{"reason": "retest"}, {"since": datetime.max}]
    seconds = {
        "Logging a lot of running numbers": [
            s for n, s in zip(new, logging, strict=True) if n // LOT % 4
        ],
        "Logging a lot of random serials": logging[::4],
        "Matching a lot's outcomes": [timed(log.tell, first, LOT) for first in new],
        "Matching 2,500 returns of the oldest chips": [
            timed(log.returns, range(start, start + 2_500)) for start in returned
        ],
        "A lot's summary": [timed(log.summary, LOT, lot=f"L{first // LOT}") for first in new],
        "A chip's search, by serial": [timed(log.page, 1, chip_id=serial(n)) for n in some],
        "A chip's search, by lot, wafer and number": [
            timed(log.page, 1, lot=f"L{n // LOT + 1}", wafer="3", chip_id=str(n % WAFER))
            for n in some
        ],
        "The slowest filter that matches nothing": [
            max(timed(log.page, 0, **each) for each in nothing) for _ in tries
        ],
        "The list of lots": [timed(log.lots) for _ in tries],
    }
    return {f"{name}, ms": 1e3 * median(each) for name, each in seconds.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--postgres", action="store_true")
    parser.add_argument("--sizes", type=int, nargs="+", default=[MILLION, 10 * MILLION])
    parser.add_argument("--as-released", metavar="URL", help=argparse.SUPPRESS)
    options = parser.parse_args()
    first = options.sizes[0]
    if options.as_released:
        return fill(Released(options.as_released), first)

    from benchmarks import released

    with ExitStack() as stack:
        folder = stack.enter_context(TemporaryDirectory())
        urls = [f"sqlite:///{folder}/{name}" for name in ("log", "released")]
        if options.postgres:
            from tests.postgres import Postgres, execute, find_programs

            server = stack.enter_context(Postgres(find_programs(), on_disk=True))
            urls = [server.new_database() for _ in urls]
            # A parallel worker's time would not be counted.
            execute(urls[0], "ALTER ROLE chipqa SET max_parallel_workers_per_gather = 0")
        log = Log(urls[0])
        stack.enter_context(closing(log.database))

        seconds = *fill(log, first), timed(log.summary, first, first)
        for name, each in zip(("Logging", "Their outcomes", "Their summary"), seconds, strict=True):
            print(f"{name}, {first:,} chips: {each:.2f} s", flush=True)
        command = [sys.executable, "-P", __file__, "--as-released", urls[1], "--sizes", str(first)]
        subprocess.check_call(command, env=released.environment(folder), cwd=folder)

        columns, chips = [], first
        for size in options.sizes:
            log.decide(chips, size - chips)
            columns.append(at_size(log, chips := max(chips, size), len(columns)))
            chips += 8 * LOT
            columns[-1]["Bytes a chip"] = log.size() / chips
        print(f"\n| Chips in the log | {' | '.join(f'{size:,}' for size in options.sizes)} |")
        for name in columns[0]:
            print(f"| {name} | {' | '.join(f'{each[name]:,.1f}' for each in columns)} |")

        for name, seconds in upkeep(Log(urls[1]), first, Path(folder, "backup")).items():
            print(f"{name} the log of {released.NAME}: {seconds:.1f} s", flush=True)
    return None


if __name__ == "__main__":
    main()
