"""Two models on the same chips: where they differ, and which makes fewer mistakes."""

from collections.abc import Iterable, Sequence
from math import isnan
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chipqa.core.binomial import sign_test
from chipqa.core.chips import Chips
from chipqa.core.specs import NO_TEST
from chipqa.model.datalogs import decide_chips
from chipqa.model.decision import DECISIONS, REASONS, Decisions, Reason
from chipqa.store.artifact import Artifact
from chipqa.wafer.screening import Runs, screen

_SIGNIFICANCE = 0.05
_BY_LIMITS = Reason.out_of_spec, Reason.no_measurement
_OUTCOMES = None, "good", "bad"


def compare_models(
    a: Artifact, b: Artifact, tests: Sequence[str], parts: Iterable[Chips]
) -> dict[str, Any]:
    """The chips' first tests are `tests`, among which are all that either model knows.

    For a version that screens, no wafer may be split between the `parts`.
    """
    column = {test: at for at, test in enumerate(tests)}
    counts = np.zeros((len(_OUTCOMES), 2, 2), np.int64)  # by outcome, whether A accepts, and B
    changes, sent = [], np.zeros(len(tests), np.bool_)
    of_latent: list[NDArray[np.int64]] = []
    for chips in parts:
        names, scores = chips.ids, chips.scores[:, : len(tests)]
        for_a, for_b = chips.with_tests_first(a.tests), chips.with_tests_first(b.tests)
        old, new = _decide(a, for_a), _decide(b, for_b)
        outcomes = chips.good + 2 * chips.bad
        cells = 4 * outcomes + 2 * old.accepted + new.accepted
        # As in training and `score`, a chip with no score at all is no model's mistake.
        missing = np.isnan(scores)
        cells[missing.all(axis=1)] %= 4
        sent |= ~missing.all(axis=0)
        counts += np.bincount(cells, minlength=counts.size).reshape(counts.shape)
        # With no verdict of its own, a chip passed if it is within either version's limits.
        in_spec = ~(np.isin(old.reasons, _BY_LIMITS) & np.isin(new.reasons, _BY_LIMITS))
        if (latent := chips.latent(in_spec)) is not None:
            of_latent.append(np.bincount(cells[latent & chips.measured] % 4, minlength=4))
        changes += [
            {
                "chip_id": names[at],
                "a": _decision(for_a, old, at),
                "b": _decision(for_b, new, at),
                "outcome": _OUTCOMES[outcomes[at]],
            }
            for at in np.flatnonzero(old.accepted != new.accepted).tolist()
        ]
    unknown, of_good, of_bad = counts
    known = {
        "latent": _mistakes(np.sum(of_latent, axis=0).reshape(2, 2)) if of_latent else None,
        "escapes": _mistakes(of_bad),
        "overkill": _mistakes(np.flip(of_good)),
        "unknown_newly_accepted": int(unknown[0, 1]),
    }
    return {
        "chips": int(counts.sum()),
        "accept_to_reject": int(counts[:, 1, 0].sum()),
        "reject_to_accept": int(counts[:, 0, 1].sum()),
        "outcomes": known if counts[1:].any() else None,
        "changes": changes,
        "never_measured": {
            side: [test for test in model.required if not sent[column[test]]]
            for side, model in (("a", a.model), ("b", b.model))
        },
    }


def _decide(version: Artifact, chips: Chips) -> Decisions:
    """By the scores, or by the tester's word for a chip that has none; and by the wafer step."""
    model = version.model
    decisions, unmeasured = decide_chips(model, chips, by_scores_alone=True), ~chips.measured
    trusted = decide_chips(model, chips.take(unmeasured)).accepted
    decisions.reasons[np.flatnonzero(unmeasured)[trusted]] = Reason.tester_pass
    if version.wafer_step.reads_scores:
        screening = screen(Runs.of(model, version.wafer_step, chips))
        at = screening.rules.given
        rejects = screening.decisions.take(at)
        decisions.reasons[at], decisions.probabilities[at], decisions.failed_tests[at] = rejects
    return decisions


def _decision(chips: Chips, decisions: Decisions, at: int) -> dict[str, Any]:
    reason, probability, failed_test = decisions.of_chip(at)
    return {
        "decision": DECISIONS[reason],
        "reason": REASONS[reason],
        "probability": None if isnan(probability) else probability,
        "failed_test": None if failed_test == NO_TEST else chips.tests[failed_test].name,
    }


def _mistakes(counts: NDArray[np.int64]) -> dict[str, Any]:
    """From the chips by whether A errs, and B. Only those on which they differ are evidence."""
    (_, only_b), (only_a, both) = counts.tolist()
    p_value = sign_test(only_a, only_b)
    return {
        "of": int(counts.sum()),
        "a": only_a + both,
        "b": only_b + both,
        "fewer": None if only_a == only_b else "a" if only_a < only_b else "b",
        "p_value": p_value,
        "beyond_chance": p_value < _SIGNIFICANCE,
    }
