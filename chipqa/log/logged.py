"""Logged decisions, as the records and scores that the rules in `chipqa.core` take."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import sqlalchemy as sql

from chipqa.core.arrays import Floats, Indices
from chipqa.core.chips import Chips
from chipqa.core.identity import Coded, Identity
from chipqa.core.specs import TestSpec
from chipqa.core.verdicts import Verdicts
from chipqa.log import datalogs
from chipqa.log.blocks import Block, Scores
from chipqa.log.errors import LogDamagedError
from chipqa.log.record import BLOCK_CHIPS
from chipqa.log.sql import bulk
from chipqa.log.sql.schema import blocks, decisions

Numbers = Sequence[int] | Indices

_BLOCKS_AT_ONCE, _SCORES_AT_ONCE = 128, 2**20


class Logged(NamedTuple):
    """Each field is the column of its name, oldest first."""

    id: list[int]
    block: list[int]
    run: list[int]
    datalog: list[int | None]
    is_trial: list[bool]
    lot: list[str | None]
    wafer: list[str | None]
    chip_id: list[str | None]
    x: list[int | None]
    y: list[int | None]
    placed: list[bool]
    site: list[str | None]
    retest: list[str | None]
    passed: list[bool | None]
    bin: list[str | None]
    soft_bin: list[str | None]
    reason: list[int]
    failed_test: list[str | None]

    @classmethod
    def where(cls, connection: sql.Connection, *conditions: Any) -> Self:
        select = sql.select(*decisions.c[cls._fields]).where(*conditions)
        return cls(*bulk.fetch(connection, select.order_by(bulk.hidden(decisions.c.id))))

    @classmethod
    def of_ids(cls, connection: sql.Connection, ids: Sequence[int]) -> Self:
        return cls.where(connection, bulk.among(connection, decisions.c.id, ids))

    @property
    def tester(self) -> Verdicts:
        passed = np.array(self.passed, np.float64)
        return Verdicts(passed == 1, passed == 0)

    def identity(self, connection: sql.Connection) -> Identity:
        """The decisions' identity, as it was sent, placeholders and all."""
        names = "lot", "wafer", "chip_id", "x", "y", "site", "retest"
        fields = {name: Coded.of(getattr(self, name)) for name in names}
        files = Coded.of(self.datalog)
        fields["datalog"] = files.map(datalogs.of_ids(connection, files.values).get)
        fields["trial"] = Coded.repeated(True, len(self.id)).only(np.array(self.is_trial, np.bool_))
        return Identity(len(self.id), fields)

    def without_placeholders(self, connection: sql.Connection) -> Identity:
        identity, placed = self.identity(connection), np.array(self.placed, np.bool_)
        return identity.with_fields(x=identity["x"].only(placed), y=identity["y"].only(placed))

    def chips(
        self, connection: sql.Connection, tests: Sequence[TestSpec], identity: Identity
    ) -> Chips:
        scores = scores_of(connection, self.id, self.block, [test.name for test in tests])
        bins = {"bins": Coded.of(self.bin), "soft_bins": Coded.of(self.soft_bin)}
        return Chips.of(tests, scores, identity=identity, tester=self.tester, **bins)


def blocks_of(connection: sql.Connection, ids: Sequence[int]) -> Iterator[Scores]:
    for start in range(0, len(ids), _BLOCKS_AT_ONCE):
        wanted = ids[start : start + _BLOCKS_AT_ONCE]
        select = sql.select(*blocks.c["id", *Block._fields])
        rows = connection.execute(select.where(bulk.among(connection, blocks.c.id, wanted)))
        found = {number: Block(*row) for number, *row in rows}
        for number in wanted:
            if number not in found or not found[number].is_whole:
                raise LogDamagedError(f"the scores of block {number} are not as they were written")
            yield Scores(found[number])


def scores_of(
    connection: sql.Connection, ids: Numbers, in_blocks: Numbers, tests: Sequence[str]
) -> Floats:
    """The scores on these tests, for decisions in the order of their ids, rising or falling."""
    scores, of_block = np.empty((len(ids), len(tests))), np.array(in_blocks, np.intp)
    positions, starts = np.array(ids) - of_block, np.flatnonzero(np.diff(of_block, prepend=-1))
    found = blocks_of(connection, of_block[starts].tolist())
    for block, start, end in zip(found, starts, [*starts[1:], len(ids)], strict=False):
        scores[start:end] = block.of_tests(tests).take(positions[start:end], axis=0)
    return scores


def scores_in_parts(
    connection: sql.Connection, ids: Numbers, in_blocks: Numbers, tests: Sequence[str]
) -> Iterator[tuple[slice, Floats]]:
    """Yields the scores in slices, so that they take little memory."""
    size = max(BLOCK_CHIPS, _SCORES_AT_ONCE // max(1, len(tests)))
    for part in (slice(start, start + size) for start in range(0, len(ids), size)):
        yield part, scores_of(connection, ids[part], in_blocks[part], tests)
