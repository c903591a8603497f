"""Lots and wafers unlike the others in training. Limits that allowed for them would be blind."""

from collections import defaultdict
from collections.abc import Collection, Container, Mapping, Sequence

import numpy as np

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
from chipqa.wafer.groups import Group, Unit

_FEWEST_GROUPS = 3  # of two, neither is the odd one


def with_many_outliers(measured: Measured, known: Container[Group]) -> dict[Group, str]:
    """By the cuts that the median wafer would set, each with what is wrong with it.

    The cuts are of one budget, whatever was asked for. The `known` mavericks play no part.
    """
    least = least_cuts(measured, RARE_SHARE)
    good = {g: own[measured.good[own]] for g, own in measured.dies.items() if g not in known}
    if len(good) < _FEWEST_GROUPS:
        return {}
    own_lengths = [tail_lengths(measured, least, dies, RARE_SHARE) for dies in good.values()]
    lengths = {name: np.median([each[name] for each in own_lengths], axis=0) for name in least}
    tails = Tails(least, lengths, ends={name: own * np.inf for name, own in least.items()})
    factors = {group: tails.factors(measured, dies) for group, dies in good.items()}
    factor = np.median([least_factor(own, 1 + RARE_SHARE * len(own)) for own in factors.values()])

    def excess(groups: Sequence[Group], usual: float) -> dict[Group, str]:
        outliers = np.concatenate([factors[group] > factor for group in groups])
        if outliers.sum() <= screen_rate(usual).most(len(outliers)):
            return {}
        return dict.fromkeys(groups, f"{percent(outliers.mean())} of its good dies are outliers")

    found = dict[Group, str]()
    for wafers in _by_lot(good).values():
        # Wafers differ more than lots do. One wafer is no reason to leave out its whole lot.
        own = {g: why for each in wafers for g, why in excess([each], 2 * RARE_SHARE).items()}
        rest = [group for group in wafers if group not in own]
        is_whole = len(wafers) > 1 and (2 * len(rest) < len(wafers) or excess(rest, RARE_SHARE))
        found |= (is_whole and excess(wafers, RARE_SHARE)) or own
    return found if len(found) < len(good) else {}


def note_on(mavericks: Mapping[Group, str], groups: Sequence[Group]) -> str:
    """A lot goes by its own name where all its wafers are left out for the same."""
    names = []
    for (lot, step), wafers in _by_lot(groups).items():
        whys = {mavericks.get(group) for group in wafers}
        if len(wafers) > 1 and len(whys) == 1 and (why := whys.pop()):
            names.append(f"{Unit(lot).name(step)} ({counted(len(wafers), 'wafer')}; {why})")
        else:
            names += (f"{group} ({mavericks[group]})" for group in wafers if group in mavericks)
    return (
        "Left out of the screens' cuts and the limits of holds, as a maverick that would blind "
        f"them: {listed(names, 25)}."
    )


def _by_lot(groups: Collection[Group]) -> dict[tuple[str | None, str | None], list[Group]]:
    lots = defaultdict(list)
    for group in groups:
        lots[group.unit.lot, group.stated_step].append(group)
    return lots
