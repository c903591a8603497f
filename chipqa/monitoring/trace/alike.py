"""The accepted dies that depart in the same way as a return, from all of the log.

Every die is measured, but only on the few tests that matter, which is what makes it quick.
"""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from chipqa.core.arrays import Floats, Indices
from chipqa.core.specs import NO_TEST
from chipqa.log.database import Database
from chipqa.log.units import Unit
from chipqa.monitoring.trace.comparing import Comparison, Look, measured
from chipqa.monitoring.trace.logged import Wafer, in_batches, wafers_of
from chipqa.wafer.measures.departures import FEWEST_DIES, Measure, parts_of_distance
from chipqa.wafer.measures.signs import Ordinary, Sign
from chipqa.wafer.step import Screens

_MOST_TESTS, _MOST_FORETELLING = 4, 12  # that a return stands out on; and that foretell those
_LEAST_SIZE = 0.5  # of its greatest, for a test to count
# A die is alike if it goes half of the return's way; but these sigmas are needed, and are enough.
_NEEDED_SIGMAS, _ENOUGH_SIGMAS = 2.5, 4.0
_BATCH_CHIPS, _THREADS = 25_000, 2


class Found(NamedTuple):
    """The likest first."""

    ids: Indices
    likeness: Floats
    searched: int  # accepted dies


@dataclass(frozen=True, eq=False)
class Signature:
    """The rows on which a return departs, of screens that have only the tests that it takes."""

    tests: list[str]
    screens: Screens
    rows: list[tuple[Measure, int]]
    sigmas: Floats  # the return's, on each
    sizes: Floats  # the same with no sign, and less each row's long tail

    @classmethod
    def of(cls, at: Comparison, look: Look, screens: Screens, signs: Sequence[Sign]) -> Self:
        telling = _telling(look, screens, signs)
        tests = np.union1d([t for t in telling if t != NO_TEST], _foretelling(screens, telling))
        tests = tests.astype(np.intp)
        own, of_sample = measured([wafer.on(tests) for wafer in at.sample], None)
        sigmas = look._replace(wafer=look.wafer.on(tests)).sigmas(own)
        rows = []
        for test, measure in telling.items():
            of_rows = np.append(tests, NO_TEST)[own.tests_of(measure)]
            rows += [(measure, row) for row in np.flatnonzero(of_rows == test)[:1].tolist()]
        rows = [(measure, row) for measure, row in rows if np.nan_to_num(sigmas[measure][row])]
        names = [at.artifact.model.tests[test] for test in tests]
        tails = Ordinary(of_sample, np.concatenate([wafer.judged for wafer in at.sample])).tails
        far = np.array([sigmas[measure][row] for measure, row in rows], np.float64)
        return cls(names, own, rows, far, abs(far) / [tails[measure][row] for measure, row in rows])

    def likeness(self, wafer: Wafer) -> Floats:
        """(2, dies): the share of the return's way that each goes; and the same beyond 1.

        In the first, one wild score cannot make up for the other tests.
        """
        wanted = {measure for measure, _ in self.rows}
        sigmas = self.screens.measure(wafer.departures(self.screens.scales), wanted)
        shares = np.nan_to_num([sigmas[measure][row] for measure, row in self.rows])
        shares = shares / self.sigmas[:, None]
        weights = self.sizes**2 / (self.sizes @ self.sizes)
        return np.array([weights @ shares.clip(-1, 1), weights @ shares])

    @property
    def least_likeness(self) -> float:
        needed = _NEEDED_SIGMAS / float(np.linalg.norm(self.sigmas))
        enough = _ENOUGH_SIGMAS / float(np.linalg.norm(self.sizes))
        return min(1.0, max(needed, min(0.5, enough)))


def _telling(look: Look, screens: Screens, signs: Sequence[Sign]) -> dict[int, Measure]:
    """The tests that it stands out on most, each with its clearest measure.

    NO_TEST stands for the failures around it. The distance has no direction, so where that is
    all there is, the tests that add most to it stand in.
    """
    sizes = dict[int, tuple[float, Measure]]()
    for sign in sorted(signs, key=lambda each: -each.size):
        if sign.measure != "distance":
            test = screens.tests_of(sign.measure).item(sign.row)
            sizes.setdefault(test, (sign.size, sign.measure))
    if not sizes:
        offsets = look.wafer.departures(screens.scales).joint_offsets[:, [look.die]]
        parts = np.sqrt(parts_of_distance(offsets, screens.basis)[:, 0].clip(0))
        tests = screens.tests_of("others")
        sizes = {tests.item(row): (parts.item(row), "others") for row in np.argsort(-parts)}
    least = _LEAST_SIZE * max(sizes.values())[0]
    return {t: measure for t, (size, measure) in list(sizes.items())[:_MOST_TESTS] if size >= least}


def _foretelling(screens: Screens, telling: dict[int, Measure]) -> Indices:
    """The tests that weigh most in what is expected of those that are judged by the others."""
    joint = screens.tests_of("others")
    own = np.isin(joint, [test for test, measure in telling.items() if measure == "others"])
    weights = np.abs(screens.basis[own] @ screens.basis.T).sum(axis=0)
    return joint[np.argsort(-weights)[: _MOST_FORETELLING if own.any() else 0]]


def search(database: Database, at: Comparison, signature: Signature) -> Found:
    with ThreadPoolExecutor(_THREADS) as threads:
        batches = in_batches(at.units, _BATCH_CHIPS)
        parts = list(threads.map(partial(_search, database, at, signature), batches))
    ids = np.concatenate([part.ids for part in parts])
    within, beyond = np.hstack([part.likeness for part in parts])
    order = np.lexsort((ids, -beyond, -within.round(6)))
    return Found(ids[order], within[order], sum(part.searched for part in parts))


def _search(database: Database, at: Comparison, signature: Signature, units: list[Unit]) -> Found:
    """In no order, and with both rows of `likeness`."""
    look, trained_on = at.looks[0], at.artifact.wafer_step.trained_on
    ids, likeness, searched = [np.empty(0, np.intp)], [np.empty((2, 0))], 0
    with database.reading() as connection:
        wafers = list(wafers_of(connection, units, trained_on, signature.tests))
    for wafer in wafers:
        if signature.rows and wafer.step == look.wafer.step and wafer.judged.sum() >= FEWEST_DIES:
            others = wafer.accepted & (wafer.ids != look.wafer.ids[look.die])
            own = signature.likeness(wafer)
            is_alike = others & (own[0].round(6) >= signature.least_likeness)
            ids.append(wafer.ids[is_alike])
            likeness.append(own[:, is_alike])
            searched += int(others.sum())
    return Found(np.concatenate(ids), np.hstack(likeness), searched)
