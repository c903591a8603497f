"""Each chip's label set against its decision."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Self

import numpy as np

from chipqa.core.arrays import Flags, Indices
from chipqa.core.chips import Chips
from chipqa.model.decision import Decisions, Reason
from chipqa.training.report.markup import Html, table
from chipqa.training.trainer import TrainingRun


class ChipResult(IntEnum):
    """From the least grave to the most."""

    good_accepted = 0
    bad_rejected = 1
    overkill = 2
    escape = 3


RESULT_NAMES = ("good, accepted", "bad, rejected", "good, rejected", "bad, accepted")
RESULT_COLOURS = ("#9cc7ea", "#e8833a", "#7b52c7", "#8f0a1a")

_DECISIONS = {
    Reason.above_threshold: "Accepted",
    Reason.out_of_spec: "Out of spec",
    Reason.no_measurement: "No measurement",
    Reason.out_of_range: "Out of range",
    Reason.retest: "Retest",
    Reason.below_threshold: "Below threshold",
}


@dataclass(frozen=True)
class Judged:
    """The decisions that the risk figures were counted from, so that no picture belies them."""

    decisions: Decisions
    good: Flags
    rows: Flags  # the chips that were counted; the others have the model's own decisions
    how: str

    @classmethod
    def of(cls, chips: Chips, run: TrainingRun) -> Self:
        if unseen := run.unseen:
            which = "Each chip" if unseen.rows.all() else f"Each of {unseen.rows.sum():,} chips"
            how = f"{which} was decided by a model made without it."
            if run.held_out:
                how += f" All bad chips are drawn; the escape rate is of the {run.counted_name}."
            return cls(unseen.decisions, chips.good, unseen.rows, how)
        how = "The model has seen these chips, so its decisions flatter it."
        return cls(
            run.artifact.model.decide(chips.scores), chips.good, np.ones_like(chips.good), how
        )

    @property
    def results(self) -> Indices:
        of_good = np.where(self.decisions.accepted, ChipResult.good_accepted, ChipResult.overkill)
        of_bad = np.where(self.decisions.accepted, ChipResult.escape, ChipResult.bad_rejected)
        return np.where(self.good, of_good, of_bad)


def decisions_table(run: TrainingRun, judged: Judged) -> Html:
    """Each kind of chip, by the reason for its decision."""
    bad, counted = ~judged.good, run.counted_bad
    kinds = {"Good chips": judged.good, run.counted_name.capitalize(): counted}
    if run.latent is not None:
        kinds["Failed by the tester"] = bad & ~run.latent
    rows = []
    for name, members in kinds.items():
        counts = np.bincount(judged.decisions.reasons[judged.rows & members], minlength=len(Reason))
        rows.append([name, *(f"{counts[reason]:,}" for reason in _DECISIONS)])
    return table(["", *_DECISIONS.values()], rows)
