"""A lot from its folder to the log and its maps, beside stdf-convert: python -m benchmarks.lot

Both are whole commands, from start to exit, on simulated STDF wafers that are in the page cache.
The disk is that of all the log's files.
"""

import argparse
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import chipqa
from benchmarks.reading import write_stdf

PARSE = (
    "import pathlib, stdf_convert\nfor p in pathlib.Path('in').iterdir(): stdf_convert.tables(p)"
)
PEER = [sys.executable, "-c", PARSE]
INGEST = [Path(sys.executable).with_name("chipqa"), "ingest", "in", "--maps", "out/maps"]
WAFERS = 25


def timed(command, folder):
    """Its seconds on the clock, and of CPU."""
    shutil.rmtree(folder / "out", ignore_errors=True)
    environment = os.environ | {"CHIPQA_DECISION_LOG": "sqlite:///out/log"}
    cpu, start = -sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), time.perf_counter()
    subprocess.run(command, cwd=folder, env=environment, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start, cpu + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def prepare(folder, dies, tests):
    for name, lot, numbers in ("past", "P", range(100, 106)), ("in", "L", range(1, WAFERS + 1)):
        (folder / name).mkdir()
        for number in numbers:
            write_stdf(folder / name / f"{number}.stdf", dies, tests, True, (lot, number))
    chipqa.train(folder / "past", screen=0.005).save(folder / "model_artifacts")


def megabytes(folder):
    return sum(path.stat().st_size for path in folder.glob("out/log*")) / 1e6


def main(runs, dies, tests):
    print("| Dies a wafer | chipqa, s | stdf-convert, s | Ratio | CPU ratio | Maps | MB |")
    print("|" + " ---: |" * 7)
    for count in dies:
        with tempfile.TemporaryDirectory() as name:
            prepare(folder := Path(name), count, tests)
            rounds = [[timed(each, folder) for each in (PEER, INGEST)] for _ in range(runs)]
            maps, disk = len(list(folder.glob("out/maps/*"))), megabytes(folder)
        (theirs, their_cpu), (ours, our_cpu) = map(min, zip(*rounds, strict=True))
        print(
            f"| {count:,} | {ours:.2f} | {theirs:.2f} | {ours / theirs:.2f} "
            f"| {our_cpu / their_cpu:.2f} | {maps} | {disk:.0f} |",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--dies", type=int, nargs="+", default=[2_000, 10_000])
    parser.add_argument("--tests", type=int, default=200)
    main(**vars(parser.parse_args()))
