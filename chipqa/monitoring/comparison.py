"""Two models on the same chips: where they differ, and which makes fewer mistakes."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain
from math import isnan
from typing import Any

import numpy as np
import sqlalchemy as sql
from numpy.typing import NDArray

from chipqa.core.binomial import sign_test
from chipqa.core.chips import Chips
from chipqa.core.errors import InputError
from chipqa.core.identity import Coded
from chipqa.core.specs import NO_TEST, TestSpec
from chipqa.files.options import Expected, ReadOptions, Source
from chipqa.log.query import MAX_DECISIONS, to_datetime
from chipqa.log.search import Chosen, chips_of
from chipqa.model.datalogs import decide_chips
from chipqa.model.decision import DECISIONS, REASONS, Decisions, Reason
from chipqa.store.artifact import Artifact
from chipqa.wafer.screening import Runs, screen

_SCORES_AT_ONCE = 2**22
_SIGNIFICANCE = 0.05
_BY_LIMITS = Reason.out_of_spec, Reason.no_measurement
_OUTCOMES = None, "good", "bad"


def shared_tests(a: Artifact, b: Artifact) -> list[TestSpec]:
    """The tests that either version knows."""
    from chipqa.files.units import same_unit

    tests = {test.name: test for test in a.tests}
    for test in b.tests:
        unit = tests.setdefault(test.name, test).unit
        if not unit:
            tests[test.name] = test
        elif test.unit and not same_unit(unit, test.unit):
            raise InputError(
                f"the versions take {test.name} in {unit} and in {test.unit}, "
                "so the same scores cannot serve both"
            )
    return list(tests.values())


def compare_files(a: Artifact, b: Artifact, source: Source, options: ReadOptions) -> dict[str, Any]:
    from chipqa.files.reading import read_to_decide

    required = {*a.model.required, *b.model.required}
    chips = read_to_decide(source, Expected(shared_tests(a, b), required, b.training), options)
    return _compare(a, b, [chips], chips.reading.notes)


def compare_logged(
    connection: sql.Connection, chosen: Chosen, a: Artifact, b: Artifact
) -> dict[str, Any]:
    """A chip that has no id is called by when it was decided."""
    tests, parts = shared_tests(a, b), chosen.parts(connection, "block", "time", "chip_id")
    if _screens(a, b):  # no wafer may be split
        parts = iter([[list(chain(*own)) for own in zip(*parts, strict=True)]])

    def chips(ids: list[int], *columns: list[Any]) -> Chips:
        called = Coded.of(
            chip_id or f"{to_datetime(time).isoformat()}#{number - block}"
            for number, block, time, chip_id in zip(ids, *columns, strict=True)
        )
        found = chips_of(connection, ids, tests).take(slice(None, None, -1))
        return replace(found, identity=found.identity.with_fields(chip_id=called))

    size = MAX_DECISIONS if _screens(a, b) else max(1, _SCORES_AT_ONCE // len(tests))
    each = (
        chips(*(own[n : n + size] for own in p))
        for p in parts
        if p
        for n in range(0, len(p[0]), size)
    )
    return _compare(a, b, each, [])


def _screens(*versions: Artifact) -> bool:
    return any(version.wafer_step.reads_scores for version in versions)


def _compare(
    a: Artifact, b: Artifact, parts: Iterable[Chips], notes: Sequence[str]
) -> dict[str, Any]:
    """The chips' first tests are the `shared_tests`."""
    tests = [test.name for test in shared_tests(a, b)]
    column = {test: at for at, test in enumerate(tests)}
    counts = np.zeros((len(_OUTCOMES), 2, 2), np.int64)  # by outcome, whether A accepts, and B
    changes, sent = [], np.zeros(len(tests), np.bool_)
    of_latent: list[NDArray[np.int64]] = []
    for chips in parts:
        names, scores = chips.ids, chips.scores[:, : len(tests)]
        for_a, for_b = chips.with_tests_first(a.tests), chips.with_tests_first(b.tests)
        old, new = _decide(a, for_a), _decide(b, for_b)
        outcomes = np.select([chips.good, chips.bad], [1, 2])  # positions in _OUTCOMES
        accepts = np.array([old.accepted, new.accepted], np.intp)
        # As in training and `score`, a chip with no score at all is no model's mistake.
        missing = np.isnan(scores)
        np.add.at(counts, (np.where(missing.all(axis=1), 0, outcomes), *accepts), 1)
        sent |= ~missing.all(axis=0)
        # With no verdict of its own, a chip passed if it is within either version's limits.
        in_spec = ~(np.isin(old.reasons, _BY_LIMITS) & np.isin(new.reasons, _BY_LIMITS))
        if (latent := chips.latent(in_spec)) is not None:
            of_latent.append(np.zeros((2, 2), np.int64))
            np.add.at(of_latent[-1], tuple(accepts[:, latent & chips.measured]), 1)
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
        "latent": _mistakes(np.sum(of_latent, axis=0)) if of_latent else None,
        "escapes": _mistakes(of_bad),
        "overkill": _mistakes(np.flip(of_good)),
        "unknown_newly_accepted": int(unknown[0, 1]),
    }
    both_steps = ["Both steps are compared. The wafer step needs whole wafers or lots."]
    return {
        "a": a.version,
        "b": b.version,
        "chips": int(counts.sum()),
        "accept_to_reject": int(counts[:, 1, 0].sum()),
        "reject_to_accept": int(counts[:, 0, 1].sum()),
        "outcomes": known if counts[1:].any() else None,
        "changes": changes,
        "never_measured": {
            side: [test for test in model.required if not sent[column[test]]]
            for side, model in (("a", a.model), ("b", b.model))
        },
        "notes": [*notes, *(both_steps if _screens(a, b) else ())],
    }


def _decide(version: Artifact, chips: Chips) -> Decisions:
    """Both steps' decisions: by the scores, or by the tester's word for a chip that has none."""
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
    """Compares A's and B's mistakes by a sign test, from a 2 x 2 table of who errs."""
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
