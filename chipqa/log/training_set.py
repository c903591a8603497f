"""Logged chips and their outcomes, as chips to train on."""

from collections import Counter
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import sqlalchemy as sql

from chipqa.core.arrays import Codes, Flags, Floats, Indices
from chipqa.core.chips import Chips, Reading
from chipqa.core.errors import InputError, parameter
from chipqa.core.specs import has_any_score
from chipqa.core.text import counted, percent
from chipqa.core.verdicts import Verdicts
from chipqa.log.database import Database
from chipqa.log.query import DecisionQuery
from chipqa.log.results import Verdict
from chipqa.log.search import Chosen, chips_of
from chipqa.model.decision import ACCEPTS, Reason
from chipqa.store.artifact import Artifact
from chipqa.store.repository import Repository
from chipqa.training.inheritance import Parent, inherited_options
from chipqa.training.options import Options

_NEARLY_ALL = 0.9  # of the accepted chips have an outcome: then the rejects are not thinned
_ENOUGH_GOOD_REJECTS = 10  # for the outcomes of rejects to be better evidence than the old training


class _Survey(NamedTuple):
    """A few bytes of each logged chip, oldest first, by which to choose those to load."""

    ids: Indices
    reasons: Codes  # as the chip step logged it
    screened: Flags  # the wafer step rejected it
    again: Codes  # by the deciding version, from its scores alone
    measured: Flags
    failed: Flags  # by its tester, or by a limit
    verdicts: Codes


def logged_training_set(
    database: Database,
    query: DecisionQuery,
    repository: Repository,
    options: Options,
    *,
    unlisted_good: bool,
) -> tuple[Chips, Options, Parent]:
    """A reject is bad unless it passed its tester and has a good outcome."""
    with database.reading() as connection:
        chosen = Chosen.chips(connection, query)
        deciding = _deciding_version(connection, chosen, repository)
        survey = _survey(connection, chosen, deciding)
        good, presumed, kept, notes = _choose(survey, deciding, unlisted_good)
        # A screen compares each die with its whole wafer, those with no outcome too.
        loaded = kept | options.screens_wafers
        chips = chips_of(connection, survey.ids[loaded].tolist(), deciding.tests)
        # The new version has the same limits and required tests, which stop those chips as before.
        by_limits = np.isin(survey.again, (Reason.out_of_spec, Reason.no_measurement))
        stopped = ~ACCEPTS[survey.again] & ~by_limits & ~good
        others = chips_of(connection, survey.ids[stopped & ~kept].tolist(), deciding.tests).scores

    sample = _stopped_in_training(deciding, proven_good=int((~ACCEPTS[survey.again] & good).sum()))
    others = np.vstack([others, sample])
    every = np.vstack([chips.scores[(stopped & kept)[loaded]], others])
    parent = Parent(deciding.model, deciding.wafer_step, every, others)

    # A reject with no outcome did not fail later, so it counts with those that failed their test.
    failed, measured = (survey.failed | presumed)[loaded], survey.measured[loaded]
    tester = deciding.model.tester.verdicts(chips.tester, chips.bins.only(~chips.tester.given))
    stated = deciding.training
    chips = replace(
        chips,
        tester=tester,
        label=Verdicts(~failed & (measured | tester.good), failed, stated.label, stated.accept),
        later=Verdicts(good[loaded], measured & (kept & ~good)[loaded], "outcome", "good"),
        reading=Reading(
            notes=notes,
            label_position=stated.label_position,
            layout=stated.layout,
            found_layout=stated.found_layout,
        ),
    )
    return chips, inherited_options(options, stated.options), parent


def _deciding_version(
    connection: sql.Connection, chosen: Chosen, repository: Repository
) -> Artifact:
    """The live version if it decided any of the chips, or else the one that decided most."""
    chips = Counter[str]()
    for _, versions in chosen.parts(connection, "version"):
        chips.update(versions)
    if not chips:
        raise InputError(
            f"no logged chip of model {repository.name!r} matches; check {parameter('name')}, "
            f"{parameter('lot')}, {parameter('since')}, {parameter('until')} and "
            "CHIPQA_DECISION_LOG"
        )
    live = repository.readable_live_version()
    return repository.load(live if live in chips else chips.most_common(1)[0][0])


def _survey(connection: sql.Connection, chosen: Chosen, deciding: Artifact) -> _Survey:
    parts: list[Any] = []
    model = deciding.model
    found = chosen.scored(connection, model.tests, "reason", "final_reason", "passed", "verdict")
    for scores, (ids, own, final, passed, outcomes) in found:
        reasons, again = np.array(own, np.uint8), model.decide(scores).reasons
        screened = ACCEPTS[reasons] & ~ACCEPTS[final]
        failed = np.isin(reasons, (Reason.out_of_spec, Reason.tester_fail))
        failed |= (again == Reason.out_of_spec) | (np.array(passed, np.float64) == 0)
        measured, verdicts = has_any_score(scores), np.array(outcomes, np.uint8)
        parts.append((np.array(ids), reasons, screened, again, measured, failed, verdicts))
    return _Survey(*(np.concatenate(part)[::-1] for part in zip(*parts, strict=True)))


def _choose(
    survey: _Survey, deciding: Artifact, unlisted_good: bool
) -> tuple[Flags, Flags, Flags, list[str]]:
    """The good chips; the rejects that are presumed bad; all that are kept; and notes on that."""
    reasons, screened, again = survey.reasons, survey.screened, survey.again
    measured, failed, verdicts = survey.measured, survey.failed, survey.verdicts
    if not verdicts.any():
        raise InputError(
            f"none of the {counted(len(verdicts), 'logged chip')} has an outcome; add them with "
            "`chipqa outcomes add FILE` or POST /outcomes"
        )
    rejected, unknown = ~(ACCEPTS[reasons] & ACCEPTS[again]), measured & (verdicts == Verdict.none)
    # A die that the wafer step stopped never shipped, and its own scores show nothing wrong.
    untold = unknown & ~rejected & screened
    unlisted = unknown & ~rejected & ~screened
    good = measured & ((verdicts == Verdict.good) | (unlisted & unlisted_good)) & ~failed
    if not good.any():
        raise InputError(
            "no logged chip has a good outcome; if the outcomes list only failures, as returns do, "
            f"add {parameter('unlisted', 'good')}"
        )

    pending = unlisted & ~good
    share = 1 - int(pending.sum()) / max(1, int((measured & ~rejected & ~untold).sum()))
    # Or the rejects would pass for more of the bad chips than they are.
    drawn = np.random.default_rng(0).random(len(good)) < (share if share < _NEARLY_ALL else 1)
    presumed = unknown & rejected & drawn
    kept = good | presumed | (measured & ~unknown)
    if deciding.model.fitted and not (kept & ~good & (again != Reason.out_of_spec)).any():
        raise InputError(
            "every logged chip in spec is good, so they have nothing to teach version "
            f"{deciding.version}; retrain when the outcomes include failures"
        )
    notes = [
        f"The limits, units and required tests are those of version {deciding.version}. What it "
        "rejected stays rejected, unless an outcome shows that the chip was good.",
        f"Counted as bad: {counted(int(presumed.sum()), 'reject')} with no outcome.",
    ]
    if pending.any():
        thinned = f", and kept {percent(share)} of such rejects to match"
        thinned = thinned if share < _NEARLY_ALL else ""
        notes.append(
            f"Left out {counted(int(pending.sum()), 'accepted chip')} with no outcome{thinned}."
        )
    if untold.any():
        count = counted(int(untold.sum()), "reject")
        notes.append(f"Left out {count} of the wafer step with no outcome.")
    return good, presumed, kept | (~measured & drawn), notes


def _stopped_in_training(deciding: Artifact, proven_good: int) -> Floats:
    """The log may hold few of the chips that the version rejects; its own sample has more."""
    sample = deciding.sample_scores[np.logical_not(deciding.sample.good)]
    if proven_good >= _ENOUGH_GOOD_REJECTS:
        return sample[:0]
    return sample[~deciding.model.decide(sample).accepted]
