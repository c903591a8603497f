"""Screening the logged chips of a wafer, and logging what that finds."""

import time
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import orjson
import sqlalchemy as sql

from chipqa.core.arrays import Floats
from chipqa.core.errors import InputError
from chipqa.core.runs import Standing
from chipqa.core.specs import NO_TEST, TestSpec
from chipqa.core.text import listed, printable
from chipqa.log import decisions, lots
from chipqa.log.database import Database
from chipqa.log.query import MAX_DECISIONS, DecisionQuery
from chipqa.log.record import IDENTITY, Decider, pack_columns
from chipqa.log.search import OF_CHIPS, Chosen, as_chips, with_scores
from chipqa.log.sql import bulk, schema
from chipqa.log.sql.bulk import Rows
from chipqa.log.wafers import holds, results
from chipqa.log.wafers.scopes import Scope
from chipqa.model.decision import Decisions
from chipqa.store.artifact import Artifact
from chipqa.store.products import LiveModels
from chipqa.wafer.explanation import Why, whys
from chipqa.wafer.product import Product
from chipqa.wafer.screening import Runs, Screening
from chipqa.wafer.units import judge

_ROW = schema.decisions.c
_LOADED = *OF_CHIPS, *lots.COUNTED, "chip", "failed_test", "retest"
_TRIES = 3
_EXPLAINED = "message", "cut", "test", "score", "wafer_median", "neighbours_median"
_LIFTED = "The wafer was screened again, and it is no longer rejected."


class _Reject(NamedTuple):
    version: str
    rule: str
    why: str


class StillTestingError(InputError):
    pass


def screen_lot(
    database: Database,
    model: str,
    models: LiveModels,
    lot: str | None,
    wafer: str | None = None,
) -> list[Scope]:
    """One wafer, or all of a lot's. Returns them, and none if the log has no such chips."""
    with database.reading() as connection:
        chosen = Chosen.chips(connection, DecisionQuery(model=model, lot=lot, wafer=wafer))
        if lot is None:  # each lot has a wafer 1
            chosen = chosen.where(bulk.hidden(_ROW.lot_key) == "")
        found = chosen.counts(connection, *Scope._fields)
    scopes = sorted({Scope.of(*keys) for keys in bulk.tuples(found, Scope._fields)})
    for scope in scopes:
        screen_wafer(database, model, models, scope, by_any_version=False)
    return scopes


def screen_wafer(
    database: Database, model: str, models: LiveModels, scope: Scope, *, by_any_version: bool
) -> Screening | None:
    """None if nothing has changed since it was screened by this version, or else by any.

    The work is done without the write lock, and again if a chip arrives meanwhile.
    """
    artifact, product = models.artifacts[model], models.product_of(model)
    version = None if by_any_version else artifact.version
    no_map = _other_steps(product, model)
    product = replace(product, models={model: product.models[model]})
    for _ in range(_TRIES):
        with database.reading() as connection:
            newest = scope.newest(connection, model)
            if newest is None or results.is_current(connection, model, scope, newest, version):
                return None
            every = scope.decisions(connection, model)
            rows = every.some(connection, _LOADED, MAX_DECISIONS + 1, newest=False)
            if bulk.count_of(rows) > MAX_DECISIONS:
                raise InputError(f"more than {MAX_DECISIONS:,} chips cannot be screened together")
            runs, rows = _loaded(connection, rows, artifact)
            earlier, rejects = results.ids(connection, model, scope), _rejects(connection, rows)
        # Only the version that rejected a die can clear it: the chip step is not run again.
        kept = {at: each.rule for at, each in rejects.items() if each.version != artifact.version}
        judgement = judge(product, [replace(runs, kept=kept)])
        (screening,) = judgement.screenings
        reasons, stored = whys(screening), results.rows_of(judgement, no_map)
        with database.writing(after_others=True) as connection:
            as_read = scope.newest(connection, model), results.ids(connection, model, scope)
            if as_read == (newest, earlier):
                made = {"time": time.time_ns(), "model": model, "version": artifact.version}
                _overrule(connection, made, rows, rejects, screening, reasons)
                results.keep(connection, made, scope, newest, stored)
                holds.update(connection, made, scope, judgement)
                return screening
    raise StillTestingError(
        printable(f"chips of {runs.groups[0]} are still arriving; screen it once it is whole")
    )


def _other_steps(product: Product, model: str) -> str | None:
    """The log keeps each model's chips apart, and a map from one's alone would miss failures."""
    own = product.models[model].steps
    others = {name for name, step in product.steps if not any(map(step.is_met_by, own))}
    if not others:
        return None
    return (
        f"its other test steps are those of model {listed(sorted(others))}, and the log cannot "
        "join them; write its map with `chipqa screen`"
    )


def _rejects(connection: sql.Connection, rows: Rows) -> dict[int, _Reject]:
    """Those of earlier screenings that stand, by the chip's position."""
    positions = {reject: chip for chip, reject in enumerate(rows["overruled"]) if reject}
    those = bulk.among(connection.dialect, _ROW.id, positions)
    found = bulk.fetch(connection, sql.select(*_ROW["id", *_Reject._fields]).where(those))
    return {positions[number]: _Reject(*rest) for number, *rest in bulk.tuples(found, found)}


def _loaded(connection: sql.Connection, rows: Rows, artifact: Artifact) -> tuple[Runs, Rows]:
    """With the decisions as they were made, by whichever version; and the rows that stand."""
    is_standing = [since is None for since in rows["superseded"]]
    numbers = {chip: n for n, chip in enumerate(compress(rows["chip"], is_standing))}
    standing_rows = bulk.only(rows, is_standing)
    rows = bulk.only(rows, [chip in numbers for chip in rows["chip"]])  # the others are pruned
    stands = Standing(
        np.array([numbers[chip] for chip in rows["chip"]], np.intp),
        np.flatnonzero([since is None for since in rows["superseded"]]),
    )
    others = sorted(set(rows["failed_test"]) - {None, *artifact.model.tests})
    tests = [*artifact.tests, *map(TestSpec, others)]
    positions = {test.name: at for at, test in enumerate(tests)}
    records = as_chips(connection, rows, tests, _scores(connection, rows, tests))
    chips = replace(records, later=None).by(stands)
    failed = np.array([positions.get(test, NO_TEST) for test in rows["failed_test"]], np.intp)
    decided = Decisions(np.array(rows["reason"], np.uint8), np.full(len(records), np.nan), failed)
    of_retests = decided.take(chips.retests_or_empty().positions)
    runs = Runs(
        artifact.model, artifact.wafer_step, chips, decided.take(stands.records), of_retests
    )
    return runs, standing_rows


def _scores(connection: sql.Connection, rows: Rows, tests: Sequence[TestSpec]) -> Floats:
    parts = with_scores(connection, rows, [test.name for test in tests])
    return np.vstack([np.empty((0, len(tests))), *(scores for _, scores in parts)])


def _overrule(
    connection: sql.Connection,
    made: dict[str, Any],
    rows: Rows,
    rejects: dict[int, _Reject],
    screening: Screening,
    reasons: dict[int, Why],
) -> None:
    """Log each reject that is not logged so already, and each that no longer holds."""
    texts, overruled, accepted = dict[int, str](), dict[int, Any](), screening.decisions.accepted
    for chip, reject in enumerate(rows["overruled"]):
        if why := reasons.get(chip):
            text = _as_json(why._asdict())
            if rejects.get(chip) != (made["version"], why.rule, text):
                texts[chip] = text
        elif reject and screening.rules[chip] is None:
            overruled[chip] = None
            if accepted[chip]:
                texts[chip] = _as_json({"message": _LIFTED})

    if texts:
        own = np.array(list(texts))
        copied = (*IDENTITY, "chip", "datalog", "passed", "soft_bin")
        columns = {name: [rows[name][chip] for chip in texts] for name in copied}
        columns |= {"bin": screening.bins.take(own).tolist(), "why": list(texts.values())}
        columns["rule"] = screening.rules.take(own).tolist()
        # Rounded, as SQLite's JSON would give it back with fewer digits than PostgreSQL's.
        distances = {chip: float(f"{why.distance:.10g}") for chip, why in reasons.items()}
        columns["distance"] = list(map(distances.get, texts))
        model, chips = screening.runs.model, screening.runs.chips
        decider = Decider(made["model"], made["version"], model.threshold, model.tests)
        scores = chips.scores[own, : len(model.tests)]
        records = pack_columns(decider, scores, screening.decisions.take(own), columns, None)
        first = decisions.add_of_wafer_step(connection, records, made["time"])
        overruled |= {chip: first + n for n, chip in enumerate(texts) if chip in reasons}

    before = {name: [rows[name][chip] for chip in overruled] for name in ("id", *lots.COUNTED)}
    after = before | {"overruled": list(overruled.values())}
    bulk.update(connection, schema.decisions, {name: after[name] for name in ("id", "overruled")})
    lots.recount(connection, gone=[before], back=[after])


def _as_json(why: dict[str, Any]) -> str:
    return orjson.dumps({name: why.get(name) for name in _EXPLAINED}).decode()
