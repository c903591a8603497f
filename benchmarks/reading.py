"""Reading speed and memory, beside pandas and stdf-convert: python benchmarks/reading.py

Each figure comes from a fresh process, on a file of simulated chips that is in the page cache.
"""

import argparse
import json
import struct
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import stdf_convert

from chipqa.files.reading import read_to_train

READERS = {
    "chipqa": lambda path: read_to_train([path]),
    "pandas": pd.read_csv,
    "stdf-convert": stdf_convert.tables,
    "stdf-convert, in batches": lambda path: sum(1 for _ in stdf_convert.batches(path)),
}
LOW, HIGH = -0.5, 6.5  # 3.5 sigma, so that one chip in eleven fails one of 200 tests


def simulate(chips, tests, seed=0):
    """The scores by test, and how many tests each chip reached before it failed one."""
    scores = np.random.default_rng(seed).normal(3, 1, (tests, chips)).round(4)
    beyond = (scores < LOW) | (scores > HIGH)
    good = ~beyond.any(axis=0)
    return scores, np.where(good, tests, beyond.argmax(axis=0) + 1), good


def write_text(path, chips, tests, datalog):
    """A datalog has a preamble, limits, short rows and a footer. A clean file has none of them."""
    scores, reached, good = simulate(chips, tests)
    columns = [pa.array(np.arange(1, chips + 1)), pa.array(["fail", "pass"]).take(good * 1)]
    columns += [pa.array(values, mask=reached <= n) for n, values in enumerate(scores)]
    rows = pc.binary_join_element_wise(
        *(column.cast(pa.string()) for column in columns),
        ",",
        null_handling="skip" if datalog else "replace",
    )
    above, below = [",".join(["chip_id", "result", *(f"test{n}" for n in range(tests))])], []
    if datalog:
        above = ["Program,LDO_FT1", "Lot number,L77", "", *above, "Unit," + ",V" * tests]
        above += ["LimitL," + f",{LOW}" * tests, "LimitU," + f",{HIGH}" * tests]
        below = ["", f"Total,{chips}", f"Yield: {good.mean():.1%}"]
    path.write_text("\n".join([*above, *rows.to_pylist(), *below, ""]))


def record(kind, subtype, body):
    return struct.pack("<HBB", len(body), kind, subtype) + body


def write_stdf(path, chips, tests, repeat_limits, wafer=None):
    """A `wafer` is a lot's name and a number. Its dies are laid out in a square."""
    scores, reached, good = simulate(chips, tests, wafer[1] if wafer else 0)
    side = int(chips**0.5)
    limits = struct.pack("<Bbbbff", 0x0E, 0, 0, 0, LOW, HIGH) + b"\1V"

    def results(described):
        about = [b"\7test%03d\0" % n + limits if described else b"" for n in range(tests)]
        each = [record(15, 10, struct.pack("<IBB6x", n, 1, 1) + about[n]) for n in range(tests)]
        return np.frombuffer(b"".join(each), np.uint8).reshape(tests, -1).copy()

    first, later = results(described=True), results(repeat_limits)
    with path.open("wb") as file:
        file.write(record(0, 10, b"\2\4"))
        if wafer:
            lot, number = (bytes([len(str(name))]) + str(name).encode() for name in wafer)
            file.write(record(1, 10, struct.pack("<IIB3sHc", 0, 0, 1, b"P  ", 0, b" ") + lot))
            file.write(record(2, 30, struct.pack("<fffBchh2s", 0, 0, 0, 0, b"D", 0, 0, b"RU")))
            file.write(record(2, 10, struct.pack("<BBI", 1, 255, 0) + number))
        for chip, values in enumerate(np.ascontiguousarray(scores.T, "<f4")):
            part, name = later if chip else first, b"%d" % chip
            part[:, 12:16] = values.view(np.uint8).reshape(tests, 4)
            flag, number = (0, 1) if good[chip] else (8, 2)
            place = divmod(chip, side) if wafer else (-32768, -32768)
            fields = 1, 1, flag, reached[chip], number, number, *place, 0, len(name)
            file.write(record(5, 10, b"\1\1") + part[: reached[chip]].tobytes())
            file.write(record(5, 20, struct.pack("<BBBHHHhhIB", *fields) + name))
        file.write(record(1, 20, bytes(4)))


# By title: the writer, its last argument for chipqa and for the peer, the peer, chips and tests.
CASES = {
    "Ragged datalog": (write_text, True, False, "pandas", 100_000, 200),
    "Clean CSV": (write_text, False, False, "pandas", 1_000_000, 2),
    "STDF, limits in the first part": (write_stdf, False, False, "stdf-convert", 100_000, 200),
    "STDF, limits in every part": (write_stdf, True, True, "stdf-convert", 100_000, 200),
}
LARGEST = (write_stdf, True, True, "stdf-convert, in batches", 573_000, 200)  # just under 4 GiB


def kibibytes(field):
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field))


def measure_here(reader, path, warm_up):
    READERS[reader](warm_up)
    before = kibibytes("VmRSS")
    start, cpu_start = time.perf_counter(), time.process_time()
    READERS[reader](path)
    seconds, cpu = time.perf_counter() - start, time.process_time() - cpu_start
    return {"seconds": seconds, "cpu": cpu, "mib": (kibibytes("VmHWM") - before) / 1024}


def compare(folder, case, runs):
    """chipqa, its peer, and chipqa on a tenth of the chips: the best of each one's runs in turn."""
    write, ours, theirs, peer, chips, tests = case
    jobs = []
    for reader, form, count in (
        ("chipqa", ours, chips),
        (peer, theirs, chips),
        ("chipqa", ours, chips // 10),
    ):
        paths = [Path(folder, f"{form}-{size}") for size in (count, 100)]
        for path, size in zip(paths, (count, 100), strict=True):
            if not path.exists():
                write(path, size, tests, form)
        jobs.append([sys.executable, __file__, "--one", reader, *paths])
    rounds = [[json.loads(subprocess.check_output(job)) for job in jobs] for _ in range(runs)]
    return [
        {name: min(run[name] for run in own) for name in own[0]}
        for own in zip(*rounds, strict=True)
    ]


def main(runs, only, largest):
    print("| File | Peer | chipqa, s | Peer, s | Ratio | CPU ratio | chipqa, MiB | Peer, MiB |")
    print("| --- | --- |" + " ---: |" * 6)
    growth = []
    for title, case in ({"STDF of 4 GiB": LARGEST} if largest else CASES).items():
        if only not in title:
            continue
        with tempfile.TemporaryDirectory() as folder:
            ours, theirs, tenth = compare(folder, case, runs)
        print(
            f"| {title}, {case[4]:,} chips by {case[5]} tests | {case[3]} | {ours['seconds']:.2f} "
            f"| {theirs['seconds']:.2f} | {ours['seconds'] / theirs['seconds']:.2f} "
            f"| {ours['cpu'] / theirs['cpu']:.2f} | {ours['mib']:,.0f} | {theirs['mib']:,.0f} |",
            flush=True,
        )
        times, memory = (ours[name] / tenth[name] for name in ("seconds", "mib"))
        growth.append(f"| {title} | {times:.1f} | {memory:.1f} |")
    print("\n| Ten times the chips | Times the time | Times the memory |\n| --- | ---: | ---: |")
    print("\n".join(growth))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--only", default="", help="the files whose title holds this text")
    parser.add_argument("--largest", action="store_true", help="only a file of 4 GiB")
    parser.add_argument("--one", nargs=3, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.one:
        reader, *paths = arguments.one
        print(json.dumps(measure_here(reader, *map(Path, paths))))
    else:
        main(arguments.runs, arguments.only, arguments.largest)
