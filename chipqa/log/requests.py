"""What a station's request does to the decision that stood for its chip.

This is `core.runs` for one more request, which needs nothing of the chip's history but that
decision. `settlement` applies the rule in full, and a property test holds the two together.
"""

from collections import Counter
from collections.abc import Sequence

import sqlalchemy as sql

from chipqa.log.record import Decider
from chipqa.log.sql import bulk
from chipqa.log.sql.schema import decisions, runs, states
from chipqa.model.decision import ACCEPTS

_ACCEPTS = ACCEPTS.tolist()
_STANDING = f"""
JOIN {decisions} AS found ON found.id = (
    SELECT own.id FROM {decisions} AS own LEFT JOIN {states} AS state ON state.decision = own.id
    WHERE own.chip_key = sent.chip_key AND own.model || '' = sent.model AND own.why IS NULL
        AND state.superseded IS NULL
        AND (own.datalog IS NULL OR (SELECT state FROM {runs} WHERE id = own.run) = 0)
    ORDER BY own.id DESC LIMIT 1
) LEFT JOIN {states} AS state ON state.decision = found.id
"""
_FOUND = (
    *(f"found.{name}" for name in ("chip_key", "id", "reason", "datalog", "is_trial")),
    *(f"state.{name}" for name in ("first_accepted", "overruled")),
)
_REPLACING = """ON CONFLICT (decision) DO UPDATE SET superseded = excluded.superseded,
    first_accepted = excluded.first_accepted, overruled = excluded.overruled"""

# A decision's `superseded`, `first_accepted` and `overruled`.
State = tuple[int | None, bool, int | None]
# By a request's position, and by whether a chip is accepted, was so at first, and is overruled:
# how many more such chips there are than if each request were of a new one.
Changes = Counter[tuple[int, bool, bool, bool]]


def follow(
    connection: sql.Connection,
    decider: Decider,
    keys: list[str],
    accepted: Sequence[bool],
    first: int,
    times: Sequence[int],
) -> Changes:
    """Under the write lock, before the requests are inserted with the ids from `first`."""
    distinct = list(dict.fromkeys(keys))
    sent = {decisions.c.chip_key: distinct, decisions.c.model: decider.model}
    found, changes = bulk.look_up(connection, sent, _FOUND, _STANDING), Changes()
    if not found[0] and len(distinct) == len(keys):
        return changes

    standing = {}
    for key, number, reason, datalog, is_trial, was_first, overruled in zip(*found, strict=True):
        is_accept = _ACCEPTS[reason]
        is_firm = not is_accept and bool(datalog or (decider.is_trial and not is_trial))
        at_first = is_accept if was_first is None else bool(was_first)
        standing[key] = number, is_accept, is_firm, at_first, overruled
    new = dict[int, State]()
    for at, (key, is_accept) in enumerate(zip(keys, accepted, strict=True)):
        if key not in standing:
            standing[key] = first + at, is_accept, False, is_accept, None
            continue
        number, was_accept, is_firm, at_first, overruled = standing[key]
        if is_firm:
            new[first + at] = times[at], at_first, None
            changes[at, is_accept, is_accept, False] -= 1
            continue
        # The wafer step's reject passes on, so that no retest undoes it.
        standing[key], new[number] = (
            (first + at, is_accept, False, at_first, overruled),
            (times[at], at_first, None),
        )
        if overruled or at_first != is_accept:
            new[first + at] = None, at_first, overruled
        changes[at, was_accept, at_first, bool(overruled)] -= 1
        if overruled or at_first != is_accept:
            changes[at, is_accept, is_accept, False] -= 1
            changes[at, is_accept, at_first, bool(overruled)] += 1
    store(connection, list(new), *map(list, zip(*new.values(), strict=True)))
    return changes


def store(connection: sql.Connection, *columns: list[object]) -> None:
    """The columns of `states`."""
    bulk.insert(connection, dict(zip(states.c, columns, strict=True)), _REPLACING)
