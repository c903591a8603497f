"""Whether a version may go live unasked, and what to try when it may not."""

from collections.abc import Iterator, Sequence
from math import sqrt

import numpy as np

from chipqa.core.arrays import Flags
from chipqa.core.chips import Chips
from chipqa.core.errors import parameter
from chipqa.core.text import counted, listed, percent
from chipqa.model.decision import Decisions, Model
from chipqa.store.artifact import Evaluation
from chipqa.training.evaluation.risk import auc, forecasts, log_loss, ranked
from chipqa.training.inputs import BrokenLimit
from chipqa.training.options import Options

_SURE_AUC = 2.33  # standard errors above chance: one in a hundred by luck
_SURE_GAIN = 5.0  # in the summed log loss: a likelihood ratio of 150
_USEFUL_SHARE = 0.1
_BROKEN_SHARE = 0.01  # of the good chips: beyond it, a limit is more likely wrong than they are


def lack_of_skill(decisions: Decisions, good: Flags) -> str | None:
    """How a fit does no better than the base rate on unseen chips, if so."""
    passed, failed = np.count_nonzero(good), np.count_nonzero(~good)
    if not (passed and failed):
        return "the unseen chips that it decided were all of one class"
    loss = log_loss(forecasts(decisions, good), good)
    baseline = log_loss(good.mean(), good)
    area, error = auc(ranked(decisions), good), sqrt((len(good) + 1) / (12 * passed * failed))
    if area - 0.5 < _SURE_AUC * error and (baseline - loss) * len(good) < _SURE_GAIN:
        return f"on unseen chips its AUC of {area:.2f} is no better than chance"
    if loss >= baseline:
        return f"on unseen chips its log loss is {loss:.3f}, and the base rate's {baseline:.3f}"
    return None


def limit_objections(chips: Chips, broken: Sequence[BrokenLimit]) -> Iterator[str]:
    good = int(chips.good.sum())
    suspects = [
        f"the {side} limit {limit:g} of {test} ({count:,} of {good:,})"
        for test, side, limit, count in broken
        if count > _BROKEN_SHARE * good and (test, side) not in chips.reading.settled
    ]
    if suspects:
        yield (
            f"good chips break {listed(suspects, 5)}; correct the limit with "
            f"{parameter('limits', 'FILE')}, or remove the test with {parameter('exclude')}"
        )


def stops_a_useful_share(evaluation: Evaluation) -> bool:
    """Whether it stops enough latent failures, and surely more than random rejects would."""
    if not ((latent := evaluation.latent) and (escapes := latent.escape_rate)):
        return False
    return 1 - escapes.value >= _USEFUL_SHARE and 1 - escapes.high > latent.overkill.value


def raise_the_threshold(evaluation: Evaluation) -> str:
    latent = evaluation.latent
    bad = (latent and latent.chips + latent.in_fit) or evaluation.bad
    return (
        f"raise the threshold with {parameter('escape_cost')} "
        f"(try {max(10, round(evaluation.good / bad))}) or {parameter('max_escape_rate')}"
    )


def risk_objections(
    model: Model, options: Options, evaluation: Evaluation | None, unskilled: str | None
) -> Iterator[str]:
    """`unskilled` is given where a fit is all that the model has."""
    if evaluation is None:
        yield (
            "it could not be checked on unseen chips, as there are too few of one class for "
            "these options; train on more chips, both good and bad"
        )
        return
    if unskilled:
        auto = (
            f"{parameter('degree', 'auto')} {parameter('regularization', 'auto')}, "
            if options.asks_for_a_fit
            else ""
        )
        yield (
            f"it shows no skill: {unskilled}; try {auto}more chips or other {parameter('tests')}, "
            f"and check {parameter('label')} and {parameter('accept')}"
        )
        return
    has_fit, escapes, latent = bool(model.fitted), evaluation.escape_rate, evaluation.latent
    is_useful = options.screens_wafers or stops_a_useful_share(evaluation)
    if escapes and escapes.value > 0.5 and not is_useful:
        missed = f"it accepts {percent(escapes.value)} of the bad chips"
        if latent and latent.chips:
            missed = (
                f"it stops only {latent.stopped:,} of {counted(latent.chips, 'latent failure')}"
            )
        if has_fit:
            yield f"{missed}; {raise_the_threshold(evaluation)}"
        elif latent and latent.chips:
            yield f"{missed}, which are most of the bad chips; try {parameter('screen', '0.005')}"
        else:
            yield f"{missed}; they pass its limits, so check the label, or add tests or chips"
    if evaluation.overkill.value > 0.5:
        mend = f"lower the threshold, narrow the {parameter('retest_band')}, or " if has_fit else ""
        yield (
            f"it rejects {percent(evaluation.overkill.value)} of the good chips, so it would stop "
            f"the line; {mend}check the limits and the required tests"
        )
