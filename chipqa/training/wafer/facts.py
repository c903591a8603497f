"""The wafer step's rows of the training summary."""

from collections.abc import Iterator, Sequence
from statistics import median_low
from typing import NamedTuple, Self

from chipqa.core.text import counted, listed, percent
from chipqa.model.decision import Model
from chipqa.training.options import Options
from chipqa.training.wafer.learning import Learnt
from chipqa.training.wafer.losses import BUDGETED, LEARNT, PLAIN, Losses
from chipqa.training.wafer.measuring import Measured
from chipqa.wafer.groups import Group, by_lot
from chipqa.wafer.hold_limits import HoldLimits, Rates
from chipqa.wafer.step import RULE_OF


class Returns(NamedTuple):
    """Counts of the dies in spec that failed later, and that the screens can judge."""

    known: int = 0
    stopped: int = 0  # by the saved model
    traced: int = 0  # they left a trace
    with_cuts: int = 0  # of those, within the budget


class Sizes(NamedTuple):
    """The sizes of training's usual wafer and lot, for which the limits of holds are shown."""

    units: int
    unit: str  # what those are
    dies: int
    lot_dies: int | None  # None where no lot had several wafers

    @classmethod
    def of(cls, groups: Sequence[Group]) -> Self:
        several = [sum(map(len, wafers)) for wafers in by_lot(groups) if len(wafers) > 1]
        unit = "wafer" if any(group.unit.is_wafer for group in groups) else "lot"
        dies = median_low(map(len, groups))
        return cls(len(groups), unit, dies, median_low(several) if several else None)

    def limits(self, holds: HoldLimits) -> Iterator[tuple[str, Rates, int]]:
        """What each is of, in words, with its rates and its dies."""
        yield f"a {self.unit} of {self.dies:,} dies", holds.wafers, self.dies
        if self.lot_dies:
            yield f"a lot of {self.lot_dies:,} dies", holds.lots, self.lot_dies


def screen_facts(
    losses: Losses,
    returns: Returns,
    options: Options,
    measured: Measured,
    learnt: Learnt,
    model: Model,
) -> Iterator[tuple[str, str]]:
    if PLAIN in losses.parts:
        text = f"at {options.dpat:g} sigma on each wafer, outside any budget"
        yield "Dynamic PAT", f"{text}, {losses.of_part(PLAIN)}"
    if BUDGETED in losses.parts and options.screen:
        text = f"with a budget of {percent(options.screen)}, on {losses.method} it "
        text += f"{losses.of_part(BUDGETED)}. {losses.on_average}"
        if losses.good * options.screen < 3:
            text += f" {losses.good:,} dies are too few to show that so small a budget holds."
        if measured.good_share < 1:
            text += f" Its cuts come from a sample of {percent(measured.good_share)} of the dies."
        if not measured.has_places:
            text += " With no places, no chip is compared with neighbours."
        yield "Screen", text
    if learnt.regression:
        text = f"a regression on {listed(_feature_names(measured, model, learnt), 5)}"
        yield "From wafers", f"{text}. On {losses.method} it {losses.of_part(LEARNT)}"
    elif learnt.why_not:
        yield "From wafers", f"no regression, as {learnt.why_not}"
    if returns.known and losses.parts:
        yield "Returns", _of_returns(returns, has_budget=BUDGETED in losses.parts)


def _of_returns(returns: Returns, *, has_budget: bool) -> str:
    known, stopped, traced, with_cuts = returns
    text = f"the saved model stops {stopped:,} of the {counted(known, 'chip')} that failed later."
    if has_budget and with_cuts:
        text += f" The budget went first to the cheapest cuts that stop {with_cuts:,} of them."
    if has_budget and traced > with_cuts:
        text += f" A cut for {traced - with_cuts:,} that left a trace would exceed the budget."
    if has_budget and known > traced:
        text += f" {known - traced:,} left no trace for a cut to go by."
    return f"{text} That is of known returns, which it was trained on, and is no forecast."


def _feature_names(measured: Measured, model: Model, learnt: Learnt) -> list[str]:
    """The names of the fitted features, listed in the order of `features`."""
    against = {"wafer": "its wafer", "neighbours": "its neighbours", "others": "the other tests"}
    names = [
        f"{model.tests[test]} against {against[name]}"
        for name in RULE_OF
        if name in against
        for test in measured.screens.tests_of(name)
    ]
    names += ["all tests together", "failures next to the die", "failures two dies away"]
    names += [
        f"the worst test against {what}"
        for what in (*against.values(), "wafer, neighbours or other tests")
    ]
    return [names[int(name)] for name in (learnt.regression.tests if learnt.regression else ())]


def holds_in_words(holds: HoldLimits, sizes: Sizes) -> str:
    parts = []
    for name, rates, dies in sizes.limits(holds):
        text = f"{name} below a yield of {percent(1 - rates.most_rejects(dies) / dies)}"
        if rates.screened:
            text += f" or above a screen loss of {percent(rates.screened.most(dies) / dies)}"
        parts.append(text)
    return (
        f"{'; '.join(parts)}. The report has the limits for bins, tests and shifts. "
        f"They are from {counted(sizes.units, sizes.unit)}."
    )
