"""Each chip once, by its last decision: what summaries, comparisons and retraining count."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import compress, islice

import numpy as np
from numpy.typing import NDArray

from chipqa.core.arrays import Flags
from chipqa.core.errors import InputError
from chipqa.log.chips import NO_COORDINATE, Chip, LoggedChips, column_in
from chipqa.log.database import Database
from chipqa.log.outcomes import outcomes_of
from chipqa.log.query import EXAMPLE_CHIP, MAX_DECISIONS, DecisionQuery
from chipqa.log.search import find, holds_more_than
from chipqa.log.stored import Found

# NumPy's and SQL's cost for each call is spread over a block, which still takes little memory.
_BLOCK_CHIPS, _BLOCK_BYTES = 8_192, 4 * 2**20


def latest_chips(
    database: Database, query: DecisionQuery, last: int | None = None
) -> Iterator[LoggedChips]:
    """The chips of `latest_decisions` in blocks, with their outcomes."""
    for found in _latest_blocks(database, query, last):
        columns = [column_in(found, field) for field in Chip._fields]
        good, bad = np.zeros((2, len(columns[0])), np.bool_)
        for at, stages in outcomes_of(database, columns).items():
            (good if all(stages.values()) else bad)[at] = True
        yield LoggedChips(found, good, bad)


def latest_decisions(database: Database, query: DecisionQuery, last: int | None) -> Iterator[Found]:
    """Newest first, from the `last` so many decisions of the query, or else from all."""
    for found in _latest_blocks(database, query, last):
        yield from found


def _latest_blocks(
    database: Database, query: DecisionQuery, last: int | None
) -> Iterator[Sequence[Found]]:
    if last is None and holds_more_than(database, query, MAX_DECISIONS):
        raise InputError(
            f"that is more than the limit of {MAX_DECISIONS:,} decisions; "
            "narrow the time range, or ask for only the last so many"
        )
    seen = _Seen()
    seen.add(_hashes([[EXAMPLE_CHIP.get(field)] for field in Chip._fields]))
    for block in _blocks(find(database, query, newest_first=True), last or MAX_DECISIONS):
        hashes = _hashes([column_in(block, field) for field in Chip._fields])
        counted = iter((seen.add(hashes) | (hashes == 0)).tolist())
        kept = [(record, list(compress(at, islice(counted, len(at))))) for record, at in block]
        if fresh := [(record, positions) for record, positions in kept if positions]:
            yield fresh


def _blocks(found: Iterable[Found], room: int) -> Iterator[list[Found]]:
    block: list[Found] = []
    chips = size = 0
    for record, positions in found:
        block.append((record, positions[:room]))
        if (room := room - len(positions)) <= 0:
            break
        chips, size = chips + len(positions), size + len(record.numbers) + len(record.details)
        if chips >= _BLOCK_CHIPS or size >= _BLOCK_BYTES:
            yield block
            block, chips, size = [], 0, 0
    if block:
        yield block


def _hashes(columns: Sequence[Sequence[object]]) -> NDArray[np.int64]:
    """Of each `Chip.key`, or 0 where there is none. Making the keys would take five times as long.

    Among `MAX_DECISIONS` chips, two share a hash less than once in a million summaries.
    """
    hashes = [
        hash((lot, wafer, chip_id))
        if chip_id
        else hash((lot, wafer, str(x), str(y)))  # as numbers, -1 and -2 share a hash
        if (lot or wafer) and x not in NO_COORDINATE and y not in NO_COORDINATE
        else 0
        for lot, wafer, chip_id, x, y in zip(*columns, strict=True)
    ]
    return np.array(hashes, np.int64)


class _Seen:
    """A set of hashes at eight bytes each: sorted arrays, merged as they grow to like sizes."""

    def __init__(self) -> None:
        self._runs: list[NDArray[np.int64]] = []

    def add(self, hashes: NDArray[np.int64]) -> Flags:
        """Returns which of them are met for the first time."""
        new, first = np.unique(hashes, return_index=True)
        for run in self._runs:
            unmet = run.take(run.searchsorted(new), mode="clip") != new
            new, first = new[unmet], first[unmet]
        while self._runs and len(self._runs[-1]) <= len(new):
            new = np.concatenate([self._runs.pop(), new])
            new.sort()
        if len(new):
            self._runs.append(new)
        is_first = np.zeros(len(hashes), np.bool_)
        is_first[first] = True
        return is_first
