"""A simulated prober that writes STDF, and a reader of the maps that come of it."""

import re
import zlib
from pathlib import Path

import numpy as np

from tests.files.formats.stdf.datalogs import BOTH_LIMITS, FAIL, FAILED, NOWHERE, PASS, Datalog

PLACES = [(x, y) for y in range(-5, 6) for x in range(-5, 6) if x * x + y * y <= 30]  # 97 dies
STEPS = "HOT", "COLD"
LEAK = {"HOT": (50.0, 100.0), "COLD": (5.0, 10.0)}  # by step: the usual reading, and the limit
# What may become of a die: it fails its leakage limit, or only its tester, or has a vref that is
# far out but in spec. It may also pass with no scores, or in a bin given by its number.
LEAKY, BINNED, OUTLIER, UNLOGGED = "leaky", "binned", "outlier", "unlogged"


def probe(path, dies=PLACES, *, lot="L1", wafer="1", step="HOT", closed=True, **header):
    """Writes a datalog of these places, or of (place, fate) pairs. A dict has every other pass."""
    if isinstance(dies, dict):
        dies = [(place, dies.get(place)) for place in PLACES]
    path, (leak, limit) = Path(path), LEAK.get(step, LEAK["HOT"])
    axes, centre = header.pop("axes", "RDD"), header.pop("centre", NOWHERE)
    limit, header = header.pop("limit", limit), {"part": "LDO", "started": 1_000} | header
    log = Datalog(lot=lot, step=step, **header)
    log = (log.axes(axes, centre) if axes else log).wafer(wafer)
    random = np.random.default_rng(zlib.crc32(f"{lot} {wafer} {step} {path.name}".encode()))
    for number, die in enumerate(dies, 1):
        place, fate = die if isinstance(die[0], tuple) else (die, None)
        # Evenly spread, so that no die is an outlier by chance.
        vref, current = random.uniform(0.99, 1.01), leak * random.uniform(0.9, 1.1)
        current = 2 * limit if fate == LEAKY else fate if isinstance(fate, float) else current
        fails = current > limit or fate == BINNED
        log.start()
        if fate != UNLOGGED:
            log.result(1, 2.4 if fate == OUTLIER else vref, text="vref", limits=(BOTH_LIMITS, 0, 3))
            flags = FAILED if current > limit else 0, 0
            log.result(2, current, flags=flags, text="leak", limits=(BOTH_LIMITS, 0, limit))
        grade = fate if isinstance(fate, int) else 1
        log.end(str(number), FAIL if fails else PASS, at=place, good_bin=grade)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(log.wafer_end(wafer).close() if closed else log.content)
    return path


def both_steps(dies=PLACES, lot="L1", wafer="1"):
    """Into the folder `in`. The `dies` are as at the hot step, and all pass the cold one."""
    return [
        probe(f"in/{lot}_{wafer}_{step}.stdf", own, lot=lot, wafer=wafer, step=step)
        for step, own in zip(STEPS, (dies, PLACES), strict=True)
    ]


def past(folder, steps=("HOT",), dies=None, **header):
    """Three lots of two wafers, each with two leaky dies."""
    for step in steps:
        for n in range(6):
            own = {PLACES[7 * n]: LEAKY, PLACES[90 - n]: LEAKY} | (dies or {})
            names = {"lot": f"P{n // 2}", "wafer": str(n % 2 + 1), "step": step}
            probe(Path(folder, f"{step}_{n}.stdf"), own, **names, **header)
    return folder


def sinf(text):
    """Its header, and each place's code. The frame is that of `PLACES`."""
    header = dict(re.findall(r"(?m)^([A-Z]+):(.*)$", text))
    rows = [row.split() for row in re.findall("RowData:(.*)", text)]
    assert (len(rows), len(rows[0])) == (11, 11)
    codes = {(x - 5, y - 5): code for y, row in enumerate(rows) for x, code in enumerate(row)}
    return header, {place: code for place, code in codes.items() if code != "__"}


def good_dies(path):
    header, codes = sinf(Path(path).read_text())
    assert list(codes) == PLACES
    return {place for place, code in codes.items() if code in header["BCEQU"].split()}
