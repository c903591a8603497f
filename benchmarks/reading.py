"""Reading speed and memory, beside pandas.read_csv: python benchmarks/reading.py

Each figure comes from a fresh process, on a file of simulated chips that is in the page cache.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from service.tables.reading import read_training_chips

READERS = {"chipqa": lambda path: read_training_chips([path]), "pandas": pd.read_csv}


def simulate(path, chips, tests=2, decimals=4, after=b""):
    random = np.random.default_rng(0)
    scores = random.normal(size=(tests, chips))
    columns = {f"test{n + 1}": (3 + values).round(decimals) for n, values in enumerate(scores)}
    result = pa.array(["fail", "pass"]).take((np.hypot(*scores[:2]) < 2).astype(np.int8))
    table = pa.table({"chip_id": np.arange(1, chips + 1), **columns, "result": result})
    with path.open("wb") as file:
        file.write(",".join(table.column_names).encode() + b"\n")
        options = pyarrow.csv.WriteOptions(include_header=False, quoting_style="none")
        pyarrow.csv.write_csv(table, file, options)
        file.write(after)


def kibibytes(field):
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field))


def measure_here(reader, path, warm_up):
    warnings.simplefilter("ignore", pd.errors.DtypeWarning)  # the totals row
    READERS[reader](warm_up)
    before = kibibytes("VmRSS")
    start, cpu_start = time.perf_counter(), time.process_time()
    READERS[reader](path)
    seconds, cpu = time.perf_counter() - start, time.process_time() - cpu_start
    return {"seconds": seconds, "cpu": cpu, "mib": (kibibytes("VmHWM") - before) / 1024}


def compare(path, warm_up, runs):
    """The best of each reader's runs, made in turn: other load only ever adds time."""
    results = {reader: [] for reader in READERS}
    for _ in range(runs):
        for reader, figures in results.items():
            command = [sys.executable, __file__, "--one", reader, path, warm_up]
            figures.append(json.loads(subprocess.check_output(command)))
    return [
        {name: min(run[name] for run in figures) for name in figures[0]}
        for figures in results.values()
    ]


def main(runs):
    cases = {
        "100,000 chips": {"chips": 100_000},
        "1,000,000 chips": {"chips": 1_000_000},
        "10,000,000 chips": {"chips": 10_000_000},
        "1,000,000 chips, 15 decimals": {"chips": 1_000_000, "decimals": 15},
        "200,000 chips, 20 tests": {"chips": 200_000, "tests": 20},
        "100,000 chips, a totals row": {"chips": 100_000, "after": b"Total,1,1,\n"},
    }
    print(
        "| File | chipqa, s | pandas, s | Ratio | Ratio of CPU time | chipqa, MiB | pandas, MiB |"
    )
    print("| --- |" + " ---: |" * 6)
    results = []
    with tempfile.TemporaryDirectory() as folder:
        path, warm_up = Path(folder, "chips.csv"), Path(folder, "few.csv")
        simulate(warm_up, 100)
        for case, options in cases.items():
            simulate(path, **options)
            ours, theirs = compare(path, warm_up, runs)
            results.append(ours)
            print(
                f"| {case} | {ours['seconds']:.3f} | {theirs['seconds']:.3f} "
                f"| {ours['seconds'] / theirs['seconds']:.2f} | {ours['cpu'] / theirs['cpu']:.2f} "
                f"| {ours['mib']:.0f} | {theirs['mib']:.0f} |",
                flush=True,
            )
    for case, small, large in zip(cases, results[:2], results[1:3], strict=False):
        print(
            f"\nTen times {case}: {large['seconds'] / small['seconds']:.1f} times the time, "
            f"{large['mib'] / small['mib']:.1f} times the memory."
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--one", nargs=3, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.one:
        reader, *paths = arguments.one
        print(json.dumps(measure_here(reader, *map(Path, paths))))
    else:
        main(arguments.runs)
