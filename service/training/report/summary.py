"""A training run in words, for the terminal and the report alike."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from service.store.artifact import Estimate
from service.tables.chips import TrainingChips
from service.text import percent
from service.training.trainer import TrainingRun

_NAMED_TESTS = 12


class Risk(NamedTuple):
    name: str
    value: str
    detail: str


def facts(chips: TrainingChips, run: TrainingRun) -> list[tuple[str, str]]:
    training = run.artifact.training
    files = ", ".join(source.name for source in training.sources)
    tests = [f"{test.name} ({test.unit})" if test.unit else test.name for test in chips.tests]
    more = f", and {len(tests) - _NAMED_TESTS:,} more" * (len(tests) > _NAMED_TESTS)
    classes = f"{training.good:,} good, {training.chips - training.good:,} bad"
    return [
        ("Chips", f"{training.chips:,} ({classes})" + (f" from {files}" if files else "")),
        *(("Left out", f"{g.good:,} good, {g.bad:,} bad: {g.cause}") for g in chips.left_out),
        ("Label", f"{training.label}, where {training.accept} means good"),
        ("Tests", ", ".join(tests[:_NAMED_TESTS]) + more),
        ("Model", run.selection.description),
        ("Threshold", _threshold(run)),
    ]


def risks(run: TrainingRun) -> list[Risk]:
    evaluation = run.artifact.evaluation
    if evaluation is None or evaluation.escape_rate is None:
        return []
    bins = evaluation.calibration
    miss = np.average([abs(b.predicted - b.observed) for b in bins], None, [b.chips for b in bins])
    dppm = evaluation.dppm
    return [
        _risk("Escape rate", evaluation.escape_rate, percent, "of bad chips are accepted"),
        _risk("Overkill", evaluation.overkill, percent, "of good chips are rejected"),
        _risk("DPPM", dppm, "{:,.0f}".format, "bad chips in a million accepted")
        if dppm
        else Risk("DPPM", "none", "no chip was accepted"),
        Risk(
            "Log loss",
            f"{evaluation.log_loss:.3f}",
            f"against {evaluation.baseline_log_loss:.3f} for knowing only the yield",
        ),
        Risk("AUC", f"{evaluation.auc:.3f}", "where 0.5 is chance and 1 is perfect"),
        Risk("Calibration", percent(float(miss)), "mean gap between predicted and observed yield"),
    ]


def remarks(run: TrainingRun) -> list[str]:
    notes, evaluation = list(run.artifact.training.notes), run.artifact.evaluation
    if (
        evaluation
        and evaluation.escape_rate
        and not run.objection
        and evaluation.escape_rate.value > 0.5
    ):
        notes.append(
            "Most bad chips escape at this threshold; --escape-cost or --max-escape-rate trades "
            "escapes for overkill."
        )
    return notes


def _risk(name: str, estimate: Estimate, show: Callable[[float], str], meaning: str) -> Risk:
    interval = f"95% interval {show(estimate.low)} to {show(estimate.high)}"
    return Risk(name, show(estimate.value), f"{meaning} ({interval})")


def _threshold(run: TrainingRun) -> str:
    options, text = run.options, f"{run.artifact.threshold:.6g}"
    if options.escape_cost is not None:
        text += f", as an escape costs {options.escape_cost:g} wrongly scrapped chips"
    if options.max_escape_rate is not None:
        text += (
            f", which keeps the escape rate within {100 * options.max_escape_rate:g}% at 95% "
            f"confidence, by {run.held_out:,} held-out bad chips"
        )
    return text + (f"; retest within {options.retest_band:g} of it" * bool(options.retest_band))
