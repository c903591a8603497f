"""Chips, as every part of chipqa passes them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from chipqa.core.arrays import Flags, Floats, Indices, Rows
from chipqa.core.copies import copies_among
from chipqa.core.identity import NONE, Coded, Identity, numbered
from chipqa.core.runs import Standing, in_turn, standing
from chipqa.core.same_chip import has_place, is_die, is_marked
from chipqa.core.specs import ABSENT, NO_TEST, TestSpec, has_any_score
from chipqa.core.text import counted, listed
from chipqa.core.verdicts import Verdicts


class SourceFile(NamedTuple):
    name: str
    sha256: str


@dataclass(frozen=True)
class Reading:
    """How some chips were read: what the user stated, and what was chosen for them."""

    files: Sequence[SourceFile] = ()
    notes: Sequence[str] = ()  # sentences for a summary
    objections: Sequence[str] = ()  # to the files' limits, to follow "Held back because"
    unlabelled: str | None = None  # why they have no label
    has_no_label: bool = False  # no column could be one, as against one that is unclear
    label_position: int | None = None  # in a file with no header, from 0
    layout: Mapping[str, Any] | None = None  # what the user stated of it, as plain data
    found_layout: Mapping[str, Any] | None = None  # the rest of it
    id_column: str | None = None
    bin_column: str | None = None
    named: tuple[str, ...] = ()  # the tests that are to be fitted and required
    settled: frozenset[tuple[str, str]] = frozenset()  # (test, side), given or excluded by the user
    joined: dict[str, int] | None = None  # later verdicts: matched, unmatched and conflicting
    step: str | None = None  # the user's name for their test step


class Origin(NamedTuple):
    """How to read chips again, as a file is read a little differently for a model."""

    read: Callable[[Any], "Chips"]
    total: int  # of the chips that were read
    rows: Indices  # these chips among those
    checksums: NDArray[np.uint64]  # of each one's scores, which a user may edit


class Retests(NamedTuple):
    """All the records of the chips that have several: in turn, with the one that stands last."""

    records: "Chips"
    chips: Indices  # for each, the position of its chip
    positions: Indices  # where each stood among all records


@dataclass(frozen=True, eq=False, repr=False)
class Chips:
    """A row for each chip; or, until `last_results`, for each time that one was tested."""

    tests: Sequence[TestSpec]
    scores: Floats  # (chips, tests), with NaN for missing
    identity: Identity
    tester: Verdicts  # by its flags, or by a bin where the good one is known
    flagged: Indices  # the first test that the tester marked as failed, or NO_TEST
    bins: Coded  # the label where that is a bin, and else the hard bin
    soft_bins: Coded
    label: Verdicts  # the files' own
    later: Verdicts | None = None  # the label joined with later verdicts: bad if either is
    reading: Reading = Reading()
    retests: Retests | None = None
    origin: Origin | None = field(default=None, init=False)  # which only `take` passes on

    @classmethod
    def of(cls, tests: Sequence[TestSpec], scores: Floats, **fields: Any) -> Self:
        """Chips with these scores, of which nothing else is known but these fields."""
        count = len(scores)
        unknown, no_bins = Verdicts.unknown(count), Coded.repeated(None, count)
        unflagged = np.broadcast_to(np.intp(NO_TEST), count)
        blank = cls(
            tests,
            scores,
            Identity(count),
            tester=unknown,
            flagged=unflagged,
            bins=no_bins,
            soft_bins=no_bins,
            label=unknown,
        )
        return replace(blank, **fields)

    def __len__(self) -> int:
        return len(self.scores)

    def __repr__(self) -> str:
        labels = f", {self.good.sum():,} good and {self.bad.sum():,} bad"
        labels = labels if self.truth.column else ""
        tests = f"{counted(len(self.tests), 'test')}: {listed(map(str, self.tests))}"
        return "\n".join([f"{counted(len(self), 'chip')}{labels}; {tests}", *self.reading.notes])

    @property
    def truth(self) -> Verdicts:
        """What a model is trained on and judged by."""
        return self.label if self.later is None else self.later

    @property
    def good(self) -> Flags:
        return self.truth.good

    @property
    def bad(self) -> Flags:
        return self.truth.bad

    @property
    def own_verdicts(self) -> Verdicts:
        """All that the chips' own files say of them, whether in flags, a bin or a plain label."""
        return self.label | self.tester

    @property
    def measured(self) -> Flags:
        return has_any_score(self.scores)

    @property
    def ids(self) -> Coded:
        """The chips' own ids or, in a datalog that has none, their positions from 1."""
        ids, datalogs = self.identity["chip_id"], self.identity.codes("datalog") + 1
        unnamed = (np.bincount(datalogs, ids.given) == 0)[datalogs]
        if not unnamed.any():
            return ids
        positions = list(map(str, range(1, len(self) + 1)))
        return Coded.of(np.where(unnamed, positions, np.array(ids.tolist(), object)).tolist())

    def latent(self, in_spec: Flags) -> Flags | None:
        """The chips that passed their tester and failed later. None without later verdicts.

        A chip with no verdict of its own passed if it is in spec.
        """
        own = self.own_verdicts
        return None if self.later is None else self.bad & (own.good | (in_spec & ~own.bad))

    def take(self, chips: Rows) -> Self:
        taken = replace(
            self,
            scores=self.scores[chips],
            identity=self.identity.take(chips),
            tester=self.tester.take(chips),
            flagged=self.flagged[chips],
            bins=self.bins.take(chips),
            soft_bins=self.soft_bins.take(chips),
            label=self.label.take(chips),
            later=None if self.later is None else self.later.take(chips),
            retests=self._retests_of(chips),
        )
        if origin := self.origin:
            own = origin._replace(rows=origin.rows[chips], checksums=origin.checksums[chips])
            object.__setattr__(taken, "origin", own)
        return taken

    def _retests_of(self, chips: Rows) -> Retests | None:
        if self.retests is None:
            return None
        records, old, positions = self.retests
        moved, taken = np.full(len(self), NONE), np.arange(len(self))[chips]
        moved[taken] = np.arange(len(taken))
        kept = moved[old] != NONE
        return Retests(records.take(kept), moved[old[kept]], positions[kept])

    def retests_or_empty(self) -> Retests:
        if self.retests:
            return self.retests
        nothing = np.empty(0, np.intp)
        return Retests(self.take(nothing), nothing, nothing)

    def with_retests(self, change: Callable[["Chips"], "Chips"]) -> "Chips":
        """Changed alike in the results that stand and in the others."""
        retests = self.retests and self.retests._replace(records=change(self.retests.records))
        return replace(change(self), retests=retests)

    def noting(self, *notes: str) -> Self:
        return replace(self, reading=replace(self.reading, notes=[*self.reading.notes, *notes]))

    def with_tests_first(self, tests: Sequence[TestSpec]) -> "Chips":
        """The chips with these tests first, ABSENT where they lack one, and then the others."""
        return self.with_retests(lambda chips: chips._reordered(tests))

    def _reordered(self, tests: Sequence[TestSpec]) -> Self:
        positions = {test.name: at for at, test in enumerate(self.tests)}
        first = [positions.pop(test.name, NO_TEST) for test in tests]
        order = np.array([*first, *positions.values()], np.intp)
        if first == list(range(len(first))):
            return self
        scores = self.scores.take(order, axis=1)
        scores[:, order == NO_TEST] = ABSENT
        moved = np.full(len(self.tests) + 1, NO_TEST)
        moved[order[order != NO_TEST]] = np.flatnonzero(order != NO_TEST)
        others = (self.tests[at] for at in positions.values())
        return replace(self, tests=[*tests, *others], scores=scores, flagged=moved[self.flagged])

    def last_results(self, rejected: Callable[[Self], Flags] | None = None) -> Self:
        """Each chip once, from all but the datalogs that are copies of others.

        `rejected` gives the records that a model rejects, if they are read for one.
        """
        own, copies = self, copies_among(self)
        if copies:
            notes = (
                f"Left out {a.name}, which adds nothing to {b.name}." for a, b in copies.items()
            )
            own = self.take(~self.identity["datalog"].where(copies.__contains__)).noting(*notes)
        identity, failed = own.identity, own.own_verdicts.bad
        stands = standing(identity, failed, lambda: rejected(own) if rejected else failed)
        return own.noting(*_retest_notes(identity, failed, stands.records[stands.chips])).by(stands)

    def by(self, stands: Standing) -> Self:
        """Each chip by the record that stands, with its `retests`, and with no placeholder."""
        placed = has_place(self.identity, self.own_verdicts.bad)
        places = {axis: self.identity[axis].only(placed) for axis in "xy" if axis in self.identity}
        chips, retests = replace(self, identity=self.identity.with_fields(**places)), None
        if len(stands.records) < len(self):
            positions = in_turn(self.identity)
            positions = positions[np.bincount(stands.chips)[stands.chips[positions]] > 1]
            is_standing = stands.records[stands.chips[positions]] == positions
            positions = positions[np.argsort(is_standing, kind="stable")]
            retests = Retests(chips.take(positions), stands.chips[positions], positions)
            chips = chips.take(stands.records)
        unmarked = chips.identity.with_fields(retest=Coded.repeated(None, len(chips)))
        return replace(chips, identity=unmarked, retests=retests)


def _retest_notes(identity: Identity, failed: Flags, last: Indices) -> Iterator[str]:
    datalogs = identity["datalog"]
    superseded = (last != np.arange(len(last))) & datalogs.given
    for code in np.unique(datalogs.codes[superseded]).tolist():
        own = datalogs.codes == code
        yield (
            f"A retested part counts once, by the result that stands: the {own.sum():,} part "
            f"records of {datalogs.values[code].name} leave "
            f"{counted(int((own & ~superseded).sum()), 'chip')}."
        )
    packaged = ~is_die(identity, failed)
    if not is_marked(identity)[packaged].any():
        return
    runs = numbered(datalogs.map(lambda d: (d.step, d.sublot)).codes, identity.codes("lot"))
    merged = datalogs.codes[last[superseded & (datalogs.codes != datalogs.codes[last])]]
    for code, datalog in enumerate(datalogs.values):
        own = packaged & (datalogs.codes == code)
        if datalog.earlier_runs and code not in merged and np.isin(runs[~own], runs[own]).any():
            yield (
                f"{datalog.name} is a retest, but not all its ids are those of parts that had "
                "failed, so they may have been given anew. Both tests of each part are kept."
            )
