"""Simulated lots with latent defects that show only beside the die's own wafer.

The product is that of `wafers`, with lots that shift more, and with two tests changed: a leakage
whose level moves from lot to lot, and an offset that varies smoothly across each wafer.

| Defect | The die |
| `correlation` | needs 6 to 10 sigma more voltage than its speed foretells |
| `leak` | leaks 6 to 10 sigma more than its wafer, on a logarithmic scale |
| `neighbours` | has an offset 6 to 10 sigma from its neighbours', towards the wafer's median |
| `cluster` | passed inside a cluster of failed dies, and has ordinary scores |
"""

from collections.abc import Sequence

import numpy as np

from chipqa.core.arrays import Indices
from chipqa.core.identity import NONE
from chipqa.training.simulation.wafers import (
    RADIUS,
    SPECS,
    TESTS,
    SimulatedLot,
    places,
    tested_lot,
    variation,
)

DEFECTS = ("correlation", "leak", "neighbours", "cluster")

_LOT_SHIFT = 0.5  # in standard deviations from die to die
_LEAK, _VOLTAGE, _OFFSET = (
    [spec.name for spec in SPECS].index(n) for n in ("leak_in", "vmin", "offset")
)
_LEAK_SIGMA, _LEAK_LOT_SHIFT = 0.15, 0.6  # of its logarithm
_OFFSET_NOISE, _OFFSET_PATTERN = 0.15, 1.0  # in mV
_GROSS_RATE = 0.03
_CLUSTERED_WAFERS, _CLUSTER_RADIUS, _FAILING_IN_A_CLUSTER = 0.2, 2.3, 0.8
_LATENT_IN_A_CLUSTER = 0.5


def lot_with_defects(
    number: int, wafers: int = 5, rate: float = 0.001, kinds: Sequence[str] = DEFECTS
) -> tuple[SimulatedLot, Indices]:
    """A lot, and each die's position in DEFECTS, or NONE. All but the last defect have `rate`."""
    random = np.random.default_rng([number, 1])
    wafer, x, y, _ = places(wafers)
    dies, (process, noise) = len(x), variation(random, wafers, _LOT_SHIFT)
    changes = process @ np.transpose([test.process for test in TESTS])
    changes += noise * [test.noise for test in TESTS]
    changes[:, _LEAK] = _LEAK_SIGMA * noise[:, _LEAK] + _LEAK_LOT_SHIFT * random.normal()
    turn, phase = random.uniform(0, 2 * np.pi, (2, wafers))[:, wafer]
    wave = np.sqrt(2) * np.sin(2.5 * (x * np.cos(turn) + y * np.sin(turn)) / RADIUS + phase)
    changes[:, _OFFSET] = _OFFSET_PATTERN * wave + _OFFSET_NOISE * noise[:, _OFFSET]

    centres = random.uniform(-0.6 * RADIUS, 0.6 * RADIUS, (2, wafers))[:, wafer]
    in_cluster = np.hypot(x - centres[0], y - centres[1]) <= _CLUSTER_RADIUS
    in_cluster &= (random.random(wafers) < _CLUSTERED_WAFERS)[wafer] & ("cluster" in kinds)
    defects = (random.random(dies) / rate).clip(max=3).astype(np.intp)
    defects[(defects == 3) & ~(in_cluster & (random.random(dies) < _LATENT_IN_A_CLUSTER))] = NONE
    defects[~np.isin(defects, list(map(DEFECTS.index, kinds)))] = NONE
    sigmas = random.uniform(6, 10, dies)
    changes[:, _VOLTAGE] += (defects == 0) * sigmas * TESTS[_VOLTAGE].noise
    changes[:, _LEAK] += (defects == 1) * sigmas * _LEAK_SIGMA
    changes[:, _OFFSET] -= (defects == 2) * sigmas * _OFFSET_NOISE * np.sign(wave)

    failing = random.random(dies) < np.where(in_cluster, _FAILING_IN_A_CLUSTER, _GROSS_RATE)
    struck = np.where(failing, random.integers(len(TESTS), size=dies), NONE)
    lot = tested_lot(random, f"D{number}", wafers, changes, struck, defects == NONE)
    return lot, np.where(lot.passed, defects, NONE)
