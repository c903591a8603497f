"""What a trace finds, and how long it takes: python -m benchmarks.trace DATA [PART...]

DATA is the folder of public data. Every model is trained with no screen, unless a row says so.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import numpy as np

import chipqa
from benchmarks.reading import simulate, write_stdf
from benchmarks.screening import HTP_RETURNS, run_parts, table
from chipqa.training.simulation import DEFECTS, datalog, lot_with_defects
from chipqa.training.simulation.wafers import SPECS

CHIPQA = Path(sys.executable).with_name("chipqa")
ORDINARY_DIES, RETURNS_OF_A_KIND = 200, 20
OFFSET = [spec.name for spec in SPECS].index("offset")


@contextmanager
def logged(past, line, **options):
    with tempfile.TemporaryDirectory() as folder:
        reading = {name: options.pop(name) for name in ("accept",) if name in options}
        chipqa.train(past, **reading, **options).save(folder, promote=True)
        with chipqa.open_log(Path(folder, "log.db"), folder, create=True) as log:
            log.ingest(line)
            yield log


def write_lots(folder, numbers, wafers, rate):
    """Returns the passing dies' ids and defects, and for `neighbours` the side."""
    folder.mkdir()
    ids, defects, sides = [], [], []
    for number in numbers:
        lot, own = lot_with_defects(number, wafers, rate)
        (folder / f"{lot.name}.csv").write_text(datalog(lot), encoding="utf-8")
        offsets = [
            each.scores[:, OFFSET] for each in (lot, lot_with_defects(number, wafers, 1e-12)[0])
        ]
        side = np.sign(offsets[0] - offsets[1]) * (own == DEFECTS.index("neighbours"))
        for column, values in (ids, lot.identity["chip_id"]), (defects, own), (sides, side):
            column.append(values[lot.passed])
    return map(np.concatenate, (ids, defects, sides))


def returns(data):
    rows = []
    for name, parts in HTP_RETURNS.items():
        file = data / f"{name}.csv.gz"
        with logged(file, file, dpat=1e6) as log:  # a model needs something to go by
            for part in parts:
                found = log.trace(part)
                best, alike = found["screens"][0], [each["chip_id"] for each in found["alike"]]
                figures = f"{best['distance']:.1f}", f"{best['loss']:.2%}", f"{found['chance']:.1%}"
                rows.append([f"{name} {part}", best["rule"], best["test"], *figures, alike[:3]])
    table(["Return", "Rule", "Test", "Sigmas", "Loss", "Chance", "Likest"], rows)


def look_alikes(_):
    random, rows = np.random.default_rng(0), []
    with tempfile.TemporaryDirectory() as name:
        past, line = Path(name, "past"), Path(name, "line")
        write_lots(past, range(700, 704), 3, 1e-12)
        ids, defects, sides = write_lots(line, range(710, 730), 5, 0.002)
        with logged(past, line) as log:
            for kind, defect in enumerate(DEFECTS):
                shares, listed, traced = [], [], 0
                for die in random.choice(np.flatnonzero(defects == kind), RETURNS_OF_A_KIND, False):
                    found = log.trace(ids[die], limit=len(ids) // 50)
                    same = set(ids[(defects == kind) & (sides == sides[die])]) - {ids[die]}
                    alike = [each["chip_id"] for each in found["alike"]]
                    shares.append(len(same.intersection(alike)) / len(same))
                    listed += [len(same.intersection(alike)) / len(alike)] if alike else []
                    traced += bool(found["screens"])
                figures = np.mean(shares), np.median(shares), min(shares), np.median(listed)
                rows.append([defect, traced, *(f"{each:.0%}" for each in figures)])
    print(f"{len(ids):,} dies shipped; {RETURNS_OF_A_KIND} returns of each kind.")
    table(["Defect", "Left a trace", "Mean found", "Median", "Least", "Of those listed"], rows)


def ordinary(data):
    def row(name, log, dies):
        drawn = np.random.default_rng(0).permutation(len(dies))[:ORDINARY_DIES]
        clean = [not log.trace(**dies[at], limit=0)["screens"] for at in drawn]
        return [name, len(clean), f"{np.mean(clean):.1%}"]

    def accepted(log):
        fields = "lot", "wafer", "x", "y", "chip_id"
        found = log.decisions(limit=50_000, decision="accept")["decisions"]
        return [{n: e[n] for n in fields} for e in found if e["scores"] and not e["overruled"]]

    rows, galaxy = [], [data / f"lot{number}.stdf.gz" for number in (2, 3)]
    sets = {name: (data / f"{name}.csv.gz",) * 2 + ({"dpat": 1e6},) for name in HTP_RETURNS}
    for name in "mosfet_lots", "mosfet_lots_2":
        files = sorted((data / name).iterdir())
        sets[name] = files[:3], files, {"accept": 1}
        sets[f"{name}, with screens"] = files[:3], files, {"accept": 1, "screen": 0.005}
    sets["lot2 and lot3"] = galaxy[0], galaxy, {}
    with tempfile.TemporaryDirectory() as folder:
        write_lots(line := Path(folder, "line"), range(740, 750), 3, 1e-12)
        sets["Simulated"] = line, line, {}
        for name, (past, line, options) in sets.items():
            with logged(past, line, **options) as log:
                rows.append(row(name, log, accepted(log)))
    table(["Product", "Dies traced", "No trace"], rows)


def timed(folder, *arguments):
    environment = os.environ | {"CHIPQA_DECISION_LOG": "sqlite:///log.db"}
    start = time.perf_counter()
    done = subprocess.run([CHIPQA, *arguments], cwd=folder, env=environment, capture_output=True)
    assert done.returncode < 2, done.stderr
    return time.perf_counter() - start, done.stdout


def with_an_outlier(*arguments):
    """The first die passes, and is 3 sigma high on 60 tests."""
    scores, reached, good = simulate(*arguments)
    scores[:, 0], reached[0], good[0] = (
        np.where(np.arange(len(scores)) < 60, 6, 3),
        len(scores),
        True,
    )
    return scores, reached, good


def speed(_):
    """Whole commands, on the clock. Each trace is of a die that has look-alikes to search for."""
    rows = []

    def add(title, folder, wanted):
        ingest, _ = timed(folder, "ingest", "line")
        for kind, arguments in wanted.items():
            seconds, text = min(timed(folder, "trace", *arguments, "--json") for _ in range(3))
            figures = f"{ingest:.1f}", f"{seconds:.1f}", f"{seconds / ingest:.2f}"
            rows.append([title, kind, f"{json.loads(text)['searched']:,}", *figures])

    with tempfile.TemporaryDirectory() as name:
        write_lots((folder := Path(name)) / "past", range(700, 704), 3, 1e-12)
        ids, defects, _ = write_lots(folder / "line", range(800, 870), 25, 0.001)
        timed(folder, "train", "past")
        wanted = {d: ["--chip-id", ids[defects == kind][0]] for kind, d in enumerate(DEFECTS[:3])}
        add("20 tests, in text, 577 dies a wafer", folder, wanted)
    with tempfile.TemporaryDirectory() as name:
        for part, numbers in ("past", range(200, 203)), ("line", range(100)):
            (part := Path(name, part)).mkdir()
            for n in numbers:
                write_stdf(part / f"{n}.stdf", 10_000, 200, False, (f"L{n // 25}", n + 1))
        timed(folder := Path(name), "train", "past")
        with patch("benchmarks.reading.simulate", with_an_outlier):
            write_stdf(folder / "line" / "0.stdf", 10_000, 200, False, ("L0", 1))
        place = "--lot=L0", "--wafer=1", "--x=0", "--y=0"
        add("200 tests, in STDF, 10,000 dies a wafer", folder, {"many tests together": place})
    table(["A million dies", "The die", "Searched", "Ingest, s", "Trace, s", "Ratio"], rows)


if __name__ == "__main__":
    run_parts(__doc__, returns, look_alikes, ordinary, speed)
