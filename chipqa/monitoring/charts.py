"""What the console draws from the log: the recent lots, a wafer's dies and a test's histogram."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from math import nan
from typing import Any

import numpy as np

from chipqa.core.arrays import Floats
from chipqa.core.errors import InputError
from chipqa.log.chips import NO_COORDINATE, chips_of
from chipqa.log.database import Database
from chipqa.log.latest import latest_chips, latest_decisions
from chipqa.log.query import EXAMPLE_CHIP, DecisionQuery
from chipqa.log.search import find
from chipqa.log.stored import Found, StoredRecord
from chipqa.model.decision import ACCEPTS, REASONS

MAX_DIES = 250_000
DIE_FIELDS = "x", "y", "chip_id", "reason", "failed_test", "score", "cursor"

# Where no lot narrows a search, it reads this much of the log's end: well under a second's work.
_RECENT_BYTES = 128 * 2**20
_RECORD_BYTES, _CHIP_BYTES = 8_192, 512  # what handling each costs, on top of reading it


def recent_lots(database: Database, model: str) -> list[str]:
    """The newest first."""
    lots: dict[str | None, None] = {}
    for record, _ in _recent(database, DecisionQuery(model=model)):
        lots |= dict.fromkeys(reversed(record.identity("lot")))
    return [lot for lot in lots if lot and lot != EXAMPLE_CHIP["lot"]]


def wafer_map(database: Database, query: DecisionQuery, test: str | None) -> dict[str, Any]:
    """The newest wafer that matches: each die by its last decision, with its score on `test`."""
    newest = _newest_wafer(database, query)
    lot, wafer = newest or (query.lot, query.wafer)
    found: Iterable[Found] = ()
    if newest and lot is None:
        found = _recent(database, query)
    elif newest:
        found = latest_decisions(database, replace(query, lot=lot, wafer=wafer), None)

    dies: dict[tuple[int, int], tuple[Any, ...]] = {}
    for record, positions in found:
        for place, die in _dies(record, positions, (lot, wafer), test):
            dies.setdefault(place, die)
        if len(dies) > MAX_DIES:
            raise InputError(f"that wafer has more than the limit of {MAX_DIES:,} dies")
    columns = {field: [die[at] for die in dies.values()] for at, field in enumerate(DIE_FIELDS)}
    return {"lot": lot, "wafer": wafer, "dies": columns}


def histogram(
    database: Database, query: DecisionQuery, last: int | None, test: str, edges: Floats
) -> dict[str, Any]:
    """The chips' counts between `edges`. A score on an edge belongs to the bin above it."""
    accepted, rejected = np.zeros((2, len(edges) - 1), np.int64)
    total = 0
    for chips in latest_chips(database, query, last):
        scores, is_rejected = chips.scores([test])[:, 0], ~ACCEPTS[chips.reasons]
        accepted += np.histogram(scores[~is_rejected], edges)[0]
        rejected += np.histogram(scores[is_rejected], edges)[0]
        total += len(chips)
    unmeasured = total - int(accepted.sum() + rejected.sum())
    return {"accepted": accepted.tolist(), "rejected": rejected.tolist(), "unmeasured": unmeasured}


def _recent(database: Database, query: DecisionQuery) -> Iterator[Found]:
    """The newest records of the query's model and lot, which the log finds without a scan."""
    room = _RECENT_BYTES
    indexed = DecisionQuery(model=query.model, lot=query.lot)
    for record, positions in find(database, indexed, newest_first=True):
        yield record, positions
        room -= len(record.numbers) + len(record.details)
        if (room := room - _RECORD_BYTES - _CHIP_BYTES * len(positions)) <= 0:
            return


def _newest_wafer(database: Database, query: DecisionQuery) -> tuple[str | None, str | None] | None:
    """Its lot and name. Either may be None, for chips that have coordinates but no such field."""
    if query.lot is not None and query.wafer is not None:
        return query.lot, query.wafer
    for record, positions in _recent(database, query):
        xs = record.identity("x")
        if placed := [at for at in positions if xs[at] not in NO_COORDINATE]:
            lots, wafers = record.identity("lot"), record.identity("wafer")
            for at in placed:
                if query.wafer in (None, wafers[at]):
                    return lots[at], wafers[at]
    return None


def _dies(
    record: StoredRecord, positions: Iterable[int], wafer: tuple[Any, Any], test: str | None
) -> Iterator[tuple[Any, tuple[Any, ...]]]:
    """The place and the `DIE_FIELDS` of each chip that lies on this wafer of this lot."""
    chips = chips_of(record)
    scores = record.scores_for([test])[:, 0].tolist() if test else [nan] * len(chips)
    for at in positions:
        lot, name, chip_id, x, y = chips[at]
        if (lot, name) == wafer and x not in NO_COORDINATE and y not in NO_COORDINATE:
            reason, cursor = REASONS[record.reasons[at]], f"{record.time}-{at}"
            yield (x, y), (x, y, chip_id, reason, record.failed_tests[at], scores[at], cursor)
