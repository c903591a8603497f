"""What a station's request does to the decision that stood for its chip.

This is `core.runs` for one more request, which needs nothing of the chip's history but that
decision. `settlement` applies the rule in full, and a property test holds the two together.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import sqlalchemy as sql

from chipqa.log import same_key
from chipqa.log.keys import Names
from chipqa.log.record import Decider
from chipqa.log.sql import bulk
from chipqa.log.sql.schema import ACCEPTED, OWN_IS_IN_FORCE, decisions, states
from chipqa.log.units import Totals

_STANDING = f"""
JOIN {decisions} AS found ON found.id = (
    SELECT own.id FROM {decisions} AS own LEFT JOIN {states} AS state ON state.decision = own.id
    WHERE {{same}} AND own.model || '' = sent.model AND own.why IS NULL
        AND state.superseded IS NULL AND {OWN_IS_IN_FORCE}
    ORDER BY own.id DESC LIMIT 1
) LEFT JOIN {states} AS state ON state.decision = found.id
"""
_FOUND = (
    "found.chip_key",
    "found.id",
    f"found.reason IN {ACCEPTED}",
    "found.datalog IS NOT NULL",
    "found.is_trial",
    f"coalesce(state.first_accepted, found.reason IN {ACCEPTED})",
    "state.overruled",
)
_REPLACING = """ON CONFLICT (decision) DO UPDATE SET superseded = excluded.superseded,
    first_accepted = excluded.first_accepted, overruled = excluded.overruled"""


class _Standing(NamedTuple):
    """A chip's decision that stands, as `_FOUND` selects it."""

    id: int
    accepted: bool
    is_of_datalog: bool
    is_trial: bool
    first_accepted: bool
    overruled: int | None


def follow(
    connection: sql.Connection,
    decider: Decider,
    names: Names,
    keys: list[str],
    in_runs: Sequence[int],
    accepted: Sequence[bool],
    first: int,
    times: Sequence[int],
) -> dict[int, Totals]:
    """Updates the chips' states, under the write lock, before requests get ids from `first`.

    Returns what they add to each run's totals.
    """
    found_keys, *found = same_key.look_up(connection, names, keys, _FOUND, _STANDING, decider.model)
    standing = dict(zip(found_keys, map(_Standing, *found), strict=True))
    rows = dict[int, Any]()  # of `states`, by decision
    gained, lost = list[Any](), list[Any]()  # each chip's run, and what `Totals.of_chip` takes
    for number, (key, run, is_accept, time) in enumerate(
        zip(keys, in_runs, accepted, times, strict=True), first
    ):
        at_first, overruled = is_accept, None
        if old := standing.get(key):
            at_first, overruled = old.first_accepted, old.overruled
            if not old.accepted and (old.is_of_datalog or (decider.is_trial and not old.is_trial)):
                rows[number] = number, time, at_first, None  # that reject stands
                continue
            rows[old.id] = old.id, time, at_first, None
            lost.append((run, old.accepted, at_first, overruled is not None))
            if overruled or at_first != is_accept:  # no retest undoes the wafer step's reject
                rows[number] = number, None, at_first, overruled
        standing[key] = _Standing(number, is_accept, False, decider.is_trial, at_first, overruled)
        gained.append((run, is_accept, at_first, overruled is not None))
    if rows:
        store(connection, *map(list, zip(*rows.values(), strict=True)))
    changes, added = Counter(gained), defaultdict[int, Totals](Totals)
    changes.subtract(Counter(lost))
    for (run, *chip), count in changes.items():
        added[run] = added[run].plus(Totals.of_chip(*chip), count)
    return added


def store(connection: sql.Connection, *columns: list[object]) -> None:
    """Adds or replaces rows of `states`, given a list for each of its columns."""
    bulk.insert(connection, dict(zip(states.c, columns, strict=True)), _REPLACING)
