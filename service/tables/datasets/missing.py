"""Missing scores. Testers stop at a chip's first failure, so bad chips lack their later tests."""

from collections.abc import Mapping

import numpy as np

from service.errors import InputError
from service.model.arrays import Flags, Floats
from service.tables.chips import Labels, LeftOut
from service.text import counted, listed

_ENOUGH_BAD_CHIPS = 50


def choose_tests(scores: Mapping[str, Floats], labels: Labels) -> tuple[list[str], list[str]]:
    """As many tests as leave half of each class's measured chips, and notes on the others.

    A test left out lets the chips that fail only there be shipped, so chips are given up first.
    """
    measured = {test: np.isfinite(values) for test, values in scores.items()}
    if all(flags.all() for flags in measured.values()):
        return list(scores), []
    counts = {test: _by_class(flags, labels) for test, flags in measured.items()}
    good, bad = (max(1, *by_test) for by_test in zip(*counts.values(), strict=True))
    kept = labels.good | labels.bad
    chosen: set[str] = set()
    for test in sorted(
        scores, key=lambda test: -min(counts[test][0] / good, counts[test][1] / bad)
    ):
        good_left, bad_left = _by_class(kept & measured[test], labels)
        if not chosen or (good_left >= good / 2 and bad_left >= min(bad / 2, _ENOUGH_BAD_CHIPS)):
            chosen.add(test)
            kept = kept & measured[test]

    dropped = [test for test in scores if test not in chosen]
    reasons = {
        "no bad chip has a score there, as when a tester stops at the first failure": [
            test for test in dropped if not counts[test][1]
        ],
        "too few chips have a score there and in the tests used": [
            test for test in dropped if counts[test][1]
        ],
    }
    notes = [
        f"Left out {listed(tests)}: {reason}. The model cannot see failures there."
        for reason, tests in reasons.items()
        if tests
    ]
    return [test for test in scores if test in chosen], notes


def complete_chips(scores: Mapping[str, Floats], labels: Labels) -> tuple[Flags, list[LeftOut]]:
    """The labelled chips that have every score, and the others by the first that they lack."""
    kept = labels.good | labels.bad
    left_out = []
    for test, values in scores.items():
        lacking = kept & ~np.isfinite(values)
        if lacking.any():
            left_out.append(LeftOut(f"no score for {test}", *_by_class(lacking, labels)))
            kept &= ~lacking
    for kind, chips in (("good", labels.good), ("bad", labels.bad)):
        if not (kept & chips).any():
            having = {test: np.isfinite(values[chips]).sum() for test, values in scores.items()}
            blamed = [test for test, count in having.items() if count == 0]
            blamed = blamed or [test for test, count in having.items() if count < chips.sum()]
            raise InputError(
                f"none of the {counted(int(chips.sum()), kind + ' chip')} has a score for "
                f"{'all of ' * (len(blamed) > 1)}{listed(blamed, 30)}, so none is left to learn "
                "from; choose other tests with --tests, or have the tester go on after a failure"
            )
    return kept, left_out


def _by_class(chips: Flags, labels: Labels) -> tuple[int, int]:
    return int(np.count_nonzero(chips & labels.good)), int(np.count_nonzero(chips & labels.bad))
