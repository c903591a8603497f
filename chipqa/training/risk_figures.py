"""Which chips the risk figures count, and by whose decisions."""

from chipqa.core.arrays import Flags
from chipqa.core.chips import Chips
from chipqa.core.specs import NO_TEST
from chipqa.model.datalogs import decide_chips
from chipqa.model.decision import Decisions, Model, Reason
from chipqa.store.artifact import Evaluation
from chipqa.training import evaluation
from chipqa.training.attempts import Attempt
from chipqa.training.builder import Builder
from chipqa.wafer.screening import as_tested


def risk_figures(
    builder: Builder,
    attempt: Attempt,
    screened: Flags,
    own: Decisions,
    given: Chips,
    model: Model,
) -> Evaluation | None:
    """The latent failures count the wafer step's `screened` chips too, and no other figure does."""
    unseen, selection, held = attempt.unseen, attempt.selection, attempt.held
    if not unseen:
        return None
    method, groups, rows = unseen.method, unseen.folds.groups, unseen.rows
    if selection and selection.paths:
        method += ", search " + (
            "repeated in each fold" if selection.repeats_search else "not repeated in folds"
        )
    if held.any():
        method += f"; escapes on the held-out {builder.target_name}s"
    held, in_fit, latent = held[rows], (builder.targets & ~held & held.any())[rows], None
    figures = evaluation.evaluate(method, *unseen.among(), held, in_fit, groups)
    if builder.latent is not None:
        decisions = evaluation.with_outliers(unseen.decisions, screened).take(rows)
        good = unseen.good[rows]
        failures = builder.latent[rows]
        latent = evaluation.latent_figures(decisions, good, failures, held, in_fit, groups)
    blank = decide_chips(model, as_tested(given.take(given.good & ~given.measured))).accepted
    counts = {"unmeasured": len(blank), "unmeasured_lost": int((~blank).sum())}
    counts |= _unexplained(builder, own, given)
    return figures.model_copy(update={"latent": latent, **counts})


def _unexplained(builder: Builder, own: Decisions, given: Chips) -> dict[str, int]:
    """Counts the chips that failed their own test, but none that the model knows."""
    unexplained = ~builder.chips.good & (evaluation.catching_tests(builder.chips, own) == NO_TEST)
    if builder.latent is not None:
        unexplained &= ~builder.latent
    if builder.parent:  # its own rejects are only presumed bad
        unexplained &= builder.chips.tester.bad
    gaps = unexplained & (own.reasons == Reason.no_measurement)
    # Excluding tests may leave a chip no score at all. That cannot be told from a die that was not
    # datalogged, unless every good one was.
    excluded = {test for test, _ in given.reading.settled} - set(builder.limits.tests)
    blank = given.own_verdicts.take(~given.measured)
    emptied = int(blank.bad.sum()) if excluded and not blank.good.any() else 0
    return {
        "unexplained": int(unexplained.sum()) + emptied,
        "stopped_by_gaps": int(gaps.sum()) + emptied,
    }
