"""Logged wafers, with no more of each die than the screens' measures need."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np
import sqlalchemy as sql

from chipqa.core.arrays import Flags, Floats, Indices
from chipqa.core.chips import Chips
from chipqa.core.identity import Coded, Identity
from chipqa.core.specs import TestSpec
from chipqa.log import datalogs
from chipqa.log.logged import scores_of
from chipqa.log.search import Chosen
from chipqa.log.sql import bulk
from chipqa.log.sql.schema import RunState, decisions, runs, states
from chipqa.log.units import Unit
from chipqa.model.decision import ACCEPTS, Reason
from chipqa.wafer.groups import Group, groups_of
from chipqa.wafer.measures.departures import Departures, Scales
from chipqa.wafer.product import TrainedOn

_ROW = decisions.c
_COLUMNS = (
    *_ROW["id", "block", "run", "site"],
    *(sql.case((_ROW.placed, _ROW[axis])).label(axis) for axis in "xy"),
    *_ROW["reason", "passed"],
    states.c.overruled,
)


class Wafer(NamedTuple):
    """A wafer, or a lot's packaged parts, at one step. Its arrays are in its group's order."""

    group: Group
    step: str | None
    ids: Indices  # of the decisions that stand
    scores: Floats
    judged: Flags  # accepted on their scores by the chip step
    failed: Flags
    accepted: Flags  # after the wafer step and any ink

    def departures(self, scales: Scales) -> Departures:
        return Departures(self.group, scales, self.scores, self.judged, self.failed)

    def on(self, tests: Indices) -> Self:
        return self._replace(scores=self.scores[:, tests])


def wafers_of(
    connection: sql.Connection, units: Sequence[Unit], trained_on: TrainedOn, tests: Sequence[str]
) -> Iterator[Wafer]:
    by_id = {unit.id: unit for unit in units}
    theirs = bulk.among(connection, runs.c.unit, by_id), runs.c.state == RunState.logged
    select = sql.select(*runs.c["id", "unit", "datalog"]).where(*theirs).order_by(runs.c.id)
    run_ids, of_units, files = bulk.fetch(connection, select)
    stands = bulk.among(connection, _ROW.run, run_ids), states.c.superseded.is_(None)
    chosen = Chosen((*stands, _ROW.why.is_(None)), _ROW.id)
    found = bulk.fetch(connection, chosen.select(*_COLUMNS))
    ids, blocks, in_runs, sites, x, y, codes, *flags = found
    order = np.argsort(numbers := np.array(ids, np.intp), kind="stable")

    of_runs = {
        "lot": Coded.of(by_id[unit].lot_key or None for unit in of_units),
        "wafer": Coded.of(by_id[unit].wafer_key or None for unit in of_units),
        "datalog": Coded.of(files).map(datalogs.of_ids(connection, files).get),
    }
    identity = Identity(len(run_ids), of_runs).take(np.searchsorted(run_ids, in_runs))
    identity = identity.with_fields(site=Coded.of(sites), x=Coded.of(x), y=Coded.of(y)).take(order)
    scores = scores_of(connection, numbers[order], np.array(blocks, np.intp)[order], tests)

    reasons, (passed, overruled) = np.array(codes, np.intp)[order], np.array(flags, bool)[:, order]
    accepted, unjudged = ACCEPTS[reasons], passed & (reasons == Reason.no_measurement)
    judged = accepted & (reasons != Reason.tester_pass)
    failed, accepted = ~(accepted | unjudged), accepted & ~overruled
    for group in groups_of(Chips.of(list(map(TestSpec, tests)), scores, identity=identity)):
        step, rows = trained_on.step_name(group.stated_step), group.rows
        yield Wafer(
            group,
            step,
            numbers[order[rows]],
            scores[rows],
            judged[rows],
            failed[rows],
            accepted[rows],
        )


def in_batches(units: Iterable[Unit], chips: int) -> Iterator[list[Unit]]:
    """Each of so many chips, or as few more as whole units allow."""
    batch, count = list[Unit](), 0
    for unit in units:
        batch.append(unit)
        if (count := count + unit.chips) >= chips:
            yield batch
            batch, count = [], 0
    if batch:
        yield batch
