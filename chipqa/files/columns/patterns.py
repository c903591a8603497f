"""Patterns in a column's values that no measurement has."""

import numpy as np
import pyarrow as pa

from chipqa.core.arrays import Floats, Indices
from chipqa.core.verdicts import Verdicts
from chipqa.files.names import key
from chipqa.files.table import Column, Table
from chipqa.model.decision import DECISIONS, REASONS

SAMPLE_CHIPS = 2_000  # enough to see a pattern

_ENOUGH_CHIPS = 20  # fewer values may rise or differ by chance
_LARGEST_COUNT = 2.0**64
_UNIX_TIMES = (1e9, 4.3e9)  # in seconds: from 2001 until 32 bits run out
_ALWAYS = {"probability", "failed test"}
_BESIDE_A_DECISION = {"decision", "reason", "threshold", "model", "version", "scores"}


def is_whole(values: Floats) -> bool:
    """Whether the finite ones are whole numbers."""
    return not (np.floor(values) < values).any()


def counts_chips(values: Floats, fewest: int = 5) -> bool:
    """Serial numbers in any order, or sites in turn."""
    values = values[:SAMPLE_CHIPS]
    if len(values) < fewest or not is_whole(values) or np.abs(values).max() > _LARGEST_COUNT:
        return False
    steps = np.diff(values)
    if (steps == 1).all() and (len(steps) or values[0] > 0):
        return True
    if len(values) < _ENOUGH_CHIPS:
        return False
    distinct = len(np.unique(values))
    return bool(
        max(np.mean(steps == 1), np.mean(steps == -1)) > 0.6
        or (distinct == len(values) and np.ptp(values) < 1.5 * len(values))
        or (steps[0] != 0 and (steps == steps[0]).all())
    )


def touchdowns(sites: Floats) -> Floats:
    """A number for each chip's touchdown, in which the sites come in rising order."""
    return np.cumsum(np.append(0.0, sites[1:] <= sites[:-1]))


def is_settled_by(values: Floats, groups: Floats) -> bool:
    """Whether the chips of each group have one value, which many groups do not share."""
    values, groups = values[:SAMPLE_CHIPS], groups[:SAMPLE_CHIPS]
    known = np.flatnonzero(np.isfinite(values) & np.isfinite(groups))
    _, first, group = np.unique(groups[known], return_index=True, return_inverse=True)
    values, repeats = values[known], len(known) - len(first)
    if repeats < _ENOUGH_CHIPS or (values != values[first][group]).any():
        return False
    usual = np.unique(values, return_counts=True)[1].max()
    return bool(repeats * (1 - usual / len(values)) >= _ENOUGH_CHIPS / 2)


def keeps_rising(values: Floats, fewest_rises: int) -> bool:
    """Whether values rise as a clock's do. Sites and retests may put a tenth out of order."""
    rises, falls = int((values[1:] > values[:-1]).sum()), int((values[1:] < values[:-1]).sum())
    return len(values) >= _ENOUGH_CHIPS and rises >= max(fewest_rises, 10 * falls)


def could_be_unix_times(values: Floats) -> bool:
    """Whether the first value is a Unix time, in seconds or their thousandths and so on."""
    first = values[np.isfinite(values).argmax()]
    return any(_UNIX_TIMES[0] < first / scale < _UNIX_TIMES[1] for scale in (1, 1e3, 1e6, 1e9))


def restates_label(values: Floats, labels: Verdicts) -> bool:
    """Whether all good chips have one value and no bad chip has it, as with a bin."""
    good, bad = values[labels.good], values[labels.bad]
    if not (len(good) > 2 and np.isfinite(bad).any()):
        return False
    return bool((good == good[0]).all() and (bad != good[0]).all())


def flags_failures(values: Floats, labels: Verdicts) -> bool:
    """Zeros and ones, of which only bad chips have the ones."""
    raised = values == 1
    binary = (raised | (values == 0) | np.isnan(values)).all()
    return bool(binary and raised[labels.bad].any() and not raised[labels.good].any())


def counts_tests(values: Floats, scores_by_chip: Indices, labels: Verdicts) -> bool:
    """Whether it follows the number of scores that each chip has, this one aside."""
    measured = scores_by_chip > 0
    counts, others = values[measured], scores_by_chip[measured] - 1
    if not (
        len(counts) and 0 <= counts.min() < counts.max() < _LARGEST_COUNT
    ):  # so none is missing
        return False
    if others.min() == others.max():  # the tests that were not run are filled in, as with zeros
        return bool(1 < others[0] == counts.max() and (values[labels.good] == others[0]).all())
    usual = counts[others == np.bincount(others.clip(0)).argmax()]
    return bool(
        np.mean(usual == np.median(usual)) > 0.9 and np.corrcoef(counts, others)[0, 1] > 0.9
    )


def own_columns(table: Table) -> set[Column]:
    """The columns that chipqa writes. To learn from them would copy an earlier model."""
    named = [(key(column.name), column) for column in table.columns]
    first = dict(reversed(named))
    decided = _holds_only(first.get("reason"), REASONS) or (
        "probability" in first and _holds_only(first.get("decision"), DECISIONS)
    )
    names = _ALWAYS | _BESIDE_A_DECISION if decided else _ALWAYS
    # A threshold voltage has a unit or limits.
    return {
        column
        for name, column in named
        if name in names
        and (column.spec.unit, column.spec.low_limit, column.spec.high_limit) == (None,) * 3
    }


def _holds_only(column: Column | None, words: tuple[str, ...]) -> bool:
    if column is None:
        return False
    cells = column.cells[:SAMPLE_CHIPS].cast(pa.string()).unique().drop_null().to_pylist()
    values = {cell.strip().lower() for cell in cells} - {""}
    return bool(values) and values <= set(words)
