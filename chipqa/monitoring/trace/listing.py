"""The look-alikes, as a list for containment."""

from collections.abc import Collection

import numpy as np
import sqlalchemy as sql

from chipqa.log import datalogs, same_key
from chipqa.log.entries import cursor_of
from chipqa.log.keys import holds_only_in_its_datalog
from chipqa.log.results import Alike, State, Verdict
from chipqa.log.search import Chosen, columns_of
from chipqa.log.sql import bulk
from chipqa.log.sql.schema import IS_IN_FORCE, decisions, states
from chipqa.log.units import Scope
from chipqa.log.wafers.shipping import standings
from chipqa.model.decision import ACCEPTS
from chipqa.monitoring.trace.alike import Matches

_ROW = decisions.c


def accepted_at_every_step(
    connection: sql.Connection, models: Collection[str], found: Matches
) -> Matches:
    """A die that another of the product's steps rejected never shipped."""
    those = bulk.among(connection, _ROW.id, found.ids.tolist())
    (every,) = same_key.every(connection, *same_key.of_decisions(connection, those), "id")
    stands = IS_IN_FORCE, _ROW.why.is_(None), states.c.superseded.is_(None)
    chosen = Chosen((bulk.among(connection, _ROW.id, every), *stands), _ROW.id)
    results = zip(*chosen.read(connection, "chip_key", "model", "final_reason"), strict=True)
    # A running number may be of several parts of its datalog, and no other step has it.
    rejected = {
        key
        for key, model, reason in results
        if model in models and not ACCEPTS[reason] and not holds_only_in_its_datalog(key)
    }
    ids, keys = columns_of(connection, found.ids.tolist(), "id", "chip_key")
    kept = np.isin(
        found.ids, [at for at, key in zip(ids, keys, strict=True) if key not in rejected]
    )
    return found.take(kept)


def entries(
    connection: sql.Connection, models: Collection[str], found: Matches, limit: int
) -> list[Alike]:
    ids = found.ids[:limit].tolist()
    chosen = Chosen((bulk.among(connection, _ROW.id, ids),), _ROW.id)
    rows = {row.id: row for row in connection.execute(chosen.select(*decisions.c, "verdict"))}
    files = datalogs.of_ids(connection, (row.datalog for row in rows.values()))
    scopes = {at: Scope.of(row.lot_key, row.wafer_key, row.datalog) for at, row in rows.items()}
    state = dict[Scope, State | None]()
    for each in standings(connection, models, {scope.lot for scope in scopes.values()}):
        # Wafers that only their files tell apart share a scope.
        state[each.scope] = each.state if state.get(each.scope, each.state) == each.state else None
    return [
        Alike(
            lot=row.lot,
            wafer=row.wafer,
            x=row.x if row.placed else None,
            y=row.y if row.placed else None,
            chip_id=row.chip_id,
            file=files[row.datalog].name if row.datalog in files else None,
            likeness=round(likeness, 3),
            state=state.get(scopes[at]),
            outcome=("good" if row.verdict == Verdict.good else "bad") if row.verdict else None,
            cursor=cursor_of(row.block, at),
        )
        for at, likeness in zip(ids, found.likeness.tolist(), strict=False)
        if (row := rows.get(at))
    ]
