"""Measures the yardstick of the alarms."""

from service.model.arrays import Flags
from service.model.decision import Decisions
from service.store.baseline import Baseline
from service.tables.chips import TrainingChips


def baseline(chips: TrainingChips, decisions: Decisions, unseen: Flags) -> Baseline:
    """`decisions` are on all the chips; where `unseen`, by a model that had not seen the chip."""
    return Baseline(wafers=int(chips.numbered_by("lot", "wafer", "file").max()) + 1)
