"""Counting many chips by kind, in one pass over their rows.

A GROUP BY would sort them all. Here each row gives a number and a few cells that tell its kind,
NumPy counts those, and one decision of each kind is then read in full.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import sqlalchemy as sql

from chipqa.core.arrays import Flags, Indices
from chipqa.core.identity import Coded, numbered
from chipqa.log import same_key
from chipqa.log.search import COLUMNS, Chosen, columns_of
from chipqa.log.sql import bulk
from chipqa.log.sql.schema import FINAL, IS_IN_FORCE, IS_REJECT, decisions, states
from chipqa.model.decision import ACCEPTS

_ROW = decisions.c
_REASONS = len(ACCEPTS)
_LOOKING_BACK = 250_000  # decisions: how far before a retest its first test is sought
_STATES = 2**4  # by the verdict, a measurement and the first test


class Kind(NamedTuple):
    """What some chips have in common, after both steps."""

    version: str
    reason: int
    failed_test: str | None
    rule: str | None
    first_accepted: bool
    measured: bool
    verdict: int
    bin: str | None
    group: tuple[str | None, ...]  # the values that were asked for


class Part(NamedTuple):
    """A part of the chips, newest first."""

    kinds: Counter[Kind]
    ids: Indices
    blocks: Indices
    times: Indices
    rejected: Flags  # by the chip step


def _flag(condition: Any) -> Any:
    return sql.case((condition, 1), else_=0)


_STATE = 4 * COLUMNS["verdict"].element + 2 * _flag(_ROW.measured) + _flag(FINAL["first_accepted"])
_NUMBER = ((_ROW.id - _ROW.block) * _REASONS + _ROW.reason) * _STATES + _STATE
# A die that the wafer step rejected is a kind of its own.
_PACKED = (2 * _NUMBER + _flag(states.c.overruled.is_not(None))).label("packed")
_FINAL = "final_reason", "final_failed_test", "final_rule", "final_first_accepted"
_OF_KIND = "version", *_FINAL, "measured", "verdict", "bin"


def survey(connection: sql.Connection, chosen: Chosen, by: Sequence[str] = ()) -> Iterator[Part]:
    """`by` names more columns to tell kinds by."""
    for ids, packed, *cells in chosen.parts(connection, _PACKED, "failed_test", "bin", *by):
        number, is_overruled = np.divmod(np.array(packed), 2)
        offsets, state = np.divmod(number, _REASONS * _STATES)
        own = np.array(ids)
        _, firsts, of_chip = np.unique(own - offsets, return_index=True, return_inverse=True)
        versions, times = columns_of(connection, own[firsts].tolist(), "version", "time")
        codes = [Coded.of(column).codes for column in cells if column.count(None) < len(column)]
        codes += [
            state,
            Coded.of(versions).codes[of_chip],
            is_overruled * np.arange(1, len(own) + 1),
        ]
        _, examples, counts = np.unique(numbered(*codes), return_index=True, return_counts=True)

        order, kinds = np.argsort(own[examples]), Counter[Kind]()
        found = zip(*columns_of(connection, own[examples].tolist(), *_OF_KIND, *by), strict=True)
        for row, count in zip(found, counts[order].tolist(), strict=True):
            kinds[Kind._make([*row[: len(_OF_KIND)], row[len(_OF_KIND) :]])] += count
        yield Part(kinds, own, own - offsets, np.array(times)[of_chip], ~ACCEPTS[state // _STATES])


def first_tests(connection: sql.Connection, model: str, part: Part) -> Indices:
    """For each chip, the id of the reject that it is a retest of, or else its own.

    A station's chip with no place keeps its own, as its id may only have been used again.
    """
    if not len(part.ids):
        return part.ids
    near = states.c.decision.between(int(part.ids.min()) - _LOOKING_BACK, int(part.ids.max()))
    retested = sql.select(states.c.decision).where(
        near, states.c.superseded >= int(part.times.min())
    )
    rejects = (
        _ROW.id.in_(retested),
        bulk.hidden(_ROW.model) == model,
        sql.text(IS_REJECT),
        IS_IN_FORCE,
    )
    select = sql.select(*_ROW["id", "chip_key"]).where(
        *rejects, _ROW.placed | _ROW.datalog.is_not(None)
    )
    ids, chip_keys = bulk.fetch(connection, select)
    if not ids:
        return part.ids
    first = {key: number for number, key in sorted(zip(ids, chip_keys, strict=True), reverse=True)}
    those = same_key.of_decisions(connection, bulk.among(connection, _ROW.id, first.values()))
    later = zip(*same_key.every(connection, *those, "id", "chip_key"), strict=True)
    moved = {number: min(number, first[key]) for number, key in later}
    return np.array([moved.get(number, number) for number in part.ids.tolist()])
