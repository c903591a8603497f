"""What a station's request does to the decision that stood for its chip.

This is `core.runs` for one more request, which needs nothing of the chip's history but that
decision. `settlement` applies the rule in full, and a property test holds the two together.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import sqlalchemy as sql

from chipqa.log import same_key
from chipqa.log.keys import Names
from chipqa.log.record import Decider
from chipqa.log.sql import bulk
from chipqa.log.sql.schema import ACCEPTED, OWN_IS_IN_FORCE, decisions, states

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

# A chip's run, and whether it is accepted, was so at its first test, and is overruled.
Kind = tuple[int, bool, bool, bool]


def follow(
    connection: sql.Connection,
    decider: Decider,
    names: Names,
    keys: list[str],
    in_runs: Sequence[int],
    accepted: Sequence[bool],
    first: int,
    times: Sequence[int],
) -> Counter[Kind]:
    """Under the write lock, before the requests are inserted with the ids from `first`.

    Returns how many more chips of each kind there are.
    """
    found_keys, *found = same_key.look_up(connection, names, keys, _FOUND, _STANDING, decider.model)
    standing = dict(zip(found_keys, zip(*found, strict=True), strict=True))
    new, gained, lost = dict[int, Any](), list[Kind](), list[Kind]()
    for number, (key, run, is_accept, time) in enumerate(
        zip(keys, in_runs, accepted, times, strict=True), first
    ):
        at_first, overruled = is_accept, None
        if key in standing:
            old, was_accept, of_datalog, was_trial, at_first, overruled = standing[key]
            if not was_accept and (of_datalog or (decider.is_trial and not was_trial)):
                new[number] = number, time, at_first, None
                continue
            new[old] = old, time, at_first, None
            lost.append((run, was_accept, at_first, overruled is not None))
            if overruled or at_first != is_accept:  # no retest undoes the wafer step's reject
                new[number] = number, None, at_first, overruled
        standing[key] = number, is_accept, False, decider.is_trial, at_first, overruled
        gained.append((run, is_accept, at_first, overruled is not None))
    if new:
        store(connection, *map(list, zip(*new.values(), strict=True)))
    changes = Counter(gained)
    changes.subtract(Counter(lost))
    return changes


def store(connection: sql.Connection, *columns: list[object]) -> None:
    """Adds or replaces rows of `states`, given a list for each of its columns."""
    bulk.insert(connection, dict(zip(states.c, columns, strict=True)), _REPLACING)
