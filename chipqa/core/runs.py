"""The one rule for which of a chip's results stands. A run is one datalog's, or all requests'.

1. Within a run, its last.
2. A retest's result replaces those of first passes, whatever the clocks say, and those of retests
   that started before it.
3. Where that gives no order, the reject stands.

A trial, by a version that is not live, is a request that replaces no reject but another trial's.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from chipqa.core.arrays import Flags, Indices
from chipqa.core.identity import NONE, Identity, numbered
from chipqa.core.same_chip import (
    are_all_different,
    greatest,
    is_marked,
    last_records,
    name_ranks,
    sharing,
    step_numbers,
    wafer_numbers,
)


class Standing(NamedTuple):
    chips: Indices  # for each record, a number for its chip, from 0
    records: Indices  # for each chip, the position of the record that stands
    first: Indices  # for each chip, the position of its first test


def standing(identity: Identity, failed: Flags, rejected: Callable[[], Flags]) -> Standing:
    """The tester `failed` some records. A model may have `rejected` more, which is seldom asked.

    The chips' numbers do not depend on that.
    """
    if are_all_different(identity):
        each = np.arange(len(identity))
        return Standing(each, each, each)
    last = last_records(identity, failed)
    is_last = last == np.arange(len(last))
    chips, datalogs = (np.cumsum(is_last) - 1)[last], identity.codes("datalog")
    if (datalogs == datalogs[last]).all() and "trial" not in identity:
        return Standing(chips, np.flatnonzero(is_last), np.unique(chips, return_index=True)[1])

    ends = np.flatnonzero(ends_its_run(chips, identity))
    own, chip, is_reject = identity.take(ends), chips[ends], (failed | rejected())[ends]
    is_reject &= ~own["trial"].given
    started, is_request = _started(own), ~own["datalog"].given
    is_retest = is_marked(own) | _is_reprobe(own, chip, is_reject)
    newest = np.full(len(ends), NONE)
    np.maximum.at(newest, chip[is_retest], started[is_retest])
    # A tester that counts its retests may contradict the clocks.
    counts = own["datalog"].map(lambda datalog: datalog.earlier_runs or None).numbers()
    newest_count = np.full(len(ends), np.nan)
    np.fmax.at(newest_count, chip[started == newest[chip]], counts[started == newest[chip]])
    is_older = (started > 0) & (started < newest[chip]) & ~(counts > newest_count[chip])
    is_replaced = np.where(is_retest, is_older, (newest[chip] != NONE) & ~is_request)
    # Of two rejects a datalog's says more, and of two accepts a request is taken for the newer.
    keys = name_ranks(own), started, is_request != is_reject, is_reject, ~is_replaced, chip
    order = np.lexsort(keys)
    retests = np.isin(runs := numbered(chips, datalogs), runs[ends[is_retest]])
    turns = np.lexsort((name_ranks(identity), _started(identity), retests, datalogs == NONE))
    first = turns[np.unique(chips[turns], return_index=True)[1]]
    return Standing(chips, ends[order[np.diff(chip[order], append=NONE) != 0]], first)


def ends_its_run(chips: Indices, identity: Identity) -> Flags:
    """The records that are the last of their chip in their datalog, the requests or the trials."""
    pairs = numbered(chips, identity.codes("datalog"), identity.codes("trial"))
    positions = np.arange(len(chips))
    ends: Flags = greatest(pairs, positions) == positions
    return ends


def in_turn(identity: Identity) -> Indices:
    """The records' likely order of testing, whatever the order of their files."""
    return np.lexsort((name_ranks(identity), _started(identity), is_marked(identity)))


def _is_reprobe(identity: Identity, chips: Indices, is_reject: Flags) -> Flags:
    """Among runs' last results, those of an unmarked run that goes back to what others failed.

    One that goes back to most of what they passed, too, is a second pass, perhaps of another wafer.
    With no lot there is no such doubt, as only serial numbers tie the runs together.
    """
    wafers = numbered(wafer_numbers(identity), step_numbers(identity))
    runs = numbered(wafers, identity.codes("datalog"))
    unmarked = identity["datalog"].given & ~is_marked(identity)
    fails, passes = unmarked & is_reject, unmarked & ~is_reject

    others_failed, others_passed = sharing(chips, fails) > fails, sharing(chips, passes) > passes
    passed_in_others = sharing(wafers, passes) - sharing(runs, passes)
    size = sharing(runs, unmarked)
    is_of_fails = 2 * sharing(runs, others_failed) > size
    spares_passes = 2 * sharing(runs, others_passed) <= passed_in_others
    spares_passes |= identity.codes("lot") == NONE
    # Against the clocks, only a run that is a part of a larger one is taken for its reprobe.
    started = _started(identity)
    is_earlier = unmarked & (started > 0) & (started < greatest(chips, started * fails))
    goes_further = sharing(runs, unmarked & (sharing(chips, unmarked) == 1)) > 0
    is_a_part = ~goes_further & (size < greatest(runs, greatest(chips, size)))
    may_be_last: Flags = is_a_part | (sharing(runs, is_earlier) == 0)
    return unmarked & is_of_fails & spares_passes & may_be_last


def _started(identity: Identity) -> Indices:
    datalogs = identity["datalog"]
    return np.array([*(each.started for each in datalogs.values), 0], np.intp)[datalogs.codes]
