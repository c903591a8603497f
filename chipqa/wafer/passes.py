"""Whether the datalogs of a unit, at one step, make up one whole pass over it."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from chipqa.core.chips import Chips
from chipqa.core.identity import Datalog
from chipqa.core.same_chip import is_marked
from chipqa.wafer.checks import Tested
from chipqa.wafer.holds import Check, Hold


def cut_files(tested: Tested) -> Iterator[Hold]:
    """A hold for cut files, unless the rest came in a later file that is more than a retest."""
    datalogs = tested.group.datalogs
    if not any(datalog.is_cut for datalog in datalogs):
        return
    dies = _dies_by_datalog(tested)

    def goes_on(cut: Datalog, later: Datalog) -> bool:
        return not later.is_cut and later.started >= cut.started and not dies[later] < dies[cut]

    if cut := [d.name for d in datalogs if d.is_cut and not any(goes_on(d, e) for e in datalogs)]:
        yield tested.hold(Check.cut_file, names=tuple(cut))


def _dies_by_datalog(tested: Tested) -> dict[Datalog, set[int]]:
    group, retests, dies = tested.group, tested.runs.retests, defaultdict(set)
    found = (
        (group.rows, tested.runs.chips.identity["datalog"].take(group.rows)),
        (retests.chips[group.retests], retests.records.identity["datalog"].take(group.retests)),
    )
    for rows, datalogs in found:
        for die, datalog in zip(rows.tolist(), datalogs.tolist(), strict=True):
            dies[datalog].add(die)
    return dies


def second_pass(tested: Tested, places: int) -> Iterator[Hold]:
    """A hold for a second pass over most of a wafer. A reprobe leaves the passing dies alone."""
    runs, group = tested.runs, tested.group
    retests, dies = runs.retests, max(places, len(group.places))
    if not group.placed.any() or len(group.retests) <= dies:
        return
    records, chips = retests.records.take(group.retests), retests.chips[group.retests]
    datalogs = records.identity["datalog"]
    counted = datalogs.where(_originals(records, chips.tolist()).__contains__)
    counted &= ~is_marked(records.identity) & ~records.identity["retest"].given

    retested, first, of_die = np.unique(chips, return_index=True, return_inverse=True)
    is_twice, had_passed = (
        np.bincount(of_die, counted) > 1,
        ~runs.of_retests.failed[group.retests[first]],
    )
    passed = had_passed.sum() + (~runs.chip_step.failed[np.setdiff1d(group.rows, retested)]).sum()
    if 2 * is_twice.sum() > dies and 2 * had_passed[is_twice].sum() > passed:
        names = tuple(sorted(datalog.name for datalog in datalogs.take(counted).distinct()))
        yield tested.hold(Check.second_pass, count=int(is_twice.sum()), of=dies, names=names)


def _originals(records: Chips, chips: list[int]) -> list[Datalog]:
    """The datalogs that have results of their own, unlike one that was sorted or relabelled."""
    results = zip(chips, map(bytes, records.scores), records.bins.tolist(), strict=True)
    held = defaultdict[Datalog, set[object]](set)
    for datalog, result in zip(records.identity["datalog"].tolist(), results, strict=True):
        if datalog:
            held[datalog].add(result)
    originals: list[Datalog] = []
    for own in sorted(held, key=lambda datalog: (-len(held[datalog]), datalog.name)):
        alike = (held[other] for other in originals if other.started == own.started)
        if all(held[own] - other for other in alike):
            originals.append(own)
    return originals
