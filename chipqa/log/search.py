"""Choosing decisions, by identity, reason, model and time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import sqlalchemy as sql

from chipqa.core.arrays import Floats
from chipqa.core.chips import Chips
from chipqa.core.errors import InputError
from chipqa.core.specs import TestSpec
from chipqa.core.verdicts import Verdicts
from chipqa.log import keys
from chipqa.log.decisions import next_id
from chipqa.log.logged import Logged, scores_in_parts
from chipqa.log.query import EXAMPLE_CHIP, MAX_DECISIONS, DecisionQuery
from chipqa.log.record import BLOCK_CHIPS
from chipqa.log.results import Verdict
from chipqa.log.sql import bulk
from chipqa.log.sql.bulk import Select
from chipqa.log.sql.schema import (
    FINAL,
    IS_IN_FORCE,
    IS_NOT_PENDING,
    IS_REJECT,
    WITH_STATES,
    blocks,
    decisions,
    runs,
    states,
    units,
    verdict_of_chip,
)
from chipqa.model.decision import REASONS

_ROW = decisions.c
# `verdict` is that of the chip's outcomes, and a `final_` column is as it stands after both steps.
COLUMNS: dict[str, Any] = {
    **_ROW,
    "overruled": states.c.overruled,
    "verdict": sql.func.coalesce(verdict_of_chip, 0).label("verdict"),
    **{f"final_{name}": column.label(f"final_{name}") for name, column in FINAL.items()},
}
_ROWS_AT_ONCE = 100_000


@dataclass(frozen=True)
class Chosen:
    """Some of the log's decisions. Their ids are in the order of their arrival."""

    conditions: tuple[Any, ...]
    order: sql.ColumnElement[int]  # the id, by its index only if that is the quickest way

    @classmethod
    def decisions(cls, connection: sql.Connection, query: DecisionQuery) -> Self:
        """The decisions that match a query, have arrived by now, and are not pending."""
        return cls._matching(connection, query).where(IS_NOT_PENDING)

    @classmethod
    def chips(
        cls, connection: sql.Connection, query: DecisionQuery, last: int | None = None
    ) -> Self:
        """Each chip once, by the decision of the chip step that stood at the query's end.

        Those are among the `last` so many decisions of the query, or else among all.
        """
        chosen = cls._matching(connection, query).where(IS_IN_FORCE, _ROW.why.is_(None))
        newest = sql.select(_ROW.id).where(*chosen.conditions).order_by(chosen.order.desc())
        most = last or MAX_DECISIONS
        may_be_more = next_id(connection) > most + 1
        if may_be_more and (too_old := connection.scalar(newest.offset(most).limit(1))):
            if last is None:
                raise InputError(
                    f"that is more than the limit of {MAX_DECISIONS:,} decisions; "
                    "narrow the time range, or ask for only the last so many"
                )
            chosen = chosen.where(chosen.order > too_old)
        stands = sql.func.coalesce(states.c.superseded, query.end) >= query.end
        return chosen.where(stands, bulk.hidden(_ROW.lot_key) != EXAMPLE_CHIP["lot"])

    @classmethod
    def _matching(cls, connection: sql.Connection, query: DecisionQuery) -> Self:
        conditions, is_in_order = _conditions(query)
        chosen = cls(tuple(conditions), _ROW.id if is_in_order else bulk.hidden(_ROW.id))
        if not (query.since or query.until):
            return chosen.where(chosen.order < next_id(connection))
        span = query.start, query.end - 1
        ends = (end(bulk.hidden(blocks.c.id)) for end in (sql.func.min, sql.func.max))
        of_blocks = sql.select(*ends).where(blocks.c.time.between(*span))
        first, last = connection.execute(of_blocks).one()[:2]
        in_range = chosen.order.between(first or 0, last + BLOCK_CHIPS if last else 0)
        return chosen.where(in_range, _ROW.time.between(*span))

    def where(self, *conditions: Any) -> Self:
        return replace(self, conditions=(*self.conditions, *conditions))

    def select(self, *columns: Any) -> Select:
        named = (COLUMNS[each] if isinstance(each, str) else each for each in columns)
        return sql.select(*named).select_from(WITH_STATES).where(*self.conditions)

    def read(
        self, connection: sql.Connection, *columns: str, most: int | None = None
    ) -> list[list[Any]]:
        """A list for each of the `COLUMNS` that is named, newest first."""
        return bulk.fetch(connection, self.select(*columns).order_by(self.order.desc()).limit(most))

    def parts(self, connection: sql.Connection, *columns: Any) -> Iterator[list[list[Any]]]:
        """The ids and these columns, newest first, in parts that take little memory."""
        rest = self
        while (part := rest.read(connection, "id", *columns, most=_ROWS_AT_ONCE))[0]:
            yield part
            if len(part[0]) < _ROWS_AT_ONCE:
                return
            rest = self.where(self.order < part[0][-1])

    def scored(
        self, connection: sql.Connection, tests: Sequence[str], *columns: str
    ) -> Iterator[tuple[Floats, list[list[Any]]]]:
        """Does as `parts`, with their scores on these tests."""
        for ids, in_blocks, *others in self.parts(connection, "block", *columns):
            for part, scores in scores_in_parts(connection, ids, in_blocks, tests):
                yield scores, [column[part] for column in (ids, *others)]


def _conditions(query: DecisionQuery) -> tuple[list[Any], bool]:
    """A query's conditions, and whether the index that they use is in decisions' order."""
    values: dict[str, Any] = {}
    for name, key in ("chip_id", "id_key"), ("wafer", "wafer_key"), ("lot", "lot_key"):
        if (spelt := getattr(query, name)) is not None:
            values[key] = keys.key_of(spelt)
            if not values[key]:  # such as N/A, which is found as it was spelt
                values[name] = spelt
    others = {"station": query.station, "site": query.site, "model": query.model}
    reason = {} if query.reason is None else {"reason": REASONS.index(query.reason)}
    values |= reason | {name: value for name, value in others.items() if value is not None}

    leading = next((name for name in values if (name, values[name]) != ("reason", 0)), "")
    indexed = {"lot_key", "wafer_key", leading} if leading == "id_key" else {leading}
    conditions: list[Any] = []
    if leading == "id_key":
        lot = values.get("lot_key")
        (own,) = keys.id_lots(["any" if lot is None else lot], [values["id_key"]])
        every = sql.union(sql.select(units.c.lot_key), sql.select(sql.literal("")))
        conditions.append(_ROW.id_lot.in_(every) if own and lot is None else _ROW.id_lot == own)
    elif leading.endswith("_key"):
        same = (units.c[n] == values[n] for n in ("lot_key", "wafer_key", "model") if n in values)
        theirs = sql.select(runs.c.id).join(units, units.c.id == runs.c.unit).where(*same)
        conditions, indexed = [_ROW.run.in_(theirs)], set()
    elif leading == "reason":  # SQLite uses a partial index only if the query repeats its condition
        conditions.append(sql.text("chipqa_decisions.reason > 0"))
    conditions += (
        (_ROW[name] if name in indexed else bulk.hidden(_ROW[name])) == value
        for name, value in values.items()
    )
    if query.decision:
        conditions.append(sql.text(IS_REJECT if query.decision == "reject" else f"NOT {IS_REJECT}"))
    return conditions, not leading.endswith("_key")


def columns_of(connection: sql.Connection, ids: Sequence[int], *columns: str) -> list[list[Any]]:
    """Does as `Chosen.read` for these decisions, but oldest first."""
    those = Chosen((bulk.among(connection, _ROW.id, ids),), _ROW.id)
    return bulk.fetch(connection, those.select(*columns).order_by(_ROW.id))


def chips_of(connection: sql.Connection, ids: Sequence[int], tests: Sequence[TestSpec]) -> Chips:
    """Oldest first. Their outcomes are their later verdicts."""
    logged = Logged.of_ids(connection, ids)
    verdicts = np.array(columns_of(connection, ids, "verdict")[0], np.intp)
    identity = logged.without_placeholders(connection)
    later = Verdicts(verdicts == Verdict.good, verdicts > Verdict.good, "outcome", "good")
    return replace(logged.chips(connection, tests, identity), later=later)
