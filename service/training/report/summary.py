"""A training run in words, for the terminal and the report alike."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from service.store.artifact import Artifact, Estimate, Profile
from service.tables.chips import TrainingChips
from service.text import counted, listed, percent
from service.training.trainer import TrainingRun

_RANKED_TESTS = 5


class Risk(NamedTuple):
    name: str
    value: str
    detail: str


def facts(chips: TrainingChips, run: TrainingRun) -> list[tuple[str, str]]:
    artifact, training = run.artifact, run.artifact.training
    files = listed(source.name for source in training.sources)
    classes = f"{training.good:,} good, {training.chips - training.good:,} bad"
    unmeasured = f"{counted(chips.unmeasured, 'more chip')} had no score at all; such are rejected"
    return [
        ("Chips", f"{training.chips:,} ({classes})" + (f" from {files}" if files else "")),
        *([("Unmeasured", unmeasured)] if chips.unmeasured else []),
        *(("Left out", f"{g.good:,} good, {g.bad:,} bad: {g.cause}") for g in chips.left_out),
        ("Label", f"{training.label}, where {training.accept} means good"),
        (
            "Tests",
            listed(map(_with_unit, artifact.profiles), 6 if artifact.profiles[0].title else 12),
        ),
        ("Limits", _limits(run)),
        *_model(run),
        *([("Most useful", useful)] if (useful := _most_useful(artifact)) else []),
    ]


def risks(run: TrainingRun) -> list[Risk]:
    evaluation = run.artifact.evaluation
    if evaluation is None:
        return []
    overkill = _risk("Overkill", evaluation.overkill, percent, "of good chips are rejected")
    if evaluation.escape_rate is None:
        return [Risk("Escape rate", "unknown", "as no chip was bad"), overkill]
    found = [
        _risk("Escape rate", evaluation.escape_rate, percent, "of bad chips are accepted"),
        overkill,
        _risk("DPPM", evaluation.dppm, "{:,.0f}".format, "bad chips in a million accepted")
        if evaluation.dppm
        else Risk("DPPM", "none", "no chip was accepted"),
    ]
    if run.selection is None or not (bins := evaluation.calibration):
        return found
    miss = np.average([abs(b.predicted - b.observed) for b in bins], None, [b.chips for b in bins])
    baseline = f"against {evaluation.baseline_log_loss:.3f} for knowing only the yield"
    return [
        *found,
        Risk("Log loss", f"{evaluation.log_loss:.3f}", baseline),
        Risk("AUC", f"{evaluation.auc:.3f}", "where 0.5 is chance and 1 is perfect"),
        Risk("Calibration", percent(float(miss)), "mean gap between predicted and observed yield"),
    ]


def remarks(run: TrainingRun) -> list[str]:
    notes = list(run.artifact.training.notes)
    if run.unseen and not run.unseen.folds.held_out:
        notes.append(
            "These figures are for these wafers only. With three or more lots, wafers or files, "
            "they would allow for how wafers differ."
        )
    return notes


def _risk(name: str, estimate: Estimate, show: Callable[[float], str], meaning: str) -> Risk:
    interval = f"95% interval {show(estimate.low)} to {show(estimate.high)}"
    return Risk(name, show(estimate.value), f"{meaning} ({interval})")


def _with_unit(test: Profile) -> str:
    name = test.name if test.title in (None, test.name) else f"{test.name} {test.title!r}"
    return f"{name} ({test.unit})" if test.unit else name


def _limits(run: TrainingRun) -> str:
    limits, pat = run.artifact.limits, run.options.pat
    with_limits = sum(each.low is not None or each.high is not None for each in limits)
    text = f"on {with_limits:,} of {counted(len(limits), 'test')}" if with_limits else "none"
    text += f", and part average limits at {pat:g} sigma" if pat else ""
    return f"{text}; {counted(len(run.artifact.model.required), 'test')} required of every chip"


def _model(run: TrainingRun) -> Iterator[tuple[str, str]]:
    if run.selection is None:
        yield "Model", "limits only: a chip that has the required tests and is in spec is accepted"
        return
    yield "Model", run.selection.description
    artifact, options = run.artifact, run.options
    if len(artifact.feature_map.tests) < len(artifact.limits) or not run.fitted.all():
        tests = listed(artifact.feature_map.tests) or "no test"
        yield "Fitted", f"{tests}, on {counted(int(run.fitted.sum()), 'chip')} in spec"
    if gaps := run.left_out:
        good, bad = sum(each.good for each in gaps), sum(each.bad for each in gaps)
        yield "Not fitted", f"{good:,} good, {bad:,} bad: {listed((g.cause for g in gaps), 3)}"
    text = f"{artifact.threshold:.6g}"
    if options.escape_cost is not None:
        text += f", as an escape costs {options.escape_cost:g} wrongly scrapped chips"
    if options.max_escape_rate is not None:
        text += (
            f", which keeps the escape rate within {100 * options.max_escape_rate:g}% at 95% "
            f"confidence, by {run.held_out:,} held-out bad chips"
        )
    yield (
        "Threshold",
        text + f"; retest within {options.retest_band:g} of it" * bool(options.retest_band),
    )


def _most_useful(artifact: Artifact) -> str:
    titles = {test.name: test.title for test in artifact.profiles}
    entries = []
    least = sum(rank.gain or 0 for rank in artifact.ranking) / 100  # not worth a mention
    for rank in artifact.ranking[:_RANKED_TESTS]:
        uses = [f"its limits catch {rank.caught:,}"] if rank.caught else []
        uses += [f"lowers the log loss by {rank.gain:.2g}"] if (rank.gain or 0) > least else []
        title = f" {titles[rank.test]!r}" if titles[rank.test] not in (None, rank.test) else ""
        entries += [f"{rank.test}{title} ({', '.join(uses)})"] if uses else []
    return "; ".join(entries)
