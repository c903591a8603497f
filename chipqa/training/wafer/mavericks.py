"""Lots and wafers unlike the others in training. Limits that allowed for them would be blind."""

from collections.abc import Container, Mapping, Sequence

import numpy as np

from chipqa.core.arrays import Flags
from chipqa.core.text import counted, listed, percent
from chipqa.training.wafer.cuts import (
    RARE_SHARE,
    Tails,
    least_cuts,
    least_factor,
    tail_lengths,
)
from chipqa.training.wafer.hold_limits import screen_rate
from chipqa.training.wafer.measuring import Measured
from chipqa.wafer.groups import Group, Unit, by_lot

_FEWEST_GROUPS = 3  # of two, neither is the odd one


def with_many_outliers(measured: Measured, known: Container[Group]) -> dict[Group, str]:
    """The groups with many outliers by the median wafer's cuts, each with what is wrong.

    The cuts are of one budget, whatever was asked for. The `known` mavericks play no part.
    """
    least = least_cuts(measured, RARE_SHARE)
    good = {g: own[measured.good[own]] for g, own in measured.dies.items() if g not in known}
    if len(good) < _FEWEST_GROUPS:
        return {}
    own_lengths = [tail_lengths(measured, least, dies, RARE_SHARE) for dies in good.values()]
    lengths = {name: np.median([each[name] for each in own_lengths], axis=0) for name in least}
    endless = {name: np.full_like(own, np.inf) for name, own in least.items()}
    tails = Tails(least, lengths, ends=endless)
    factors = {group: tails.factors(measured, dies) for group, dies in good.items()}
    factor = np.median([least_factor(own, 1 + RARE_SHARE * len(own)) for own in factors.values()])

    def outliers(groups: Sequence[Group]) -> Flags:
        return np.concatenate([factors[group] > factor for group in groups])

    def has_excess(groups: Sequence[Group], usual: float) -> bool:
        own = outliers(groups)
        return bool(own.sum() > screen_rate(usual).most(len(own)))

    def why(groups: Sequence[Group]) -> str:
        return f"{percent(outliers(groups).mean())} of its good dies are outliers"

    found = dict[Group, str]()
    for wafers in by_lot(good):
        # Wafers differ more than lots do. One wafer is no reason to leave out its whole lot.
        odd = [group for group in wafers if has_excess([group], 2 * RARE_SHARE)]
        rest = [group for group in wafers if group not in odd]
        is_widespread = len(rest) < len(odd) or has_excess(rest, RARE_SHARE)
        if len(wafers) > 1 and is_widespread and has_excess(wafers, RARE_SHARE):
            found |= dict.fromkeys(wafers, why(wafers))
        else:
            found |= {group: why([group]) for group in odd}
    return found if 2 * len(found) < len(good) else {}


def note_on(mavericks: Mapping[Group, str], groups: Sequence[Group]) -> str:
    """A lot goes by its own name where all its wafers are left out for the same."""
    names = []
    for wafers in by_lot(groups):
        lot, step = wafers[0].unit.lot, wafers[0].stated_step
        whys = {mavericks.get(group) for group in wafers}
        if len(wafers) > 1 and len(whys) == 1 and (why := whys.pop()):
            names.append(f"{Unit(lot).name(step)} ({counted(len(wafers), 'wafer')}; {why})")
        else:
            names += (f"{group} ({mavericks[group]})" for group in wafers if group in mavericks)
    return (
        "Left out of the screens' cuts and the limits of holds, as a maverick that would blind "
        f"them: {listed(names, 25)}."
    )
