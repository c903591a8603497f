"""Which tests the regression may use, and which chips it learns from."""

from dataclasses import dataclass

import numpy as np

from chipqa.core.arrays import Flags
from chipqa.core.chips import Chips
from chipqa.core.errors import InputError, parameter
from chipqa.core.specs import REQUIRED_SHARE
from chipqa.core.text import counted, listed
from chipqa.training.inputs.programs import by_earlier_limits
from chipqa.training.inputs.spec_limits import over_range

_ENOUGH_BAD_CHIPS = 50


@dataclass(frozen=True)
class LeftOut:
    cause: str
    good: int
    bad: int


@dataclass(frozen=True)
class FitInput:
    tests: tuple[str, ...]
    rows: Flags  # the chips in spec that have all those tests
    left_out: list[LeftOut]  # the other chips in spec, by the first test that they lack
    notes: list[str]


def is_usable(chips: Chips) -> Flags:
    return chips.measured & chips.truth.given & ~by_earlier_limits(chips)


def usable(chips: Chips) -> tuple[Chips, list[LeftOut]]:
    """The chips that have a label and any score; and those that lack a verdict that still holds."""
    if chips.reading.unlabelled:
        raise InputError(chips.reading.unlabelled)
    measured, own = chips.measured, chips.label
    kept = is_usable(chips)
    if not (kept & chips.good).any():
        raise InputError("no chip that has a score is good; check which verdicts mean good")
    untold, outdated = measured & ~chips.truth.given, measured & chips.truth.given & ~kept
    awaited = untold & (own.given | (not own.column))
    left_out = [LeftOut("no outcome", int(awaited.sum()), 0)] if awaited.any() else []
    if outdated.any():
        counts = int(chips.good[outdated].sum()), int(chips.bad[outdated].sum())
        left_out.append(LeftOut("judged by limits that a later revision changed", *counts))
    if count := int(np.count_nonzero(untold & ~awaited)):
        note = f"Left out {counted(count, 'chip')} with no {own.column}, so neither good nor bad."
        chips = chips.noting(note)
    return chips if kept.all() else chips.take(kept), left_out


def fit_input(chips: Chips, offered: Flags, in_spec: Flags) -> FitInput:
    """The `offered` tests, less those that no fit can use."""
    names, notes = np.array([test.name for test in chips.tests], object), []
    good, bad = in_spec & chips.good, in_spec & ~chips.good
    measured = np.isfinite(chips.scores)
    huge = over_range(chips.scores)[good].sum(axis=0)
    if (saturated := offered & (huge > max(1, (1 - REQUIRED_SHARE) * good.sum()))).any():
        notes.append(f"Not fitted, as good chips read over-range: {listed(names[saturated])}.")
    usable = offered & ~saturated
    if not chips.reading.named:
        among = measured & in_spec[:, None]
        lowest = np.min(chips.scores, axis=0, where=among, initial=np.inf)
        usable &= lowest < np.max(chips.scores, axis=0, where=among, initial=-np.inf)
        if (unreached := usable & ~_reached(measured, usable, good, bad)).any():
            notes.append(
                f"Not fitted, as too few bad chips have a score there: {listed(names[unreached])}. "
                "Testers stop at a chip's first failure; to learn from every test, datalog a lot "
                "with stop on fail turned off."
            )
            usable &= ~unreached

    tests, rows, left_out = np.flatnonzero(usable), in_spec.copy(), []
    for test in np.flatnonzero(usable & ~measured[in_spec].all(axis=0)):
        if (lacking := rows & ~measured[:, test]).any():
            counts = int((lacking & good).sum()), int((lacking & bad).sum())
            left_out.append(LeftOut(f"no score for {names[test]}", *counts))
            rows &= ~lacking
    for kind, members in (("good", good), ("bad", bad)):
        if members.any() and not (rows & members).any():
            having = measured[members].sum(axis=0)
            blamed = usable & (having == 0)
            blamed = blamed if blamed.any() else usable & (having < members.sum())
            which = ("all of " if blamed.sum() > 1 else "") + listed(names[blamed], 30)
            raise InputError(
                f"none of the {counted(int(members.sum()), kind + ' chip')} has a score for "
                f"{which}, so none is left "
                f"to learn from; choose other {parameter('tests')}, or have the tester go on after "
                "a failure"
            )
    return FitInput(tuple(names[tests]), rows, left_out, notes)


def _reached(measured: Flags, usable: Flags, good: Flags, bad: Flags) -> Flags:
    """The tests that leave enough chips of each class, taken from the most measured down."""
    of_good, of_bad = measured[good], measured[bad]
    most_good = of_good.sum(axis=0)[usable].max(initial=0)
    most_bad = of_bad.sum(axis=0)[usable].max(initial=0)
    reached: Flags = usable & of_good.all(axis=0) & of_bad.all(axis=0)
    good_left, bad_left = np.ones(len(of_good), np.bool_), np.ones(len(of_bad), np.bool_)
    gappy = np.flatnonzero(usable & ~reached)
    for test in gappy[np.argsort(-of_bad[:, gappy].sum(axis=0), kind="stable")]:
        goods, bads = good_left & of_good[:, test], bad_left & of_bad[:, test]
        if goods.sum() >= most_good / 2 and bads.sum() >= min(most_bad / 2, _ENOUGH_BAD_CHIPS):
            reached[test], good_left, bad_left = True, goods, bads
    return reached
