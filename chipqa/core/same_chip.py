"""The one rule for which records are of the same chip.

A place on a named wafer names a die, and otherwise an id names a chip, within its lot and wafer.
Placeholders name nothing. Running numbers restart, so in a datalog a repeated one is a new part,
unless the tester marks a retest. `failed` is always the records that their tester failed.
"""

from collections import defaultdict
from collections.abc import Hashable

import numpy as np

from chipqa.core.arrays import Flags, Indices
from chipqa.core.identity import NO_COORDINATE, NONE, Coded, Identity, numbered
from chipqa.core.steps import common_names
from chipqa.core.text import natural_order

MOST_TESTS_OF_A_CHIP = 10  # STDF counts up to nine retests; a name used more is a placeholder
_LONGEST_RUNNING_NUMBER = 7  # digits
_ID = "lot", "wafer", "chip_id"


def is_running_number(chip_id: str) -> bool:
    """Whether a canonical id is a count that every tester gives afresh, and not a serial."""
    return len(chip_id) <= _LONGEST_RUNNING_NUMBER and chip_id.isdecimal()


def has_coordinates(identity: Identity) -> Flags:
    x, y = (identity[axis].where(lambda value: value != NO_COORDINATE) for axis in "xy")
    return x & y


def _is_at_origin_with_id(identity: Identity) -> Flags:
    """One request alone cannot tell a wafer's centre from a handler that writes no place."""
    x, y = (identity[axis].where(lambda value: value == 0) for axis in "xy")
    return x & y & identity["chip_id"].canonical.given


def has_place(identity: Identity, failed: Flags) -> Flags:
    """Handlers write one place, such as (0, 0) or (-1, -1), where they should write none."""
    given = has_coordinates(identity)
    if not given.any():
        return given
    on_wafer, in_file = identity.codes("wafer") != NONE, identity["datalog"].given
    run, here = _runs_and_places(identity)
    is_the_only_place = (sharing(here) == sharing(run)) & (sharing(run) > 1)
    could_be_one_die = in_file & on_wafer & (sharing(here, ~failed) <= 1)
    is_placeholder = _is_crowded(run, here, on_wafer) | (is_the_only_place & ~could_be_one_die)
    may_be_one = in_file
    if not in_file.all():
        ids_differ = sharing(numbered(here, identity.codes("chip_id"))) < sharing(here)
        may_be_one = in_file | (_is_at_origin_with_id(identity) & ids_differ)
    placed: Flags = given & ~(may_be_one & is_placeholder)
    return placed


def is_crowded(identity: Identity) -> Flags:
    """The records whose place has too many for one die, in their datalog or among the requests."""
    return _is_crowded(*_runs_and_places(identity), identity.codes("wafer") != NONE)


def _is_crowded(run: Indices, here: Indices, on_wafer: Flags) -> Flags:
    # With no wafer named, the dies of many wafers may rightly share each place.
    is_telling = on_wafer | (sharing(here) > sharing(run) / 2)
    crowded: Flags = (sharing(here) > MOST_TESTS_OF_A_CHIP) & is_telling
    return crowded


def _runs_and_places(identity: Identity) -> tuple[Indices, Indices]:
    run = numbered(wafer_numbers(identity), identity.codes("datalog"))
    return run, numbered(run, identity.numbered_by("x", "y"))


def is_die(identity: Identity, failed: Flags) -> Flags:
    """The records that a place on a named wafer names."""
    return has_place(identity, failed) & identity["wafer"].canonical.given


def is_marked(identity: Identity) -> Flags:
    """The records of the datalogs that their tester marks as retests."""
    return identity["datalog"].where(lambda datalog: datalog.earlier_runs)


def chip_names(identity: Identity, failed: Flags) -> Indices:
    """A number for each record, from 0, shared by all that have its name, at any step.

    Those may be one chip. `last_records` says which are.
    """
    die = is_die(identity, failed)
    by_place = numbered(wafer_numbers(identity), identity.codes("x"), identity.codes("y"))
    by_id = identity.numbered_by(*_ID)
    kind = np.select([die, _has_id(identity)], [0, 1], 2)
    return numbered(kind, np.choose(kind, [by_place, by_id, np.arange(len(identity))]))


def order_of_testing(identity: Identity) -> Indices:
    """The records by start time or else file name; then marked retests; and then requests.

    It serves to link a chip's records. Which of them stands must not turn on their arrival.
    """
    datalogs = identity["datalog"]
    runs = np.array([*((d.started, d.earlier_runs) for d in datalogs.values), (0, 0)])
    started, earlier_runs = runs[datalogs.codes].T
    return np.lexsort(
        (name_ranks(identity), earlier_runs, started, earlier_runs > 0, ~datalogs.given)
    )


def name_ranks(identity: Identity) -> Indices:
    datalogs = identity["datalog"]
    names = sorted({each.name for each in datalogs.values}, key=lambda n: (natural_order(n), n))
    ranks = {name: rank for rank, name in enumerate(names)}
    return np.array([*(ranks[each.name] for each in datalogs.values), NONE])[datalogs.codes]


def are_all_different(identity: Identity) -> bool:
    """Whether no two records could be of one chip: they have no places, and no id twice."""
    ids = identity.codes("chip_id")
    return "x" not in identity and np.bincount(ids + 1)[1:].max(initial=0) <= 1


def last_records(identity: Identity, failed: Flags) -> Indices:
    """For each record, the position of its chip's last. `runs` says which of them stands."""
    order = order_of_testing(identity)
    is_in_order = bool((order[1:] > order[:-1]).all())
    earlier = _retested(identity if is_in_order else identity.take(order), failed[order])

    last, retests = np.arange(len(order)), np.flatnonzero(earlier != NONE)
    last[order[earlier[retests]]] = order[retests]
    while len(retests) and (last[last] != last).any():
        last = last[last]
    return last


def _retested(identity: Identity, failed: Flags) -> Indices:
    """For records in the order of testing: the one that each is a retest of, or NONE."""
    placed, steps = has_place(identity, failed), step_numbers(identity)
    die = placed & (identity.codes("wafer") != NONE)
    earlier = np.full(len(identity), NONE)
    if die.any():
        place = numbered(steps, wafer_numbers(identity), identity.codes("x"), identity.codes("y"))
        earlier = _previous(place, die)

    named = ~die & _has_id(identity)
    for found in (
        _by_mark(identity, named, placed & ~die),
        _by_serial(identity, named, failed),
        _by_place_alone(identity, placed & ~die, failed),
    ):
        is_new = (found != NONE) & (earlier == NONE)
        is_new[is_new] = ~np.isin(found[is_new], earlier)  # a record is superseded only once
        earlier[is_new] = found[is_new]
    _by_retest_file(identity, ~die, failed, earlier)
    return earlier


def _by_mark(identity: Identity, named: Flags, placed: Flags) -> Indices:
    """The tester says that a record replaces the last of the same id or place in its datalog."""
    marks = identity["retest"]
    if "retest" not in identity:
        return marks.codes
    namesake = _previous(identity.numbered_by("datalog", *_ID), named)
    there = _previous(identity.numbered_by("datalog", "lot", "x", "y"), placed)
    by_id = (namesake != NONE) & (marks.where("id".__eq__) | ~placed)
    return np.where(marks.given, np.where(by_id, namesake, there), NONE)


def _by_serial(identity: Identity, named: Flags, failed: Flags) -> Indices:
    """The records linked by their serial numbers.

    In a request any id names its chip, as the station knows which chip it means.
    """
    ids, files = identity["chip_id"].canonical, identity["datalog"]
    named = named & (sharing(ids.codes + 1) > 1)
    if not named.any():
        return np.full(len(identity), NONE)
    if "datalog" not in identity:
        return _previous(identity.numbered_by(*_ID), named)
    named &= ~(files.given & ids.where(is_running_number))
    namesake = _previous(numbered(step_numbers(identity), identity.numbered_by(*_ID)), named)

    # Ids such as `DUT1` restart too. It shows, as retests are of parts that failed.
    run = files.codes + 1
    comes_back = (namesake != NONE) & ~failed[namesake] & ~identity["retest"].given
    allowed = np.clip(sharing(run) / 4, 1, MOST_TESTS_OF_A_CHIP)
    restarts = files.given & (sharing(run, comes_back) > allowed)
    return np.where(restarts, NONE, namesake)


def _by_place_alone(identity: Identity, placed: Flags, failed: Flags) -> Indices:
    """A datalog that names no wafer is of one if it comes back only to places that failed."""
    placed = placed & identity["datalog"].given
    if not placed.any():
        return np.full(len(identity), NONE)
    place = identity.numbered_by("datalog", "lot", "x", "y")
    there = _previous(place, placed & (sharing(place) <= MOST_TESTS_OF_A_CHIP))
    unmarked = (there != NONE) & ~identity["retest"].given
    is_one_wafer = sharing(identity.codes("datalog") + 1, unmarked & ~failed[there]) == 0
    return np.where(unmarked & is_one_wafer, there, NONE)


def _by_retest_file(identity: Identity, packaged: Flags, failed: Flags, earlier: Indices) -> None:
    """Adds to `earlier` by id, if every id in the file had failed. Else they were given anew."""
    files = identity["datalog"]
    if not (packaged := packaged & files.given)[is_marked(identity)].any():
        return
    sublots = files.map(lambda datalog: datalog.sublot).codes
    names = numbered(
        step_numbers(identity), sublots, wafer_numbers(identity), identity.codes("chip_id")
    )
    is_named, stands = identity.codes("chip_id") != NONE, ~np.isin(np.arange(len(names)), earlier)
    standing: dict[Hashable, list[int]] = defaultdict(list)
    for code in dict.fromkeys(files.codes[packaged].tolist()):
        own = packaged & (files.codes == code)
        first_here = np.flatnonzero(own & (earlier == NONE))
        found = [standing[name] for name in names[first_here].tolist()]
        if files.values[code].earlier_runs and all(len(f) == 1 and failed[f[0]] for f in found):
            earlier[first_here] = [each.pop() if each else NONE for each in found]
        for record in np.flatnonzero(own & is_named & stands).tolist():
            standing[int(names[record])].append(record)


def _has_id(identity: Identity) -> Flags:
    """One that is no placeholder."""
    given: Flags = identity.codes("chip_id") != NONE
    if given.any() and sharing(identity.codes("chip_id") + 1).max() > MOST_TESTS_OF_A_CHIP:
        is_shared = sharing(identity.numbered_by("datalog", *_ID)) > MOST_TESTS_OF_A_CHIP
        return given & ~(is_shared & identity["datalog"].given)
    return given


def wafer_numbers(identity: Identity) -> Indices:
    """Numbers each record's wafer. With no lot, two datalogs' wafer 1 are two wafers."""
    lots = identity.codes("lot")
    datalogs = np.where(lots == NONE, identity.codes("datalog"), NONE)
    return numbered(lots, datalogs, identity.codes("wafer"))


def steps_of(identity: Identity) -> Coded:
    """A request states none, and is of the datalogs' step if they have only one."""
    steps, in_file = identity["datalog"].map(lambda d: d.step), identity["datalog"].given
    steps = steps.map(common_names(steps.distinct()).get) if len(steps.values) > 1 else steps
    if in_file.all() or len(np.unique(steps.codes[in_file])) != 1:
        return steps
    return Coded.repeated(steps[int(in_file.argmax())], len(identity))


def step_numbers(identity: Identity) -> Indices:
    return steps_of(identity).codes


def sharing(numbers: Indices, counted: Flags | None = None) -> Indices:
    """For each record, how many of the `counted` ones have its number."""
    counts = np.bincount(numbers, counted).astype(np.intp, copy=False)
    return counts[numbers]


def greatest(numbers: Indices, values: Indices) -> Indices:
    """For each record, the greatest of the `values`, all 0 or more, that have its number."""
    found = np.zeros(len(numbers), np.intp)
    np.maximum.at(found, numbers, values)
    return found[numbers]


def _previous(numbers: Indices, among: Flags) -> Indices:
    """For each of these records, the last one before it that has its number, or NONE."""
    rows = np.flatnonzero(among & (sharing(numbers, among) > 1))
    rows = rows[np.argsort(numbers[rows], kind="stable")]
    previous, follows = np.full(len(numbers), NONE), numbers[rows[1:]] == numbers[rows[:-1]]
    previous[rows[1:][follows]] = rows[:-1][follows]
    return previous
