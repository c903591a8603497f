"""The cheapest cuts that stop the known returns, as far as the budget goes."""

from typing import NamedTuple

import numpy as np

from chipqa.core.arrays import Flags
from chipqa.training.wafer.measuring import Measured
from chipqa.wafer.measures.departures import Measure
from chipqa.wafer.measures.signs import Ordinary

# A cut is this much nearer than its return, so that it stops its like too; but no nearer than
# the next good die. It is always clear of the return itself.
_ROOM, _JUST_WITHIN = 0.9, 0.999


class ReturnCut(NamedTuple):
    die: int  # among the measured
    measure: Measure
    row: int
    sigmas: float  # negative for a low cut


class ForReturns(NamedTuple):
    cuts: list[ReturnCut]
    lost: Flags  # the good dies that they reject
    traced: int  # the returns that left a trace, whether the budget reached them or not


def cuts_for_returns(measured: Measured, budget: float) -> ForReturns:
    good, cheapest = measured.good, {}
    ordinary = Ordinary(measured.sigmas, good)
    for at, die in enumerate(np.flatnonzero(~good).tolist()):
        if signs := ordinary.signs({name: own[:, at] for name, own in measured.returns.items()}):
            cheapest[die] = signs[0]

    cuts, lost = list[ReturnCut](), np.zeros(len(good), np.bool_)
    for die, sign in sorted(cheapest.items(), key=lambda each: each[1].cost()):
        reach = _JUST_WITHIN * sign.distance
        dies = ordinary.beyond(sign.measure, sign.row, reach)
        if np.count_nonzero(lost) + np.count_nonzero(~lost[dies]) <= budget * ordinary.count:
            in_room = ordinary.beyond(sign.measure, sign.row, _ROOM * reach)[len(dies) :]
            sigmas = _ROOM * reach
            if len(in_room):
                next_good = measured.sigmas[sign.measure].item(sign.row, in_room[0])
                sigmas = min(next_good / _JUST_WITHIN, reach, key=abs)
            cuts.append(ReturnCut(die, sign.measure, sign.row, sigmas))
            lost[dies] = True
    return ForReturns(cuts, lost, len(cheapest))
