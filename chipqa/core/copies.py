"""The one rule for when a datalog is another one again, or its beginning.

It goes by the records, and so holds however the files are named or packed. Each `Chips` here is
all the records of one datalog, in their order.
"""

import hashlib
from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from chipqa.core.arrays import Floats, Indices
from chipqa.core.identity import Coded, Datalog
from chipqa.core.specs import OPEN

if TYPE_CHECKING:
    from chipqa.core.chips import Chips

_NAMES = "lot", "wafer", "chip_id", "x", "y"
_FEWEST_TELLING = 10


def opening(records: "Chips") -> str:
    """The same for a datalog and its beginnings, and seldom for any other."""
    datalog, first = datalog_of(records), [records.identity[name][0] for name in _NAMES]
    # Another model has the tests in another order.
    scores = np.sort(records.scores[0][~np.isnan(records.scores[0])]).tolist()
    stated = datalog.started, datalog.step, datalog.sublot, datalog.earlier_runs
    return hashlib.sha256(repr((stated, first, scores)).encode()).hexdigest()[:32]


def datalog_of(records: "Chips") -> Datalog:
    datalog: Datalog = records.identity["datalog"][0]
    return datalog


def adds_nothing(part: "Chips", whole: "Chips") -> bool:
    """For two of one `opening`: whether the first is a copy of the second, or its beginning."""
    if not is_beginning(part, whole):
        return False
    return len(part) < len(whole) or _statements(part) <= _statements(whole)


def is_beginning(part: "Chips", whole: "Chips") -> bool:
    """Whether the records of `part` begin `whole`. A retest never reads just alike."""
    if len(part) > len(whole):
        return False
    tests = {test.name for test in part.tests} & {test.name for test in whole.tests}
    shared, datalog = shared_records(part, whole, tests), datalog_of(part)
    if shared == len(whole):
        return True
    if not (datalog.is_cut or part.measured[:shared].any()):
        return False
    if shared == len(part) - 1 and datalog.cut_within:
        return _is_cut_short(part, whole, tests)
    return shared == len(part)


def has_same_scores(one: "Chips", other: "Chips") -> bool:
    """Whether they are the same measurements, whatever the chips are called."""
    if len(one) != len(other) or datalog_of(one).started != datalog_of(other).started:
        return False
    pairs = _scores(one, other, {test.name for test in (*one.tests, *other.tests)}, slice(None))
    is_same = all(np.array_equal(ours, theirs, equal_nan=True) for ours, theirs in pairs)
    # A few chips may read alike by chance.
    return is_same and len(np.unique(one.scores[one.measured], axis=0)) >= _FEWEST_TELLING


def shared_records(one: "Chips", other: "Chips", tests: Collection[str]) -> int:
    """How many they start with that are the same, in these tests and in all else."""
    first = slice(min(len(one), len(other)))
    is_same = one.own_verdicts.bad[first] == other.own_verdicts.bad[first]
    for own, theirs in zip(_fields(one), _fields(other), strict=True):
        both = Coded.joined([own.take(first), theirs.take(first)]).codes.reshape(2, -1)
        is_same &= both[0] == both[1]
    for ours, others in _scores(one, other, tests, first):
        is_same &= (ours == others) | (np.isnan(ours) & np.isnan(others))
    return int(np.append(is_same, False).argmin())


def copies_among(records: "Chips") -> dict[Datalog, Datalog]:
    """Each datalog that adds nothing, with its original. Only a lot ties two files together."""
    alike, datalogs = defaultdict[str, list[Indices]](list), records.identity["datalog"]
    if len(datalogs.values) > 1:
        order = np.argsort(datalogs.codes, kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(datalogs.codes[order])) + 1):
            if datalogs[rows[0]] and records.identity["lot"][rows[0]]:
                alike[opening(records.take(rows[:1]))].append(rows)
    copies = dict[Datalog, Datalog]()
    for group in (group for group in alike.values() if len(group) > 1):
        files = sorted(map(records.take, group), key=lambda own: datalog_of(own).name)
        for part in reversed(files):
            others = (own for own in files if own is not part and datalog_of(own) not in copies)
            if whole := next((own for own in others if adds_nothing(part, own)), None):
                copies[datalog_of(part)] = datalog_of(whole)
    return copies


def _fields(records: "Chips") -> list[Coded]:
    return [*(records.identity[name] for name in (*_NAMES, "site", "retest")), records.bins]


def _scores(
    one: "Chips", other: "Chips", tests: Collection[str], rows: slice
) -> Iterator[tuple[Floats, Floats]]:
    columns = [{test.name: at for at, test in enumerate(own.tests)} for own in (one, other)]
    missing = np.full(len(one.scores[rows]), np.nan)
    for test in tests:
        ours, theirs = (
            own.scores[rows, at[test]] if test in at else missing
            for own, at in zip((one, other), columns, strict=True)
        )
        yield ours, theirs


def _is_cut_short(part: "Chips", whole: "Chips", tests: Collection[str]) -> bool:
    """Whether all that the part's last record has is the start of what the whole has there."""
    last = len(part) - 1
    fields = zip(_fields(part), _fields(whole), strict=True)
    cells = [(str(own[last]), str(full[last])) for own, full in fields if own[last] is not None]
    is_worse = part.own_verdicts.bad[last] and whole.own_verdicts.good[last]
    if is_worse and part.bins[last] is None and datalog_of(part).cut_within != "word":
        return False
    for own, full in _scores(part, whole, tests, slice(last, last + 1)):
        if not np.isnan(own[0]):
            cells.append((_digits(own[0]), _digits(full[0])))
    return all(full.startswith(own) for own, full in cells)


def _digits(score: float) -> str:
    """A score's digits alone, as `1.5e-06` may have been cut to `1.5`."""
    return np.format_float_positional(score).replace(".", "").strip("-0")


def _statements(records: "Chips") -> set[tuple[str, Any]]:
    """What a datalog says besides its records."""
    datalog = datalog_of(records)
    said = {name: getattr(datalog, name) for name in ("program", "revision", "part_type", "mode")}
    said |= vars(datalog.geometry) | {"is_closed": not datalog.is_cut or None}
    said |= {f"own {axis}": way for axis, way in datalog.own_axes.items()}
    said |= {f"test {test}": True for test in datalog.tests}
    said |= {f"limits {test}": own for test, own in datalog.tests.items() if own != OPEN}
    return {(name, value) for name, value in said.items() if value is not None}
