"""Logged chips and their outcomes, as chips to train on."""

from collections import Counter

import numpy as np

from chipqa.core.arrays import Floats
from chipqa.core.chips import Chips, Reading
from chipqa.core.errors import InputError, parameter
from chipqa.core.identity import Identity
from chipqa.core.text import counted, percent
from chipqa.core.verdicts import Verdicts
from chipqa.log.database import Database
from chipqa.log.latest import latest_chips, latest_decisions
from chipqa.log.query import DecisionQuery
from chipqa.model.decision import ACCEPTS, Reason
from chipqa.store.artifact import Artifact
from chipqa.store.repository import Repository
from chipqa.training.inheritance import Parent

_FIELDS = "chip_id", "lot", "wafer", "site", "x", "y"
_NEARLY_ALL = 0.9  # of the accepted chips have an outcome: then the rejects are not thinned
_ENOUGH_GOOD_REJECTS = 10  # for the outcomes of rejects to be better evidence than the old training


def deciding_version(database: Database, query: DecisionQuery, repository: Repository) -> Artifact:
    """The live version if it decided any of the chips, or else the one that decided most."""
    chips = Counter[str]()
    for record, positions in latest_decisions(database, query, None):
        chips[record.version] += len(positions)
    if not chips:
        raise InputError(
            f"no logged chip of model {repository.name!r} matches; check {parameter('name')}, "
            f"{parameter('lot')}, {parameter('since')}, {parameter('until')} and "
            "CHIPQA_DECISION_LOG"
        )
    live = repository.readable_live_version()
    return repository.load(live if live in chips else chips.most_common(1)[0][0])


def logged_training_set(
    database: Database, query: DecisionQuery, deciding: Artifact, *, unlisted_good: bool
) -> tuple[Chips, Parent]:
    """A reject is bad unless it was in spec and has a good outcome."""
    parts, columns = [], {field: list[object]() for field in _FIELDS}
    for block in latest_chips(database, query):
        parts.append((block.scores(deciding.model.tests), block.reasons, block.good, block.bad))
        for field, values in columns.items():
            values += block.identity(field)
    # Oldest first, as a datalog has them.
    scores, reasons, good, bad = (np.concatenate(part)[::-1] for part in zip(*parts, strict=True))
    again = deciding.model.decide(scores).reasons
    measured, rejected = ~np.isnan(scores).all(axis=1), ~ACCEPTS[reasons] | (again > 0)
    if not (good | bad).any():
        raise InputError(
            f"none of the {counted(len(scores), 'logged chip')} has an outcome; add them with "
            "`chipqa outcomes add FILE` or POST /outcomes"
        )
    unknown = measured & ~(good | bad)
    good = measured & (good | (unknown & ~rejected & unlisted_good)) & (again != Reason.out_of_spec)
    if not good.any():
        raise InputError(
            "no logged chip has a good outcome; if the outcomes list only failures, as returns do, "
            f"add {parameter('unlisted', 'good')}"
        )

    pending = unknown & ~rejected & ~good
    share = 1 - int(pending.sum()) / max(1, int((measured & ~rejected).sum()))
    presumed = unknown & rejected
    if share < _NEARLY_ALL:  # or the rejects would pass for more of the bad chips than they are
        presumed &= np.random.default_rng(0).random(len(scores)) < share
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
        thinned = f", and kept {percent(share)} of such rejects to match" * (share < _NEARLY_ALL)
        notes.append(
            f"Left out {counted(int(pending.sum()), 'accepted chip')} with no outcome{thinned}."
        )
    label = deciding.training
    chips = Chips.of(
        deciding.tests,
        scores,
        identity=Identity.of(
            len(scores), **{field: cells[::-1] for field, cells in columns.items()}
        ),
        label=Verdicts(good, measured & ~good, label.label, label.accept),
        reading=Reading(notes=notes, label_position=label.label_position, layout=label.layout),
    ).take(kept | ~measured)
    stopped = (again > 0) & ~good
    sample = _stopped_in_training(deciding, proven_good=int(((again > 0) & good).sum()))
    every, others = (np.vstack([scores[rows], sample]) for rows in (stopped, stopped & ~kept))
    return chips, Parent(deciding.model, every, others)


def _stopped_in_training(deciding: Artifact, proven_good: int) -> Floats:
    """The log may hold few of the chips that the version rejects; its own sample has more."""
    sample = deciding.sample_scores[np.logical_not(deciding.sample.good)]
    if proven_good >= _ENOUGH_GOOD_REJECTS:
        return sample[:0]
    return sample[~deciding.model.decide(sample).accepted]
