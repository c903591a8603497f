"""The accepted dies that depart in the same way as a return, from all of the log.

Every die is measured, but only on the few tests that matter, which is what makes it quick.
"""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from math import hypot
from typing import NamedTuple, Self

import numpy as np

from chipqa.core.arrays import Flags, Floats, Indices, Rows
from chipqa.core.specs import NO_TEST
from chipqa.log.database import Database
from chipqa.log.units import Unit
from chipqa.monitoring.trace.comparing import Comparison, Look, measured
from chipqa.monitoring.trace.logged import Wafer, in_batches, wafers_of
from chipqa.wafer.measures.departures import FEWEST_DIES, Measure, parts_of_distance
from chipqa.wafer.measures.scales import tail_ratios
from chipqa.wafer.measures.signs import CHANCE, Sign
from chipqa.wafer.step import Screens

_MOST_TESTS, _MOST_PREDICTING = 4, 12  # that a return stands out on; and that foretell those
_LEAST_SIZE = 0.5  # of its greatest, for a test to count
# A die is alike if it goes half of the return's way; but these sigmas are needed, and are enough.
_NEEDED_SIGMAS, _ENOUGH_SIGMAS = 2.5, 4.0
_BATCH_CHIPS, _THREADS = 25_000, 2


class Matches(NamedTuple):
    ids: Indices
    likeness: Floats  # the share of the return's way that each goes
    unclipped: Floats  # the same, which may be over 1
    searched: int  # accepted dies

    @classmethod
    def ranked(cls, parts: Sequence[Self] = ()) -> Self:
        """All of them, the likest first."""
        ids = np.concatenate([np.empty(0, np.intp), *(part.ids for part in parts)])
        likeness = np.concatenate([np.empty(0), *(part.likeness for part in parts)])
        unclipped = np.concatenate([np.empty(0), *(part.unclipped for part in parts)])
        every = cls(ids, likeness, unclipped, sum(part.searched for part in parts))
        return every.take(np.lexsort((ids, -unclipped, -likeness)))

    def take(self, dies: Rows) -> Self:
        return type(self)(self.ids[dies], self.likeness[dies], self.unclipped[dies], self.searched)


class Row(NamedTuple):
    """A row of a measure, with the return's place on it."""

    measure: Measure
    row: int
    sigmas: float
    size: float  # the same with no sign, and less the row's long tail


@dataclass(frozen=True, eq=False)
class Signature:
    """The rows on which a return departs, of screens that have only the tests that it takes."""

    tests: list[str]
    screens: Screens
    rows: list[Row]

    @classmethod
    def of(
        cls, comparison: Comparison, look: Look, screens: Screens, signs: Sequence[Sign]
    ) -> Self:
        wanted = _standout_tests(look, screens, signs)
        tests = np.array(
            sorted({*wanted, *_predicting_tests(screens, wanted)} - {NO_TEST}), np.intp
        )
        own, of_sample = measured([wafer.on(tests) for wafer in comparison.sample], None)
        sigmas = look._replace(wafer=look.wafer.on(tests)).sigmas(own)
        judged, rows = np.concatenate([wafer.judged for wafer in comparison.sample]), list[Row]()
        for test, measure in wanted.items():
            of_rows = [
                NO_TEST if each == NO_TEST else tests[each] for each in own.tests_of(measure)
            ]
            if test in of_rows and abs(far := sigmas[measure].item(row := of_rows.index(test))) > 0:
                tail = tail_ratios(of_sample[measure], judged, CHANCE).item(row)
                rows.append(Row(measure, row, far, abs(far) / tail))
        return cls([comparison.artifact.model.tests[test] for test in tests], own, rows)

    def alike_on(self, wafer: Wafer, among: Flags) -> Matches:
        sigmas = self.screens.measure(
            wafer.departures(self.screens.scales), {each.measure for each in self.rows}
        )
        shares = np.nan_to_num([sigmas[r.measure][r.row] / r.sigmas for r in self.rows])
        weights = [each.size**2 for each in self.rows]
        # Clipped, so that one wild score cannot make up for the other tests.
        likeness = np.average(shares.clip(-1, 1), axis=0, weights=weights).round(6)
        unclipped = np.average(shares, axis=0, weights=weights)
        among = among & (wafer.judged | any(each.measure == "failures" for each in self.rows))
        is_alike = among & (likeness >= self._least_likeness)
        return Matches(
            wafer.ids[is_alike], likeness[is_alike], unclipped[is_alike], int(among.sum())
        )

    @property
    def _least_likeness(self) -> float:
        needed = _NEEDED_SIGMAS / hypot(*(each.sigmas for each in self.rows))
        enough = _ENOUGH_SIGMAS / max(each.size for each in self.rows)
        return min(1.0, max(needed, min(0.5, enough)))


def _standout_tests(look: Look, screens: Screens, signs: Sequence[Sign]) -> dict[int, Measure]:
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


def _predicting_tests(screens: Screens, wanted: dict[int, Measure]) -> Indices:
    """The tests that weigh most in what is expected of those that are judged by the others."""
    joint = screens.tests_of("others")
    own = np.isin(joint, [test for test, measure in wanted.items() if measure == "others"])
    weights = np.abs(screens.basis[own] @ screens.basis.T).sum(axis=0)
    return joint[np.argsort(-weights)[: _MOST_PREDICTING if own.any() else 0]]


def search(database: Database, comparison: Comparison, signature: Signature) -> Matches:
    look, trained_on = comparison.looks[0], comparison.artifact.wafer_step.trained_on

    def in_batch(units: list[Unit]) -> list[Matches]:
        with database.reading() as connection:
            wafers = list(wafers_of(connection, units, trained_on, signature.tests))
        return [
            signature.alike_on(wafer, wafer.accepted & (wafer.ids != look.wafer.ids[look.die]))
            for wafer in wafers
            if wafer.step == look.wafer.step and wafer.judged.sum() >= FEWEST_DIES
        ]

    with ThreadPoolExecutor(_THREADS) as threads:
        batches = threads.map(in_batch, in_batches(comparison.units, _BATCH_CHIPS))
        return Matches.ranked([each for batch in batches for each in batch])
