"""The wafer step's expected loss, by rule and test."""

from collections.abc import Iterator

from chipqa.training.report.markup import Html
from chipqa.training.trainer import TrainingRun


def screen_sections(run: TrainingRun) -> Iterator[Html]:
    yield from ()
