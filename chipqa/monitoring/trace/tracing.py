"""A trace from end to end."""

from collections.abc import Sequence
from math import ceil, isfinite
from typing import Any, NamedTuple

import numpy as np
import sqlalchemy as sql

from chipqa.core.errors import InputError, parameter
from chipqa.core.specs import NO_TEST
from chipqa.core.text import counted, listed, percent, printable
from chipqa.log import results, units
from chipqa.log.database import Database
from chipqa.log.logged import blocks_of
from chipqa.log.query import EXAMPLE_CHIP, MAX_ALIKE
from chipqa.log.sql import schema
from chipqa.model.decision import ACCEPTS, REASONS
from chipqa.monitoring.trace import alike, listing
from chipqa.monitoring.trace.comparing import Comparison, Look
from chipqa.monitoring.trace.finding import Wanted, results_of
from chipqa.store.products import LiveModels
from chipqa.wafer.explanation import how_far
from chipqa.wafer.measures.departures import FEWEST_DIES, quartiles, readings_of
from chipqa.wafer.measures.signs import CHANCE, Ordinary, Sign
from chipqa.wafer.step import RULE_OF, Screens

_MOST_SCREENS = 10


class Seen(NamedTuple):
    """What one look at the die showed."""

    comparison: Comparison
    look: Look
    screens: Screens
    ordinary: Ordinary
    signs: list[Sign]
    farthest: Sign


def trace(
    database: Database, live: LiveModels, model: str | None, wanted: Wanted, limit: int
) -> results.Trace:
    if not 0 <= limit <= MAX_ALIKE:
        raise InputError(f"{parameter('limit')} must be from 0 to {MAX_ALIKE:,}")
    if model is not None and model not in live.artifacts:
        raise InputError(f"no model named {model!r} is live; choose one with {parameter('model')}")
    with database.reading() as connection:
        own = results_of(connection, live, model, wanted)
        standing = [row for row in own if row.superseded is None]
        seen = _seen(connection, live, standing, [row for row in own if row.superseded])
        unseen = _tests_not_looked_at(connection, standing, seen)
    best = min(seen, key=lambda each: (each.farthest.chance, -each.farthest.size), default=None)
    signs = [(sign, each) for each in seen for sign in each.signs]
    signs.sort(key=lambda pair: pair[0].cost())

    found, entries = alike.Matches.ranked(), []
    if best and best.signs:
        signature = alike.Signature.of(best.comparison, best.look, best.screens, best.signs)
        models = live.judged_with(best.comparison.model)
        found = alike.search(database, best.comparison, signature) if signature.rows else found
        with database.reading() as connection:
            found = listing.accepted_at_every_step(connection, models, found)
            entries = listing.entries(connection, models, found, limit)

    last, remarks = standing[-1], _remarks(standing, best, len({each.comparison for each in seen}))
    if unseen:
        remarks.append(f"The live version's screens cannot measure its {listed(unseen)}.")
    return results.Trace(
        model=best.comparison.model if best and best.signs else last.model,
        lot=last.lot,
        wafer=last.wafer,
        x=last.x if last.placed else None,
        y=last.y if last.placed else None,
        chip_id=wanted.chip_id or last.chip_id,
        message=printable(" ".join(remarks)),
        chance=best.farthest.chance if best else None,
        compared=best.ordinary.count if best else 0,
        screens=[_screen(sign, each, len(standing) > 1) for sign, each in signs[:_MOST_SCREENS]],
        searched=found.searched,
        found=len(found.ids),
        alike=entries,
    )


def _seen(
    connection: sql.Connection, live: LiveModels, standing: Sequence[Any], retested: Sequence[Any]
) -> list[Seen]:
    """How the die looks, at each step where its wafer has enough dies to compare."""
    comparisons, row = [], schema.units.c
    for result in standing:
        is_counted = (row.lot_key != EXAMPLE_CHIP["lot"]) | (row.id == result.unit)
        every = units.find(connection, row.model == result.model, row.newest > 0, is_counted)
        comparison = Comparison.of(
            connection, live.artifacts[result.model], every, result, retested
        )
        comparisons += [comparison] if comparison.can_be_made else []
    seen, found = [], {each: each.ordinary(connection) for each in comparisons}
    for comparison, (screens, ordinary) in found.items():
        elsewhere = [other for _, other in found.values() if other is not ordinary]
        for look in comparison.looks:
            die = look.sigmas(screens)
            signs, farthest = ordinary.signs(die, elsewhere), ordinary.farthest(die, elsewhere)
            seen.append(Seen(comparison, look, screens, ordinary, signs, farthest))
    return seen


def _tests_not_looked_at(
    connection: sql.Connection, standing: Sequence[Any], seen: Sequence[Seen]
) -> list[str]:
    """The tests that the live version dropped; and those that never varied but on this die."""
    found = list[str]()
    for each in seen:
        wafer, die, _ = each.look
        readings = readings_of(wafer.scores, np.arange(wafer.scores.shape[1]), wafer.judged)
        tests, medians = each.comparison.artifact.model.tests, quartiles(readings)[1]
        differs = np.flatnonzero(np.abs(readings[:, die] - medians) > 0)
        found += (tests[test] for test in np.setdiff1d(differs, each.screens.scales.tests))
        (result,) = (row for row in standing if row.id == wafer.ids[die])
        (block,) = blocks_of(connection, [result.block])
        found += (test for test in block.tests if test not in tests)
    return list(dict.fromkeys(found))


def _screen(sign: Sign, seen: Seen, has_steps: bool) -> results.Screen:
    (wafer, die, _), screens = seen.look, seen.screens
    test, score, median = screens.tests_of(sign.measure).item(sign.row), None, None
    if test != NO_TEST:
        readings = readings_of(wafer.scores, np.array([test]), wafer.judged)
        score, median = readings.item(die), quartiles(readings)[1].item()
    cuts = screens.cuts.get(sign.measure)
    cut = float(cuts[sign.row, int(sign.distance > 0)]) if cuts is not None else np.inf
    where = f"At step {wafer.step or seen.comparison.model}: " if has_steps else ""
    return results.Screen(
        rule=RULE_OF[sign.measure].name,
        test=None if test == NO_TEST else seen.comparison.artifact.model.tests[test],
        distance=sign.distance,
        loss=sign.loss,
        chance=sign.chance,
        cut=float(np.copysign(cut, sign.distance)) if isfinite(cut) else None,
        score=score,
        wafer_median=median,
        model=seen.comparison.model,
        step=wafer.step,
        message=printable(f"{where}{_in_words(sign, seen)}."),
    )


def _in_words(sign: Sign, seen: Seen) -> str:
    (wafer, die, is_earlier), test = seen.look, seen.screens.tests_of(sign.measure).item(sign.row)
    tests = [] if test == NO_TEST else [seen.comparison.artifact.tests[test]]
    (text,) = how_far(sign.measure, wafer.group, wafer.failed, [die], tests, [sign.distance])
    return f"{text}, in a result that a retest replaced" if is_earlier else text


def _remarks(standing: Sequence[Any], best: Seen | None, steps: int) -> list[str]:
    reasons = [REASONS[row.final_reason] for row in standing if not ACCEPTS[row.final_reason]]
    remarks = [f"It is not accepted; the reason is {reasons[0]}."] if reasons else []
    if best is None:
        return [
            *remarks,
            f"It cannot be traced, as its wafer or lot has fewer than {FEWEST_DIES} passing dies "
            "with scores to compare it with.",
        ]
    count, sign = best.ordinary.count, best.farthest
    as_far = f"{percent(sign.chance)} of ordinary dies stand out as far on some rule or test"
    if best.signs:
        return [
            *remarks,
            f"It left a trace. Going by {counted(count, 'other good die')}, {as_far}.",
        ]
    if not any(row.measured for row in standing):
        remarks.append("It left no trace: it has no scores, and lies among no unusual failures.")
    elif count + 1 < (needed := ceil(steps / CHANCE)):
        remarks.append(
            f"It cannot be traced: that takes {needed - 1} other good dies, not {count}."
        )
    else:
        farthest = f"Where it stands out most: {_in_words(sign, best)}." if sign.size else ""
        remarks.append(f"It left no trace, so no screen is likely to stop its like. {farthest}")
        remarks.append(f"But going by {counted(count, 'other good die')}, {as_far}.")
    return remarks
