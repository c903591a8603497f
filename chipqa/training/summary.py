"""A training run in words, for the terminal and the report alike."""

import textwrap
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from chipqa.core.binomial import Estimate
from chipqa.core.errors import parameter
from chipqa.core.text import counted, listed, percent, printable
from chipqa.store.artifact import Artifact, Evaluation, Latent, PartAverageCost, Profile
from chipqa.training.evaluation import (
    MOST_OVERKILL,
    part_average_loss,
    raise_the_threshold,
    stops_a_useful_share,
)
from chipqa.training.options import Options
from chipqa.training.trainer import TrainingRun
from chipqa.training.wafer import PLAIN
from chipqa.wafer.product import TrainedOn

_RANKED_TESTS, _PART_AVERAGE_TESTS = 5, 100


class Risk(NamedTuple):
    name: str
    value: str
    detail: str


def as_text(artifact: Artifact, run: TrainingRun | None) -> str:
    """A model that was loaded has no `run`, and less to tell."""
    lines = [row(*fact) for fact in facts(artifact, run)]
    if artifact.evaluation:
        lines += ["", f"On unseen chips ({artifact.evaluation.method}):"]
        lines += [row(f"  {r.name}", f"{r.value:<7} {r.detail}") for r in risks(artifact, run)]
    if artifact.part_average:
        lines += ["", *_part_average_lines(artifact, artifact.part_average)]
    return "\n".join([*lines, "", *(row("Note", remark) for remark in remarks(artifact, run))])


def row(name: str, text: str) -> str:
    return textwrap.fill(
        printable(text),
        width=100,
        initial_indent=f"{name:<14}",
        subsequent_indent=" " * 14,
        break_long_words=False,
        break_on_hyphens=False,
    )


def facts(artifact: Artifact, run: TrainingRun | None) -> Iterator[tuple[str, str]]:
    training, profiles = artifact.training, artifact.profiles
    files = listed(source.name for source in training.sources)
    classes = f"{training.good:,} good, {training.chips - training.good:,} bad"
    yield "Chips", f"{training.chips:,} ({classes})" + (f" from {files}" if files else "")
    if run and run.unmeasured:
        yield "Unmeasured", _unmeasured(run)
    for group in run.no_outcome if run else ():
        yield "Left out", f"{group.good:,} good, {group.bad:,} bad: {group.cause}"
    yield from _product(artifact.wafer_step.trained_on)
    yield "Label", f"{training.label}, where {training.accept} means good"
    if bins := artifact.model.tester.bins:
        yield "Good bins", f"{listed(sorted(bins.good))}, in {bins.column}"
    yield "Tests", listed(map(_with_unit, profiles), 6 if profiles[0].title else 12)
    yield "Limits", _limits(artifact)
    if run and run.selection:
        yield "Model", run.selection.description
        yield from _fit(run)
    elif artifact.model.fitted:
        yield "Model", f"a regression on {listed(artifact.feature_map.tests)}"
        yield "Threshold", f"{artifact.threshold:.6g}"
    else:
        yield "Model", "limits only: a chip that has the required tests and is in spec is accepted"
        if (screens := artifact.wafer_step.screens) and screens.regression:
            options = run.options if run else None
            yield "Threshold", f"{_threshold(artifact, options)}; for the regression on wafers"
    yield from run.wafer.facts if run else ()
    if useful := _most_useful(artifact):
        yield "Most useful", useful


def _product(trained_on: TrainedOn) -> Iterator[tuple[str, str]]:
    product, parts = trained_on.product, trained_on.part_types
    if parts and parts != [product]:
        yield "Product", f"{product or 'as the model is named'}, of part type {listed(parts)}"
    elif product:
        yield "Product", product
    for step in trained_on.steps:
        stated = f" ({step.stated})" if step.name and step.stated not in (None, step.name) else ""
        name = f"{step.called}{stated}" if step.called else "not stated"
        if step.places:
            lacking = f", less up to {step.most_untested:,}" if step.most_untested else ""
            name += f"; a wafer needs a result on {len(step.places) // 8:,} places{lacking}"
        if step.called or step.places:
            yield "Step", name


def _unmeasured(run: TrainingRun) -> str:
    given, text = run.given, f"{counted(run.unmeasured, 'more chip')} had no score at all"
    passed = int(np.count_nonzero(given.tester.good & ~given.measured))
    if returned := int(np.count_nonzero(~given.measured & given.own_verdicts.good & given.bad)):
        text += f" ({returned:,} of them failed later, which no figure below counts)"
    if not passed:
        return f"{text}; such are rejected"
    if run.artifact.model.tester.unmeasured != "reject":
        return f"{text}; the tester passed {passed:,} of them, and the model takes its word"
    return (
        f"{text}. The tester passed {passed:,} of them, but this model cannot judge such chips, "
        "and rejects them; to take the tester's word, train with "
        f"{parameter('unmeasured', 'accept')}"
    )


def risks(artifact: Artifact, run: TrainingRun | None) -> list[Risk]:
    """The risk figures; with later verdicts, of the latent failures, undiluted by the tester's."""
    evaluation = artifact.evaluation
    if evaluation is None:
        return []
    latent = evaluation.latent
    found = list(
        _latent_risks(artifact, evaluation, latent)
        if latent
        else _plain_risks(artifact, evaluation)
    )
    if not latent and run and (losses := run.wafer.losses) and losses.parts:
        meaning = "more are rejected by the wafer step, on average"
        meaning += ", among those with scores" if evaluation.unmeasured else ""
        found.append(_risk("Screen loss", losses.total, percent, meaning))
    if artifact.only_agrees:
        return found
    if dppm := (latent or evaluation).dppm:
        meaning = "bad chips in a million accepted"
        found.append(_risk("DPPM", dppm, "{:,.0f}".format, meaning))
    elif evaluation.bad:
        found.append(Risk("DPPM", "none", "no chip was accepted"))
    if artifact.model.fitted and evaluation.bad and evaluation.calibration:
        found += _fit_risks(evaluation)
    return found


def _plain_risks(artifact: Artifact, evaluation: Evaluation) -> Iterator[Risk]:
    if artifact.only_agrees:
        detail = f"with the tester: it rejects the {counted(evaluation.bad, 'chip')} that failed"
        yield Risk("Verdicts", "agree", f"{detail}. That says nothing of later failures")
    elif evaluation.escape_rate:
        is_guaranteed = artifact.model.fitted and artifact.training.options.get("max_escape_rate")
        meaning = f"of {'the held-out ' if is_guaranteed else ''}bad chips are accepted"
        meaning += "" if artifact.model.fitted else ", going only by these files' own verdicts"
        yield _risk("Escape rate", evaluation.escape_rate, percent, meaning)
    else:
        yield Risk("Escape rate", "unknown", "as no chip was bad")
    yield from _unexplained(evaluation, bool(artifact.model.fitted))
    meaning = "of good chips are rejected" + (" by the chip step" if _screens(artifact) else "")
    yield _overkill(evaluation, evaluation.overkill, meaning)


def _overkill(evaluation: Evaluation, measured: Estimate, meaning: str) -> Risk:
    risk = _risk("Overkill", evaluation.on_the_line(measured), percent, meaning)
    if not (lost := evaluation.unmeasured_lost):
        return risk
    parts = f": {percent(measured.value)} of those with scores, and {lost:,} for having none"
    return risk._replace(detail=risk.detail + parts)


def _screens(artifact: Artifact) -> bool:
    options = artifact.training.options
    return (options.get("screen"), options.get("dpat")) != (None, None)


def _latent_risks(artifact: Artifact, evaluation: Evaluation, latent: Latent) -> Iterator[Risk]:
    screens = _screens(artifact)
    if latent.escape_rate:
        which = "that the tester passed and that failed later"
        which += f" (those held out, of {latent.chips + latent.in_fit:,})" if latent.in_fit else ""
        how = f", {latent.stopped_by_wafer_step:,} by the wafer step" if screens else ""
        yield Risk(
            "Latent",
            f"{latent.stopped:,} of {latent.chips:,}",
            f"chips {which} are stopped{how}; limits alone stop {latent.stopped_by_limits:,}",
        )
        meaning = "of those latent failures are accepted"
        yield _risk("Escape rate", latent.escape_rate, percent, meaning)
    else:
        yield Risk("Escape rate", "unknown", "as no chip that the tester passed has failed later")
    meaning = "of good chips are rejected" + (" by either step" if screens else "")
    overkill = _overkill(evaluation, latent.overkill, meaning)
    alone = f"; limits alone reject {percent(latent.overkill_by_limits)}"
    yield overkill._replace(detail=overkill.detail + alone)
    yield from _unexplained(evaluation, bool(artifact.model.fitted))


def _unexplained(evaluation: Evaluation, has_fit: bool) -> Iterator[Risk]:
    """A fit is there to stop such chips, so they are news only where it cannot see them."""
    count, gaps = evaluation.unexplained, evaluation.stopped_by_gaps
    if not (gaps or (count and not has_fit)):
        return
    them = f"{gaps:,} of them" if gaps and gaps != count else "them"
    text = f"bad chips break no limit that the model knows. Only the tester stops {them}"
    if gaps:
        text += ": the model rejects those for nothing but the scores that stop on fail left out"
    yield Risk("Unexplained", f"{count:,}", text)


def _fit_risks(evaluation: Evaluation) -> Iterator[Risk]:
    scale, bins = "where 0.5 is chance and 1 is perfect", evaluation.calibration
    if not (latent := evaluation.latent):
        baseline = f"against {evaluation.baseline_log_loss:.3f} for knowing only the yield"
        yield Risk("Log loss", f"{evaluation.log_loss:.3f}", baseline)
        yield Risk("AUC", f"{evaluation.auc:.3f}", scale)
    elif latent.auc is not None:
        yield Risk("AUC", f"{latent.auc:.3f}", f"on the latent failures, {scale}")
    miss = np.average([abs(b.predicted - b.observed) for b in bins], None, [b.chips for b in bins])
    yield Risk("Calibration", percent(float(miss)), "mean gap between predicted and observed yield")


def part_average_rows(artifact: Artifact, cost: PartAverageCost) -> Iterator[list[str]]:
    """Each test with its limits, their overkill, and whether they were widened."""
    for each in cost.tests:
        test = _with_unit(artifact.profiles[artifact.model.positions[each.test]])
        limits = f"{each.low:.6g}", f"{each.high:.6g}"
        yield [test, *limits, percent(each.overkill), "widened" if each.widened else ""]


def _part_average_lines(artifact: Artifact, cost: PartAverageCost) -> Iterator[str]:
    loss = part_average_loss(cost, artifact.evaluation)
    yield textwrap.fill(f"Part average limits, which on unseen chips reject {loss}:", 100)
    rows = [["Test", "Low", "High", "Overkill", ""], *part_average_rows(artifact, cost)]
    for test, low, high, overkill, widened in rows[: 1 + _PART_AVERAGE_TESTS]:
        yield printable(f"  {low:>12} {high:>12} {overkill:>9}  {test}  {widened}".rstrip())
    if (rest := len(cost.tests) - _PART_AVERAGE_TESTS) > 0:
        yield f"  The report has {counted(rest, 'more test')}."


def remarks(artifact: Artifact, run: TrainingRun | None) -> list[str]:
    notes = list(artifact.training.notes)
    evaluation, pat = artifact.evaluation, artifact.part_average
    if evaluation and evaluation.latent and evaluation.latent.chips and artifact.model.fitted:
        is_told = run and run.objections
        if not (is_told or stops_a_useful_share(evaluation)):
            notes.append(f"To stop more latent failures, {raise_the_threshold(evaluation)}.")
    if pat and (names := listed((each.test for each in pat.tests if each.widened), 50)):
        notes.append(
            f"The part average limits of {names} are wider than AEC-Q001's formula: a quarter of "
            "the good chips read alike there, so sigma comes from their middle 98%."
        )
    if pat and (names := listed(pat.too_coarse, 50)):
        notes.append(
            f"No part average limits for {names}: half of the good chips read alike there."
        )
    losses = run.wafer.losses if run else None
    if losses and PLAIN in losses.parts and (loss := losses.parts[PLAIN].value) > MOST_OVERKILL:
        costly = (each.test.name for each in losses.by_test if each.part == PLAIN and each.test)
        notes.append(
            f"Plain dynamic PAT scraps {percent(loss)} of the good dies, and no wafer is held for "
            f"that. The costliest tests are {listed(costly, 3)}; choose others with "
            f"{parameter('pat_tests')}, or use {parameter('screen', '0.005')} in its place."
        )
    if run and run.unseen and not run.unseen.folds.held_out:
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


def _limits(artifact: Artifact) -> str:
    limits, pat = artifact.tests, artifact.training.options.get("pat")
    with_limits = sum(each.low_limit is not None or each.high_limit is not None for each in limits)
    text = f"on {with_limits:,} of {counted(len(limits), 'test')}" if with_limits else "none"
    text += f", and part average limits at {pat:g} sigma" if pat else ""
    return f"{text}; {counted(len(artifact.model.required), 'test')} required of every chip"


def _fit(run: TrainingRun) -> Iterator[tuple[str, str]]:
    artifact, options = run.artifact, run.options
    if len(artifact.feature_map.tests) < len(artifact.tests) or not run.fitted.all():
        tests = listed(artifact.feature_map.tests) or "no test"
        yield "Fitted", f"{tests}, on {counted(int(run.fitted.sum()), 'chip')} in spec"
    if gaps := run.left_out:
        good, bad = sum(each.good for each in gaps), sum(each.bad for each in gaps)
        yield "Not fitted", f"{good:,} good, {bad:,} bad: {listed((g.cause for g in gaps), 3)}"
    text = _threshold(artifact, options)
    if options.max_escape_rate is not None:
        text += (
            f", which keeps the escape rate within {100 * options.max_escape_rate:g}% at 95% "
            f"confidence, by {run.held_out:,} {run.counted_name}"
        )
    if options.retest_band:
        text += f"; retest within {options.retest_band:g} of it"
    yield "Threshold", text


def _threshold(artifact: Artifact, options: Options | None) -> str:
    text = f"{artifact.threshold:.6g}"
    if options and not artifact.model.fitted and artifact.threshold < options.stated_threshold:
        text += ", which is the share of good chips in spec, as it can be no higher"
    elif options and options.escape_cost is not None:
        text += f", as an escape costs {options.escape_cost:g} wrongly scrapped chips"
    return text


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
