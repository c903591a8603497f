"""Decisions in full, as pages and exports show them."""

from collections.abc import Iterator, Sequence
from typing import Any

import orjson
import sqlalchemy as sql

from chipqa.log import datalogs, outcomes
from chipqa.log.blocks import for_json
from chipqa.log.files import Withdrawn
from chipqa.log.logged import blocks_of
from chipqa.log.query import DecisionQuery, to_datetime
from chipqa.log.results import Decision, Page
from chipqa.log.search import Chosen
from chipqa.log.sql.schema import decisions
from chipqa.model.decision import DECISIONS, REASONS


def cursor_of(block: int, decision: int) -> str:
    return f"{block}-{decision - block}"


def id_at(cursor: str) -> int:
    return min(sum(map(int, cursor.split("-"))), 2**63 - 1)


def page(
    connection: sql.Connection, query: DecisionQuery, limit: int, cursor: str | None = None
) -> Page:
    """Newest first, with the cursor of the next page's first."""
    chosen = Chosen.decisions(connection, query)
    if cursor:
        chosen = chosen.where(chosen.order <= id_at(cursor))
    rows = rows_of(connection, chosen, chosen.order.desc(), limit + 1)
    following = cursor_of(rows[limit].block, rows[limit].id) if rows[limit:] else None
    return Page(decisions=list(in_full(connection, rows[:limit])), next=following)


def rows_of(
    connection: sql.Connection, chosen: Chosen, order: Any, most: int, columns: Sequence[str] = ()
) -> Sequence[Any]:
    """Rows with these columns, or else with all that `in_full` needs."""
    select = chosen.select(*columns or (*decisions.c.keys(), "overruled"))
    return connection.execute(select.order_by(order).limit(most)).all()


def in_full(
    connection: sql.Connection, rows: Sequence[Any], *, with_scores: bool = True
) -> Iterator[Decision]:
    """Yields rows from `rows_of` as decisions, in values that JSON can hold."""
    stages = outcomes.by_stage(connection, {row.chip_key for row in rows})
    files = datalogs.of_ids(connection, (row.datalog for row in rows))
    withdrawn = Withdrawn.of(connection).datalogs if files else ()
    found, number = blocks_of(connection, list(dict.fromkeys(row.block for row in rows))), None
    for row in rows:
        if row.block != number:
            number, block = row.block, next(found)
        at, own, file = row.id - number, stages.get(row.chip_key, {}), files.get(row.datalog)
        yield Decision(
            time=to_datetime(row.time),
            chip_id=row.chip_id,
            lot=row.lot,
            wafer=row.wafer,
            x=row.x,
            y=row.y,
            site=row.site,
            station=row.station,
            decision=DECISIONS[row.reason],
            reason=REASONS[row.reason],
            probability=for_json(block.probabilities.item(at)),
            threshold=block.threshold,
            model=row.model,
            version=row.version,
            scores=block.as_sent(at) if with_scores else {},
            failed_test=row.failed_test,
            outcome=("good" if all(own.values()) else "bad") if own else None,
            outcomes=[{"stage": stage, "good": good} for stage, good in own.items()],
            passed=row.passed,
            bin=row.bin,
            soft_bin=row.soft_bin,
            file=file.name if file else None,
            tested=to_datetime(file.started * 10**9) if file and file.started else None,
            program=file.program if file else None,
            revision=file.revision if file else None,
            cursor=cursor_of(row.block, row.id),
            step="wafer" if row.why else "chip",
            overruled=bool(row.overruled),
            rule=row.rule,
            distance=row.distance,
            why=row.why and orjson.loads(row.why),
            withdrawn=row.datalog in withdrawn,
        )
