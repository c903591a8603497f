"""Giving a unit's logged runs to `judge`, and logging what it finds."""

import time
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import replace
from itertools import groupby
from typing import Any, NamedTuple, Self

import numpy as np
import sqlalchemy as sql

from chipqa.core.errors import InputError
from chipqa.core.identity import Identity
from chipqa.core.specs import NO_TEST, TestSpec
from chipqa.core.text import natural_order, printable
from chipqa.log import units
from chipqa.log.database import Database
from chipqa.log.dispositions import records
from chipqa.log.errors import LogUnavailableError, NotReadyError
from chipqa.log.logged import Logged
from chipqa.log.query import MAX_DECISIONS
from chipqa.log.record import Decider
from chipqa.log.settlement import Settlement
from chipqa.log.sql import schema
from chipqa.log.units import Scope, Unit
from chipqa.log.wafers import holds, left_out, limits, recalls, rejects, screenings
from chipqa.log.wafers.rejects import Rejects
from chipqa.model.decision import Decisions
from chipqa.store.artifact import Artifact
from chipqa.store.products import LiveModels
from chipqa.wafer import groups
from chipqa.wafer.checks import lot_holds
from chipqa.wafer.dispositions import Ink
from chipqa.wafer.holds import Check, Hold
from chipqa.wafer.screening import Runs
from chipqa.wafer.units import JudgedUnit, judge

_TRIES, _THREADS = 3, 2


class Screened(NamedTuple):
    """A unit at one step, by a model that has screens."""

    name: str
    chips: int
    rejected: int
    unscreened: int


class NotScreened(NamedTuple):
    scope: Scope
    error: Exception


class _Part(NamedTuple):
    """One model's, ready to be written."""

    settlement: Settlement
    rejects: Rejects | None  # none if it has no decisions left
    rows: list[dict[str, Any]]
    limits: limits.Used
    inked: int = 0

    def write(self, connection: sql.Connection, now: int) -> None:
        overruled = self.rejects.write(connection, now) if self.rejects else None
        unit = self.settlement.write(connection, now, overruled)
        units.save(connection, [unit._replace(inked=self.inked)])


class _Judged(NamedTuple):
    scope: Scope
    parts: list[_Part]
    holds: list[holds.Found]
    steps: list[Screened]

    def is_current(self, connection: sql.Connection, models: Collection[str]) -> bool:
        return len(_units(connection, models, self.scope)) == len(self.parts) and all(
            part.settlement.is_current(connection, for_every_chip=True) for part in self.parts
        )


def screen_units(
    database: Database,
    models: LiveModels,
    model: str,
    scopes: Collection[Scope],
    *,
    on_request: bool,
) -> Iterator[Screened | NotScreened]:
    """Screens the units that have changed; `on_request`, also those that other versions screened.

    The work is done without the write lock, and again if a chip arrives meanwhile. A lot's wafers
    are written together, with the lot's own holds.
    """
    versions = {name: models.versions[name] for name in models.judged_with(model)}

    def attempt(scope: Scope) -> _Judged | NotScreened | None:
        try:
            with database.reading() as connection:
                found = _units(connection, versions, scope)
                if not _is_due(connection, found, versions if on_request else None):
                    return None
                inks = inks_on(connection, models.names_of(model), scope)
                return _judged(connection, models, scope, found, list(inks.values()))
        except LogUnavailableError:
            raise
        except Exception as error:  # one wafer must not stop the others
            return NotScreened(scope, error)

    in_order = sorted(
        scopes, key=lambda s: (natural_order(s.lot_key), s.lot, natural_order(s.wafer_key))
    )
    for lot, own in groupby(in_order, lambda scope: scope.lot):
        waiting = list(own)
        for _ in range(_TRIES):
            with ThreadPoolExecutor(_THREADS) as threads:
                attempts = [threads.submit(copy_context().run, attempt, scope) for scope in waiting]
            results = [each.result() for each in attempts]
            yield from (each for each in results if isinstance(each, NotScreened))
            judged = [each for each in results if isinstance(each, _Judged)]
            written = _write(database, models, versions, lot, judged) if judged else {}
            yield from (step for each in judged if each.scope in written for step in each.steps)
            # A station that is still at a unit will have it screened once it is done.
            done = {scope for scope, is_whole in written.items() if is_whole or not on_request}
            waiting = [each.scope for each in judged if each.scope not in done]
        for scope in waiting:
            name = groups.Unit(scope.lot_key, scope.wafer_key).name()
            cause = f"chips of {name} are still arriving; screen it once it is whole"
            yield NotScreened(scope, NotReadyError(printable(cause)))


def inks_on(connection: sql.Connection, names: Collection[str], scope: Scope) -> dict[int, Ink]:
    """The inks on a wafer, by their dispositions' ids."""
    found = records.standing(connection, "ink", [scope.lot_key])
    own = (each for each in found if each.record.is_of(names) and each.record.covers(scope))
    return {each.id: each.record.as_ink() for each in own}


class Inking(NamedTuple):
    """A wafer with other inks. No screen runs and no hold changes, so it need not be whole."""

    models: Collection[str]
    judged: _Judged

    @classmethod
    def of(
        cls, connection: sql.Connection, live: LiveModels, model: str, scope: Scope, inks: list[Ink]
    ) -> Self:
        found = _units(connection, live.judged_with(model), scope)
        stored = screenings.of_units(connection, found)
        # By the versions that drew its map, so that a promotion changes nothing else on it.
        versions = {unit.model: row.version for unit in found for row in stored[unit.id]}
        names = screenings.models_of(row for rows in stored.values() for row in rows)
        models = live.with_versions(
            versions, {*names, *(u.model for u in found)} if names else None
        )
        judged = _judged(connection, models, scope, found, inks, screens=False)
        return cls(live.judged_with(model), judged)

    def is_current(self, connection: sql.Connection) -> bool:
        return self.judged.is_current(connection, self.models)

    def write(self, connection: sql.Connection) -> None:
        for part in self.judged.parts:
            part.write(connection, time.time_ns())
            screenings.redraw(connection, part.settlement.unit, part.rows)


def _units(connection: sql.Connection, models: Collection[str], scope: Scope) -> list[Unit]:
    found = units.find(connection, *scope.is_in(schema.units), schema.units.c.revision > 0)
    return sorted((unit for unit in found if unit.model in models), key=lambda unit: unit.model)


def _is_due(connection: sql.Connection, found: list[Unit], versions: dict[str, str] | None) -> bool:
    stored = screenings.of_units(connection, found)
    if all(unit.pruned and not unit.newest for unit in found):
        return False

    by_others = (
        versions and (row.version, row.models) != (versions[unit.model], ",".join(versions))
        for unit in found
        for row in stored[unit.id]
    )
    return any(by_others) or not all(screenings.is_current(u, stored[u.id]) for u in found)


def _judged(
    connection: sql.Connection,
    models: LiveModels,
    scope: Scope,
    found: list[Unit],
    inks: Sequence[Ink],
    *,
    screens: bool = True,
) -> _Judged:
    """Loads and judges a wafer's runs. Without `screens`, their earlier rejects stand."""
    parts, loaded = list[_Part](), list[tuple[Settlement, Runs, dict[int, rejects.Earlier]]]()
    for unit in found:
        if unit.chips > MAX_DECISIONS:
            raise InputError(f"more than {MAX_DECISIONS:,} chips cannot be screened together")
        settlement, logged, identity = Settlement.of(connection, unit)
        if not settlement.is_own.any():
            parts.append(_Part(settlement, None, [], {}))
            continue
        artifact, known = models.artifacts[unit.model], rejects.earlier(connection, settlement)
        # Only the version that rejected a die can clear it: the chip step is not run again.
        kept = {
            at: each.rule
            for at, each in known.items()
            if each.rule != rejects.INKED and not (screens and each.version == artifact.version)
        }
        runs = _runs(connection, artifact, settlement, logged, identity)
        if not screens:
            runs = replace(runs, wafer_step=replace(runs.wafer_step, screens=None, dpat=None))
        loaded.append((settlement, replace(runs, kept=kept), known))

    missing = left_out.of_unit(connection, models.judged_with(found[0].model), scope)
    files = {row.name: Check.unreadable if row.is_unreadable else Check.left_out for row in missing}
    judgement = judge(
        models.product_of(found[0].model),
        [runs for _, runs, _ in loaded],
        {(scope.lot_key or None, scope.wafer_key or None): files},
        inks,
    )
    settlements = {runs: settlement for settlement, runs, _ in loaded}

    def is_own(judged: JudgedUnit) -> bool:
        first = judged.tested[0]
        settlement = settlements[first.runs]
        return bool(settlement.is_own[settlement.stands.records[first.group.rows[0]]])

    own = list(filter(is_own, judgement.units))
    for (settlement, runs, known), screening in zip(loaded, judgement.screenings, strict=True):
        name, model = settlement.unit.model, runs.model
        decider = Decider(name, models.versions[name], model.threshold, model.tests)
        rows = [screenings.row_of(each, screening) for each in own]
        decided = Rejects.of(connection, decider, settlement, screening, known)
        used = limits.used_on((each.unit for each in own), runs)
        parts.append(_Part(settlement, decided, rows, used, len(screening.inked)))

    held = list[holds.Found]()
    for each in own:
        by_step = {tested.step_name: settlements[tested.runs].unit for tested in each.tested}
        is_pruned = each.unit.is_wafer and any(unit.pruned for unit in found)
        for hold in [*each.holds, Hold(each.unit, None, Check.pruned)] if is_pruned else each.holds:
            unit = by_step.get(hold.step, found[0])
            contents = sorted({str(row.sha256) for row in missing if row.name in hold.names})
            held.append(holds.Found(hold, unit.model, unit.lot, unit.wafer, contents))
    steps = [
        Screened(
            str(tested.group),
            len(tested.group),
            int((tested.screening.rules.given[tested.group.rows] & tested.failed).sum()),
            int(tested.screening.unscreened[tested.group.rows].sum()),
        )
        for each in own
        for tested in each.tested
        if tested.runs.wafer_step.reads_scores
    ]
    return _Judged(scope, parts, held, steps)


def _runs(
    connection: sql.Connection,
    artifact: Artifact,
    settlement: Settlement,
    logged: Logged,
    identity: Identity,
) -> Runs:
    """A unit's runs, with the decisions as they were made, by whichever version."""
    others = sorted({test for test in logged.failed_test if test} - {*artifact.model.tests})
    tests = [*artifact.tests, *map(TestSpec, others)]
    positions: dict[str | None, int] = {test.name: at for at, test in enumerate(tests)}
    chips = logged.chips(connection, tests, identity).by(settlement.stands)
    failed = np.array([positions.get(test, NO_TEST) for test in logged.failed_test], np.intp)
    decided = Decisions(np.array(logged.reason, np.uint8), np.full(len(failed), np.nan), failed)
    standing = decided.take(settlement.stands.records)
    of_retests = decided.take(chips.retests_or_empty().positions)
    return Runs(artifact.model, artifact.wafer_step, chips, standing, of_retests)


def _write(
    database: Database,
    models: LiveModels,
    versions: dict[str, str],
    lot: Scope,
    judged: Sequence[_Judged],
) -> dict[Scope, bool]:
    """Returns those that could be written, and whether nothing at all has come for each since."""
    written = dict[Scope, bool]()
    with database.writing(after_others=True) as connection:
        now = time.time_ns()
        for each in (each for each in judged if each.is_current(connection, versions)):
            scope, seen = each.scope, {part.settlement.unit for part in each.parts}
            written[scope] = set(_units(connection, versions, scope)) == seen
            for part in each.parts:
                unit = part.settlement.unit
                part.write(connection, now)
                made = {"time": now, "version": versions[unit.model], "models": ",".join(versions)}
                made["product"] = models.product_key(unit.model)
                screenings.keep(connection, unit, [row | made for row in part.rows])
                limits.add(connection, unit, versions[unit.model], now, part.limits)
            is_empty = not any(part.rejects for part in each.parts)
            holds.update(connection, versions, scope, each.holds, by_lot=False, is_empty=is_empty)
        product = models.product_of(next(iter(versions)))
        spelt = judged[0].parts[0].settlement.unit.lot
        of_lot = [
            holds.Found(hold, name, spelt, None)
            for name in versions
            for step, wafers in screenings.in_lot(connection, name, lot).items()
            for hold in lot_holds(
                product, lot.lot_key, step, wafers, models.artifacts[name].wafer_step.holds
            )
        ]
        holds.update(connection, versions, lot, of_lot, by_lot=True)
        recalls.check(connection, lot)
    return written
