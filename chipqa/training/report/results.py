"""Each chip's label set against its decision."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Self

import numpy as np

from chipqa.core.arrays import Flags, Indices
from chipqa.core.chips import Chips
from chipqa.model.datalogs import decide_chips
from chipqa.model.decision import Decisions, Reason
from chipqa.training.evaluation import with_outliers
from chipqa.training.inputs import is_usable
from chipqa.training.report.markup import Html, table
from chipqa.training.trainer import TrainingRun


class ChipResult(IntEnum):
    """What became of a chip, from the least grave to the most."""

    no_verdict = 0
    good_accepted = 1
    bad_rejected = 2
    overkill = 3
    escape = 4


RESULT_NAMES = ("no verdict", "good, accepted", "bad, rejected", "good, rejected", "bad, accepted")
RESULT_COLOURS = ("#d5d9df", "#9cc7ea", "#e8833a", "#7b52c7", "#8f0a1a")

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
        screened = run.wafer.rejected[is_usable(run.given)]
        if unseen := run.unseen:
            which = "Each chip" if unseen.rows.all() else f"Each of {unseen.rows.sum():,} chips"
            how = f"{which} was decided by a model made without it."
            if run.held_out:
                how += f" All bad chips are drawn; the escape rate is of the {run.counted_name}."
            return cls(with_outliers(unseen.decisions, screened), chips.good, unseen.rows, how)
        how = "The model has seen these chips, so its decisions flatter it."
        own = with_outliers(run.artifact.model.decide(chips.scores), screened)
        return cls(own, chips.good, np.ones_like(chips.good), how)

    @property
    def results(self) -> Indices:
        return _results(self.decisions.accepted, self.good)

    def of_all(self, run: TrainingRun) -> Indices:
        """The results of all the chips that were read, unmeasured and unlabelled ones too."""
        given, unmeasured = run.given, ~run.given.measured
        accepted = np.zeros_like(unmeasured)
        accepted[unmeasured] = decide_chips(run.artifact.model, given.take(unmeasured)).accepted
        accepted[is_usable(given)] = self.decisions.accepted
        accepted &= ~run.wafer.rejected
        return np.where(given.truth.given, _results(accepted, given.good), ChipResult.no_verdict)


def _results(accepted: Flags, good: Flags) -> Indices:
    of_good = np.where(accepted, ChipResult.good_accepted, ChipResult.overkill)
    return np.where(good, of_good, np.where(accepted, ChipResult.escape, ChipResult.bad_rejected))


def decisions_table(run: TrainingRun, judged: Judged) -> Html:
    """Each kind of chip, by the reason for its decision."""
    bad, counted = ~judged.good, run.counted_bad
    kinds = {"Good chips": judged.good, run.counted_name.capitalize(): counted}
    if run.latent is not None:
        kinds["Other bad chips"] = bad & ~run.latent
    reasons = dict(_DECISIONS)
    if (judged.decisions.reasons == Reason.outlier).any():
        reasons[Reason.outlier] = "Wafer step"
    rows = []
    for name, members in kinds.items():
        counts = np.bincount(judged.decisions.reasons[judged.rows & members], minlength=len(Reason))
        rows.append([name, *(f"{counts[reason]:,}" for reason in reasons)])
    return table(["", *reasons.values()], rows)
