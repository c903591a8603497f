"""Simulated wafer sort of an invented product, and the burn-in that follows it.

The process varies from lot to lot, from wafer to wafer and across a wafer, and moves many tests
together. Gross defects break a limit, and the tester stops there. A latent defect, a resistive
bridge, makes a die leakier and hungrier for voltage than its speed would have it, mostly by less
than the process does. Such a die passes every limit, and fails at burn-in.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import isnan
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from chipqa.core.arrays import Flags, Floats, Indices
from chipqa.core.chips import Chips
from chipqa.core.identity import Identity
from chipqa.core.specs import NO_TEST, TestSpec, beyond
from chipqa.core.verdicts import Verdicts

RADIUS = 13.6  # in dies, which gives 577 a wafer
_SITES = 4
_LOT_SHIFT, _WAFER_SHIFT, _BOWL = 0.3, 0.4, 0.8  # in standard deviations from die to die
_SITE_OFFSET = 0.3  # of a test's own noise
_GROSS_RATE, _LATENT_RATE = 0.05, 0.015
_UNSEEN_SHARE = 0.15  # of latent failures, which leave no trace at sort


class _Test(NamedTuple):
    spec: TestSpec
    nominal: float
    process: tuple[float, float, float]  # change for a sigma of speed, oxide and metal resistance
    noise: float
    bridge: float = 0.0  # change for a typical latent defect
    is_log_normal: bool = False  # then the changes are of the logarithm


TESTS = [
    _Test(TestSpec("contact", "V", -0.8, -0.4), -0.6, (0, 0, 0.005), 0.015),
    _Test(TestSpec("leak_in", "nA", None, 100), 4, (0.1, -0.3, 0), 0.4, is_log_normal=True),
    _Test(TestSpec("leak_out", "nA", None, 150), 7, (0.25, -0.1, 0), 0.4, is_log_normal=True),
    _Test(TestSpec("iddq", "uA", None, 120), 12, (0.45, -0.08, 0), 0.07, 0.35, is_log_normal=True),
    _Test(TestSpec("idd", "mA", 14, 26), 20, (1.0, -0.2, -0.1), 0.3),
    _Test(TestSpec("vt_n", "V", 0.34, 0.56), 0.45, (-0.018, 0.008, 0), 0.005),
    _Test(TestSpec("vt_p", "V", -0.58, -0.36), -0.47, (0.016, -0.009, 0), 0.006),
    _Test(TestSpec("idsat_n", "uA", 460, 740), 600, (22, -9, -2), 7),
    _Test(TestSpec("idsat_p", "uA", 210, 350), 280, (10, -5, -1), 4),
    _Test(TestSpec("ring", "MHz", 680, 1020), 850, (32, -4, -6), 4),
    _Test(TestSpec("delay", "ns", None, 2.9), 2.4, (-0.08, 0.01, 0.03), 0.025),
    _Test(TestSpec("vmin", "V", None, 0.86), 0.72, (-0.024, 0.003, 0.003), 0.005, 0.018),
    _Test(TestSpec("vref", "V", 1.17, 1.23), 1.2, (0, 0.002, 0.002), 0.005),
    _Test(TestSpec("iref", "uA", 8.8, 11.2), 10, (0, 0, -0.2), 0.08),
    _Test(TestSpec("r_on", "ohm", 18, 32), 25, (-0.7, 0.2, 0.9), 0.4),
    _Test(TestSpec("voh", "V", 1.55, None), 1.68, (0.01, 0, -0.012), 0.008),
    _Test(TestSpec("vol", "V", None, 0.22), 0.11, (-0.008, 0, 0.01), 0.007),
    _Test(TestSpec("gain", "dB", 56, 68), 62, (-0.6, 0.3, 0), 0.7),
    _Test(TestSpec("offset", "mV", -5, 5), 0, (0, 0, 0), 1.0),
    _Test(TestSpec("psrr", "dB", 60, None), 72, (-0.5, 0, 0.4), 1.5),
]
SPECS = [test.spec for test in TESTS]


@dataclass(frozen=True)
class SimulatedLot:
    name: str
    identity: dict[str, NDArray[Any]]  # lot, wafer, x, y, site and chip_id
    scores: Floats  # NaN after the test that stopped the die
    passed: Flags  # at sort
    survives: Flags  # burn-in, if it gets that far

    @property
    def good(self) -> Flags:
        return self.passed & self.survives


def simulated_lot(number: int, wafers: int = 5) -> SimulatedLot:
    """The lot's number is its seed."""
    random = np.random.default_rng(number)
    process, noise = variation(random, wafers, _LOT_SHIFT)
    dies, edge = len(noise), (np.hypot(*places(wafers)[1:3]) / RADIUS) ** 2

    is_gross = random.random(dies) < _GROSS_RATE * (0.4 + 2.4 * edge**3)
    weights = 1 / (1 + np.arange(len(TESTS)) * 7 % len(TESTS))  # a few tests catch most
    struck = np.where(is_gross, random.choice(len(TESTS), dies, p=weights / weights.sum()), NO_TEST)
    is_latent = random.random(dies) < _LATENT_RATE * (0.5 + edge)
    severity = random.lognormal(0, 0.4, dies) * (is_latent & (random.random(dies) > _UNSEEN_SHARE))

    changes = np.empty_like(noise)
    for at, test in enumerate(TESTS):
        changes[:, at] = process @ test.process + test.noise * noise[:, at] + test.bridge * severity
    return tested_lot(random, f"L{number}", wafers, changes, struck, ~is_latent)


def places(wafers: int) -> tuple[Indices, Indices, Indices, Indices]:
    """Each die's wafer, x, y and site."""
    x, y = (axis.ravel() for axis in np.mgrid[-13:14, -13:14])
    on_wafer = np.hypot(x, y) <= RADIUS
    x, y = np.tile(x[on_wafer], wafers), np.tile(y[on_wafer], wafers)
    return np.repeat(np.arange(wafers), on_wafer.sum()), x, y, x % 2 + 2 * (y % 2)


def variation(random: np.random.Generator, wafers: int, lot_shift: float) -> tuple[Floats, Floats]:
    """In sigmas: each die's speed, oxide and metal resistance, and each test's own noise."""
    wafer, x, y, site = places(wafers)
    edge = (np.hypot(x, y) / RADIUS) ** 2
    process = random.normal(size=(len(x), 3)) + lot_shift * random.normal(size=3)
    process += _WAFER_SHIFT * random.normal(size=(wafers, 3))[wafer]
    process += _BOWL * random.normal(size=(wafers, 3))[wafer] * (edge - 0.5)[:, None]
    # The sites are the tester's, so they are the same for every lot.
    offsets = _SITE_OFFSET * np.random.default_rng(0).normal(size=(_SITES, len(TESTS)))
    return process, random.normal(size=(len(x), len(TESTS))) + offsets[site]


def tested_lot(
    random: np.random.Generator,
    name: str,
    wafers: int,
    changes: Floats,
    struck: Indices,
    survives: Flags,
) -> SimulatedLot:
    """Tests a lot, given each score's change from nominal, and what gross defects `struck`."""
    scores, dies = np.empty_like(changes), len(changes)
    for at, (test, change) in enumerate(zip(TESTS, changes.T, strict=True)):
        values = test.nominal * np.exp(change) if test.is_log_normal else test.nominal + change
        limit = test.spec.high_limit or test.spec.low_limit or 0.0
        gross = limit + (limit - test.nominal) * random.exponential(size=dies)
        values = np.where(struck == at, gross, values)
        scores[:, at] = [float(f"{value:.5g}") for value in values]  # as a tester writes them

    failed = beyond(scores, *np.transpose([spec.bounds for spec in SPECS]))
    scores[np.cumsum(failed, axis=1) > failed] = np.nan
    wafer, x, y, site = places(wafers)
    numbers = np.arange(dies) % (dies // wafers) + 1
    identity = {
        "lot": np.full(dies, name),
        "wafer": (wafer + 1).astype(str),
        "x": x,
        "y": y,
        "site": (site + 1).astype(str),
        "chip_id": np.array([f"{name}-{w + 1}-{n}" for w, n in zip(wafer, numbers, strict=True)]),
    }
    return SimulatedLot(name, identity, scores, ~np.asarray(failed.any(axis=1)), survives)


def training_chips(lots: Sequence[SimulatedLot]) -> Chips:
    """Labelled by sort and burn-in together."""
    passed, good = (
        np.concatenate(each) for each in zip(*((lot.passed, lot.good) for lot in lots), strict=True)
    )
    columns = [{field: cells.tolist() for field, cells in lot.identity.items()} for lot in lots]
    return Chips.of(
        SPECS,
        np.concatenate([lot.scores for lot in lots]),
        identity=Identity.joined([Identity.of(len(each["x"]), **each) for each in columns]),
        label=Verdicts(passed, ~passed, "result", "pass"),
        later=Verdicts(good, ~good, "burn_in", "pass"),
    ).noting("These chips are simulated.")


def datalog(lot: SimulatedLot) -> str:
    blanks = [""] * len(lot.identity)
    rows: list[Sequence[object]] = [
        [*lot.identity, "result", *(test.name for test in SPECS)],
        ["Unit", *blanks, *(test.unit for test in SPECS)],
        ["LimitL", *blanks, *(test.low_limit for test in SPECS)],
        ["LimitU", *blanks, *(test.high_limit for test in SPECS)],
    ]
    chips = zip(*lot.identity.values(), _verdicts(lot.passed), strict=True)
    for chip, scores in zip(chips, lot.scores.tolist(), strict=True):
        rows.append([*chip, *(None if isnan(score) else score for score in scores)])
    return _as_csv("Simulated wafer sort", rows)


def burn_in_results(lots: Sequence[SimulatedLot]) -> str:
    """The burn-in's results as CSV, of the dies that passed sort."""
    rows: list[Sequence[object]] = [["lot", "wafer", "chip_id", "result"]]
    for lot in lots:
        columns = [lot.identity[field] for field in ("lot", "wafer", "chip_id")]
        rows += np.transpose([*columns, _verdicts(lot.survives)])[lot.passed].tolist()
    return _as_csv("Simulated burn-in", rows)


def _verdicts(good: Iterable[bool]) -> list[str]:
    return ["pass" if each else "fail" for each in good]


def _as_csv(title: str, rows: Iterable[Sequence[object]]) -> str:
    lines = (",".join("" if cell is None else str(cell) for cell in row) for row in rows)
    return "\n".join([title, *lines, ""])
