"""Reading decisions back, by identity, reason, model and time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import orjson
import sqlalchemy as sql

from chipqa.core.arrays import Floats
from chipqa.core.chips import Chips
from chipqa.core.errors import InputError
from chipqa.core.identity import Coded, Identity
from chipqa.core.specs import TestSpec
from chipqa.core.verdicts import Verdicts
from chipqa.log import names, outcomes
from chipqa.log.errors import LogDamagedError
from chipqa.log.query import EXAMPLE_CHIP, MAX_DECISIONS, DecisionQuery
from chipqa.log.receipt import Verdict
from chipqa.log.record import BLOCK_CHIPS, IDENTITY, checksum
from chipqa.log.sql import bulk
from chipqa.log.sql.bulk import Rows, Select
from chipqa.log.sql.schema import (
    FINAL,
    HAS_LONG_ID,
    HAS_SHORT_ID,
    IS_REJECT,
    SHORT_ID,
    blocks,
    decisions,
    verdict_of_chip,
)
from chipqa.log.stored import StoredBlock, for_json, to_datetime
from chipqa.model.decision import DECISIONS, REASONS

OF_CHIPS = (*IDENTITY, "placed", "datalog", "passed", "bin", "soft_bin", "verdict")

_ROW = decisions.c
_COLUMNS = {
    **_ROW,
    "verdict": sql.func.coalesce(verdict_of_chip, 0).label("verdict"),
    "chip_reason": _ROW.reason.label("chip_reason"),
}
_ROWS_AT_ONCE, _SCORES_AT_ONCE, _BLOCKS_AT_ONCE = 100_000, 2**20, 128
_EVERY_TIME = DecisionQuery.start, DecisionQuery.end


@dataclass(frozen=True)
class Chosen:
    """Some of the log's decisions. Their ids are in the order of their arrival."""

    conditions: tuple[Any, ...]
    order: sql.ColumnElement[int]  # the id, by its index only if that is the quickest way
    are_chips: bool = False  # then `reason` and the like are as they stand after both steps

    @classmethod
    def decisions(cls, connection: sql.Connection, query: DecisionQuery) -> Self:
        """Of those that have arrived by now."""
        conditions, is_in_order = _conditions(connection.dialect.name, query)
        chosen = cls(tuple(conditions), _ROW.id if is_in_order else bulk.hidden(_ROW.id))
        if (query.start, query.end) == _EVERY_TIME:
            return chosen.where(chosen.order < bulk.next_id(connection, decisions))
        times = (table.c.time.between(query.start, query.end - 1) for table in (blocks, decisions))
        ends = (end(bulk.hidden(blocks.c.id)) for end in (sql.func.min, sql.func.max))
        first, last = connection.execute(sql.select(*ends).where(next(times))).one()[:2]
        in_range = chosen.order.between(first or 0, last + BLOCK_CHIPS if last else 0)
        return chosen.where(in_range, *times)

    @classmethod
    def chips(
        cls, connection: sql.Connection, query: DecisionQuery, last: int | None = None
    ) -> Self:
        """Each chip once, by its last decision until the query's end.

        Those are among the `last` so many decisions of the query, or else among all.
        """
        chosen = cls.decisions(connection, query)
        newest = chosen.select("id").order_by(chosen.order.desc())
        newest = newest.where(_ROW.why.is_(None)) if last else newest  # only the chip step's count
        if too_old := connection.scalar(newest.offset(last or MAX_DECISIONS).limit(1)):
            if last is None:
                raise InputError(
                    f"that is more than the limit of {MAX_DECISIONS:,} decisions; "
                    "narrow the time range, or ask for only the last so many"
                )
            chosen = chosen.where(chosen.order > too_old)
        stands = sql.func.coalesce(_ROW.superseded, query.end) >= query.end
        chosen = replace(chosen, are_chips=True)
        return chosen.where(stands, bulk.hidden(_ROW.lot_key) != EXAMPLE_CHIP["lot"])

    def where(self, *conditions: Any) -> Self:
        return replace(self, conditions=(*self.conditions, *conditions))

    def select(self, *columns: str) -> Select:
        """`verdict` is that of the chip's outcomes, and `chip_reason` is the chip step's own."""
        known = _COLUMNS | FINAL if self.are_chips else _COLUMNS
        named = map(known.__getitem__, dict.fromkeys(columns))
        return sql.select(*named).select_from(decisions).where(*self.conditions)

    def some(
        self, connection: sql.Connection, columns: Sequence[str], most: int, *, newest: bool = True
    ) -> Rows:
        order = self.order.desc() if newest else self.order
        select = self.select("id", "block", *columns).order_by(order).limit(most)
        return bulk.fetch(connection, select)

    def rows(self, connection: sql.Connection, *columns: str) -> Iterator[Rows]:
        """In parts, newest first."""
        rest = self
        while bulk.count_of(rows := rest.some(connection, columns, _ROWS_AT_ONCE)):
            yield rows
            if bulk.count_of(rows) < _ROWS_AT_ONCE:
                return
            rest = self.where(self.order < rows["id"][-1])

    def scored(
        self, connection: sql.Connection, tests: Sequence[str], *columns: str
    ) -> Iterator[tuple[Rows, Floats]]:
        """As `rows`, with their scores on these tests."""
        for rows in self.rows(connection, *columns):
            yield from with_scores(connection, rows, tests)

    def counts(self, connection: sql.Connection, *columns: str) -> Rows:
        """The `chips` that have each set of values, the `start` and `end` of their times, and
        one spelling of each key.
        """
        spelt = [name.removesuffix("_key") for name in columns if name.endswith("_key")]
        rows = self.select(*columns, *spelt, "time").subquery()
        select = sql.select(
            *rows.c[columns],
            sql.func.count().label("chips"),
            sql.func.min(rows.c.time).label("start"),
            sql.func.max(rows.c.time).label("end"),
            *(sql.func.min(rows.c[name]).label(name) for name in spelt),
        )
        return bulk.fetch(connection, select.group_by(*rows.c[columns]))


def _conditions(dialect: str, query: DecisionQuery) -> tuple[list[Any], bool]:
    """Only the most telling filter goes by its index. Also says if that is in the order of ids."""
    values: dict[str, Any] = {}
    for name, key in ("chip_id", "id_key"), ("wafer", "wafer_key"), ("lot", "lot_key"):
        if (spelt := getattr(query, name)) is not None:
            values[key] = names.key_of(spelt)
            if not values[key]:  # such as N/A, which is found as it was spelt
                values[name] = spelt
    others = {"station": query.station, "site": query.site, "model": query.model}
    reason = {} if query.reason is None else {"reason": REASONS.index(query.reason)}
    values |= reason | {name: value for name, value in others.items() if value is not None}

    leading = next((name for name in values if (name, values[name]) != ("reason", 0)), "")
    indexed = {leading, "lot_key"} if leading == "wafer_key" else {leading}
    conditions: list[Any] = [
        (_ROW[name] if name in indexed else bulk.hidden(_ROW[name])) == bulk.storable(value)
        for name, value in values.items()
    ]
    if query.decision:
        conditions.append(sql.text(IS_REJECT if query.decision == "reject" else f"NOT {IS_REJECT}"))
    # SQLite uses an index of some rows only for a query that repeats which those are.
    is_short = len(values.get("id_key", "")) <= SHORT_ID
    of_id = (HAS_SHORT_ID if is_short else HAS_LONG_ID).format("")
    only = {"id_key": of_id, "wafer_key": "wafer IS NOT NULL", "reason": "reason > 0"}
    if leading in only:
        conditions.append(sql.text(only[leading]))
    if leading == "id_key" and is_short and "lot_key" not in values:
        conditions.append(sql.text(names.in_any_lot(dialect, decisions, "(lot_key || '')")))
    is_one_wafer = leading == "wafer_key" and "lot_key" in values
    return conditions, is_one_wafer or not leading.endswith("_key")


def blocks_of(connection: sql.Connection, ids: Sequence[int]) -> Iterator[tuple[int, StoredBlock]]:
    for start in range(0, len(ids), _BLOCKS_AT_ONCE):
        wanted = ids[start : start + _BLOCKS_AT_ONCE]
        select = sql.select(blocks).where(bulk.among(connection.dialect, blocks.c.id, wanted))
        found = {row.id: row._mapping for row in connection.execute(select)}
        for number in wanted:
            row = found.get(number)
            if not row or checksum(row["numbers"], row["details"]) != row["checksum"]:
                raise LogDamagedError(f"the scores of block {number} are not as they were written")
            yield (
                number,
                StoredBlock(*(row[n] for n in ("count", "threshold", "numbers", "details"))),
            )


def with_scores(
    connection: sql.Connection, rows: Rows, tests: Sequence[str]
) -> Iterator[tuple[Rows, Floats]]:
    """Rows in the order of their ids, in parts that take little memory."""
    size = max(BLOCK_CHIPS, _SCORES_AT_ONCE // max(1, len(tests)))
    for start in range(0, bulk.count_of(rows), size):
        some = bulk.part_of(rows, slice(start, start + size))
        ids, of_block = np.array(some["id"]), np.array(some["block"])
        starts = np.flatnonzero(np.diff(of_block, prepend=-1))
        found = blocks_of(connection, of_block[starts].tolist())
        parts = [
            block.scores_for(tests).take(own - number, axis=0)
            for (number, block), own in zip(found, np.split(ids, starts[1:]), strict=True)
        ]
        yield some, np.concatenate(parts)


def as_chips(
    connection: sql.Connection, rows: Rows, tests: Sequence[TestSpec], scores: Floats
) -> Chips:
    """From rows with the columns `OF_CHIPS`. Their outcomes are their later verdicts."""
    passed, verdicts = np.array(rows["passed"], np.float64), np.array(rows["verdict"])
    return Chips.of(
        tests,
        scores,
        identity=names.without_placeholders(names.identity_of(connection, rows), rows),
        tester=Verdicts(passed == 1, passed == 0),
        bins=Coded.of(rows["bin"]),
        soft_bins=Coded.of(rows["soft_bin"]),
        later=Verdicts(verdicts == Verdict.good, verdicts > Verdict.good, "outcome", "good"),
    )


def unlisted(connection: sql.Connection, query: DecisionQuery) -> Identity:
    """The accepted chips that have a name, and no outcome."""
    chosen = Chosen.chips(connection, replace(query, decision="accept"))
    chosen = chosen.where(_COLUMNS["verdict"] == Verdict.none, (_ROW.id_key != "") | _ROW.placed)
    chosen = chosen.where(_ROW.overruled.is_(None))
    rows = bulk.fetch(connection, chosen.select("id", *IDENTITY, "placed").order_by(chosen.order))
    return names.without_placeholders(names.identity_of(connection, rows), rows)


def cursor_of(block: int, decision: int) -> str:
    return f"{block}-{decision - block}"


def page(
    connection: sql.Connection, query: DecisionQuery, limit: int, cursor: str | None = None
) -> tuple[list[dict[str, Any]], str | None]:
    """Decisions, newest first, and the cursor of the next page's first."""
    chosen = Chosen.decisions(connection, query)
    if cursor:
        chosen = chosen.where(chosen.order <= min(sum(map(int, cursor.split("-"))), 2**63 - 1))
    rows = chosen.some(connection, _ROW.keys(), limit + 1)
    following = cursor_of(rows["block"][limit], rows["id"][limit]) if rows["id"][limit:] else None
    return list(in_full(connection, bulk.part_of(rows, slice(limit)))), following


def in_full(connection: sql.Connection, rows: Rows) -> Iterator[dict[str, Any]]:
    """From rows with every column, in the order of their ids, to values that JSON can hold."""
    stages = outcomes.by_stage(connection, set(rows["chip"]))
    files = names.datalogs_of(connection, set(rows["datalog"]) - {None})
    found, number = blocks_of(connection, list(dict.fromkeys(rows["block"]))), None
    for values in bulk.tuples(rows, rows):
        row = dict(zip(rows, values, strict=True))
        if row["block"] != number:
            number, block = next(found)
        at, own, file = row["id"] - number, stages.get(row["chip"], {}), files.get(row["datalog"])
        yield {
            "time": to_datetime(row["time"]),
            **{field: row[field] for field in IDENTITY},
            "decision": DECISIONS[row["reason"]],
            "reason": REASONS[row["reason"]],
            "probability": for_json(block.probabilities.item(at)),
            "threshold": block.threshold,
            "model": row["model"],
            "version": row["version"],
            "scores": block.as_sent(at),
            "failed_test": row["failed_test"],
            "outcome": ("good" if all(own.values()) else "bad") if own else None,
            "outcomes": [{"stage": stage, "good": good} for stage, good in own.items()],
            "passed": None if row["passed"] is None else bool(row["passed"]),
            "bin": row["bin"],
            "soft_bin": row["soft_bin"],
            "file": file and file.name,
            "tested": to_datetime(file.started * 10**9) if file and file.started else None,
            "program": file and file.program,
            "revision": file and file.revision,
            "cursor": cursor_of(row["block"], row["id"]),
            "step": "wafer" if row["why"] else "chip",
            "overruled": bool(row["overruled"]),
            "rule": row["rule"],
            "distance": row["distance"],
            "why": row["why"] and orjson.loads(row["why"]),
        }
