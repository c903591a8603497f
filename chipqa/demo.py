"""The demo of wafers: simulated lots to train on, and a line with troubles for the console."""

import gzip
from dataclasses import replace
from pathlib import Path

import numpy as np

import chipqa
from chipqa.core.arrays import Flags
from chipqa.core.chips import Chips
from chipqa.files.options import ReadOptions
from chipqa.files.reading import read_to_train
from chipqa.store.atomic import write_atomically
from chipqa.store.products import LiveModels
from chipqa.store.repository import Repository
from chipqa.training.options import Options
from chipqa.training.simulation import (
    SimulatedLot,
    burn_in_results,
    datalog,
    simulated_lot,
)
from chipqa.training.simulation.wafers import SPECS

OPTIONS = Options(escape_cost=10.0, screen=0.005)
_PAST_LOTS, _LAST_LOT = (1, 2, 3, 4), "L10"

_AXES = '[wafer]\nx_grows = "right"\ny_grows = "up"\nflat = "down"\n'
_TESTS = [spec.name for spec in SPECS]
_CONTACT, _LEAK = _TESTS.index("contact"), _TESTS.index("leak_in")
# The tester has a failing bin for each group of tests, from 2. These tests start a group.
_FIRST_OF_BINS = [_TESTS.index(t) for t in ("contact", "leak_in", "iddq", "vt_n", "ring", "vref")]
_OPEN_CONTACT, _LEAKY = -1.5, (45, 90)  # in V, out of spec; and in nA, within it


def past_chips(folder: Path) -> Chips:
    """The chips to train on. They come by way of files, which stay for trying the commands on."""
    lots = list(map(simulated_lot, _PAST_LOTS))
    paths, burn_in = [folder / f"{lot.name}.csv" for lot in lots], folder / "burn_in.csv"
    for path, lot in zip(paths, lots, strict=True):
        write_atomically(path, datalog(lot).encode())
    write_atomically(burn_in, burn_in_results(lots).encode())
    return read_to_train(paths, ReadOptions(labels=burn_in)).noting("These chips are simulated.")


def has_run(log_url: str) -> bool:
    with chipqa.open_log(log_url, create=True) as log:
        return log.model_of(_LAST_LOT) is not None


def run_line(log_url: str, repository: Repository, folder: Path) -> None:
    """Ingest and screen six lots and a broken file. The two oldest lots have been to burn-in."""
    lots = [
        simulated_lot(5),
        simulated_lot(6),
        _leaking(simulated_lot(7), wafer=2, dies=30),
        simulated_lot(8),
        _leaking(_scratched(simulated_lot(9, wafers=12), wafer=4), wafer=4, dies=2),
        simulated_lot(10),
    ]
    write_atomically(folder / "axes.toml", _AXES.encode())
    (line := folder / "line").mkdir(exist_ok=True)
    files = {
        "L11.csv.gz": gzip.compress(datalog(simulated_lot(11)).encode(), mtime=0)[:9_000]
    }  # cut short
    files |= {f"{lot.name}.csv": datalog(_binned(lot)).encode() for lot in lots}
    for name, content in files.items():
        write_atomically(line / name, content)
    models = LiveModels({repository.name: repository.load()}, repository.name)
    with chipqa.open_log(log_url, models, create=True) as log:
        log.ingest([line / name for name in files], layout=folder / "axes.toml")
        for lot in lots[:2]:
            columns = lot.identity | {
                "good": lot.good,
                "stage": np.where(lot.passed, "burn-in", "sort"),
            }
            rows = zip(*(values.tolist() for values in columns.values()), strict=True)
            log.record_outcomes([dict(zip(columns, row, strict=True)) for row in rows])


def _on(lot: SimulatedLot, wafer: int) -> Flags:
    return np.asarray(lot.identity["wafer"] == str(wafer))


def _scratched(lot: SimulatedLot, wafer: int) -> SimulatedLot:
    """The dies along an arc make no contact."""
    x, y, scores = lot.identity["x"], lot.identity["y"], lot.scores.copy()
    on_arc = _on(lot, wafer) & (np.abs(np.hypot(x - 14, y + 12) - 17) < 0.9)
    scores[on_arc] = np.nan
    scores[on_arc, _CONTACT] = _OPEN_CONTACT
    return replace(lot, scores=scores, passed=lot.passed & ~on_arc)


def _leaking(lot: SimulatedLot, wafer: int, dies: int) -> SimulatedLot:
    """Some of the passing dies leak far more than their wafer does."""
    random, scores = np.random.default_rng(wafer), lot.scores.copy()
    leaky = random.choice(np.flatnonzero(_on(lot, wafer) & lot.passed), dies, replace=False)
    scores[leaky, _LEAK] = random.uniform(*_LEAKY, dies).round(2)
    return replace(lot, scores=scores)


def _binned(lot: SimulatedLot) -> SimulatedLot:
    last_test = np.isfinite(lot.scores).sum(axis=1) - 1  # the tester stops on a fail
    bins = np.where(lot.passed, 1, 1 + np.searchsorted(_FIRST_OF_BINS, last_test, side="right"))
    return replace(lot, identity=lot.identity | {"hard_bin": bins})
