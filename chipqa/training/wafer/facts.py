"""The wafer step's rows of the training summary."""

from collections.abc import Iterator, Sequence

import numpy as np

from chipqa.core.text import counted, listed, percent
from chipqa.model.decision import Model
from chipqa.training.options import Options
from chipqa.training.wafer.learning import Learnt
from chipqa.training.wafer.losses import BUDGETED, LEARNT, PLAIN, Losses
from chipqa.training.wafer.measuring import Measured
from chipqa.wafer.groups import Group
from chipqa.wafer.hold_limits import HoldLimits
from chipqa.wafer.step import RULE_OF


def screen_facts(
    losses: Losses, options: Options, measured: Measured, learnt: Learnt, model: Model
) -> Iterator[tuple[str, str]]:
    if PLAIN in losses.parts:
        text = f"at {options.dpat:g} sigma on each wafer, outside any budget"
        yield "Dynamic PAT", f"{text}, {losses.of_part(PLAIN)}"
    if BUDGETED in losses.parts and options.screen:
        text = f"with a budget of {percent(options.screen)}, on {losses.method} it "
        text += f"{losses.of_part(BUDGETED)}.{losses.caveat}"
        if losses.good * options.screen < 3:
            text += f" {losses.good:,} dies are too few to show that so small a budget holds."
        if not measured.has_places:
            text += " With no places, no chip is compared with neighbours."
        yield "Screen", text
    if learnt.regression:
        text = f"a regression on {listed(_feature_names(measured, model, learnt), 5)}"
        yield "From wafers", f"{text}. On {losses.method} it {losses.of_part(LEARNT)}"
    elif learnt.why_not:
        yield "From wafers", f"no regression, as {learnt.why_not}"
    if losses.bad and losses.parts:
        stopped = f"{losses.stopped:,} of the {counted(losses.bad, 'chip')}"
        yield "Wafer step", f"by itself stops {stopped} that failed later"


def _feature_names(measured: Measured, model: Model, learnt: Learnt) -> list[str]:
    """In the order of `features`."""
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


def hold_facts(holds: HoldLimits, groups: Sequence[Group]) -> Iterator[tuple[str, str]]:
    if wafers := [len(group) for group in groups if group.unit.wafer]:
        dies = int(np.median(wafers))
        least = percent(1 - holds.wafers.most_rejects(dies) / dies)
        text = f"below a yield of {least} on a wafer of {dies:,} dies, or for an unusual bin, test"
        yield "Holds", f"{text} or program; from {counted(len(wafers), 'wafer')}"
