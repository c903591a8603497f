"""What static part average limits cost, and whether they were set on enough lots."""

from collections.abc import Iterator

import numpy as np

from chipqa.core.arrays import Flags
from chipqa.core.chips import Chips
from chipqa.core.errors import parameter
from chipqa.core.identity import NONE
from chipqa.core.text import counted, percent
from chipqa.store.artifact import Evaluation, PartAverageCost, PartAverageLimits
from chipqa.training.evaluation.cross_validation import Unseen
from chipqa.training.inputs import PartAverage

_FEWEST_LOTS, _FEWEST_OF_A_LOT = 6, 30  # as AEC-Q001 asks
MOST_OVERKILL = 0.02


def part_average_cost(
    chips: Chips, in_spec: Flags, chosen: Flags, sigmas: float, unseen: Unseen | None
) -> PartAverageCost:
    """Each good chip is held to limits that were set without its fold."""
    own = PartAverage.of(chips.scores, chips.good, chosen, sigmas)
    broken = own.broken_by(chips.scores)
    folds = unseen.folds.of_chip if unseen else np.zeros(len(chips), np.intp)
    for fold in np.unique(folds):
        rows = folds == fold
        if (others := chips.good & ~rows).any():
            limits = PartAverage.of(chips.scores, others, chosen, sigmas)
            broken[rows] = limits.broken_by(chips.scores[rows])
    lost, good = broken[chips.good & in_spec], int(chips.good.sum())
    tests = [
        PartAverageLimits(
            test=chips.tests[test].name,
            low=max(float(own.low[at]), chips.tests[test].bounds[0]),
            high=min(float(own.high[at]), chips.tests[test].bounds[1]),
            widened=bool(own.widened[at]),
            overkill=int(lost[:, at].sum()) / good,
        )
        for at, test in enumerate(own.tests.tolist())
        if np.isfinite(own.low[at])
    ]
    lots = chips.identity.codes("lot")[chips.good]
    return PartAverageCost(
        lots=int(np.count_nonzero(np.bincount(lots[lots != NONE]) >= _FEWEST_OF_A_LOT)),
        overkill=int(lost.any(axis=1).sum()) / good,
        tests=sorted(tests, key=lambda each: -each.overkill),
        too_coarse=[chips.tests[test].name for test in own.tests[np.isinf(own.low)].tolist()],
    )


def part_average_loss(cost: PartAverageCost, figures: Evaluation | None) -> str:
    text = f"{percent(cost.overkill)} of the good chips"
    if not (figures and figures.unmeasured_lost):
        return text
    in_all = percent(figures.on_the_line(figures.overkill).value)
    return f"{text} that have scores (with those that have none, the line loses {in_all})"


def part_average_objections(cost: PartAverageCost, figures: Evaluation | None) -> Iterator[str]:
    screen = f"{parameter('screen', '0.005')}, which judges each wafer by itself"
    if cost.lots < _FEWEST_LOTS:
        lots = counted(cost.lots, "lot") if cost.lots else "no named lot"
        yield (
            f"its part average limits come from {lots} of {_FEWEST_OF_A_LOT} good chips or more, "
            f"and AEC-Q001 asks for {_FEWEST_LOTS}, as the next lot may differ; add lots, and "
            f"choose steady tests with {parameter('pat_tests')}; or use {screen}"
        )
    if cost.overkill > MOST_OVERKILL:
        yield (
            f"its part average limits reject {part_average_loss(cost, figures)}, which is "
            f"over {MOST_OVERKILL:.0%}; leave the costly tests out with {parameter('pat_tests')}, "
            f"or use {screen}"
        )
