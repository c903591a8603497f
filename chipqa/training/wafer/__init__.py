"""Sets the wafer step's cuts and the limits of holds."""

from dataclasses import dataclass, field
from typing import Any

from chipqa.core.chips import Chips
from chipqa.model.decision import Model
from chipqa.store.wafer_config import WaferConfig
from chipqa.training.options import Options
from chipqa.training.selection import Progress


@dataclass(frozen=True)
class WaferFit:
    config: WaferConfig | None = None
    facts: list[tuple[str, str]] = field(default_factory=list)  # rows of the summary
    objections: list[str] = field(default_factory=list)  # to follow "Held back because"
    figures: dict[str, Any] | None = None  # for JSON


def fit_wafer_step(chips: Chips, model: Model, options: Options, progress: Progress) -> WaferFit:
    """From all the chips that were read, unmeasured and unlabelled ones too."""
    return WaferFit()
