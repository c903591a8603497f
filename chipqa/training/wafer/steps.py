"""What the training datalogs show of their product: its steps, and the places of its wafers."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from chipqa.core.arrays import Indices
from chipqa.training.wafer.hold_limits import fit_rate
from chipqa.wafer.groups import Group, coordinates_of
from chipqa.wafer.product import Step, TrainedOn
from chipqa.wafer.screening import Runs

_MOST_PLACES = 2_000_000  # more than any wafer has


def fit_trained_on(runs: Runs, product: str | None) -> TrainedOn:
    by_step = defaultdict[str | None, list[Group]](list)
    for group in runs.groups:
        by_step[group.stated_step].append(group)
    parts = sorted({d.part_type for g in runs.groups for d in g.datalogs if d.part_type})
    return TrainedOn(
        product=product or (parts[0] if len(parts) == 1 else None),
        part_types=parts,
        steps=[_step(runs, by_step[step]) for step in sorted(by_step, key=lambda s: s or "")],
    )


def _step(runs: Runs, groups: Sequence[Group]) -> Step:
    # A tester may give its retests a step's name of their own, which no wafer needs.
    first = [
        group
        for group in groups
        if not (group.datalogs and all(d.earlier_runs for d in group.datalogs))
    ]
    wafers = [group.places for group in first if len(group.places)]
    places = _usual_places(wafers)
    untested = [len(np.setdiff1d(places, own, assume_unique=True)) for own in wafers]
    most = 0
    if wafers and np.quantile(untested, 0.5, method="lower"):  # most lack some, so any may
        most = fit_rate((count, len(places)) for count in untested).most(len(places))
    passing = [group.rows[~runs.chip_step.failed[group.rows]] for group in groups]
    shares = [runs.has_scores[rows].mean() for rows in passing if len(rows)]
    return Step(
        name=runs.chips.reading.step,
        stated=groups[0].stated_step,
        programs=sorted({d.program for group in groups for d in group.datalogs if d.program}),
        on_wafers=bool(wafers),
        places=np.column_stack(coordinates_of(places)).astype("<i4").tobytes(),
        most_untested=most,
        datalogged=float(np.median(shares)) if shares else 0.0,
    )


def _usual_places(wafers: Sequence[Indices]) -> Indices:
    """The places that are on at least half of the wafers, as probing may have stopped on one."""
    places, counts = np.unique(np.concatenate([np.empty(0, np.intp), *wafers]), return_counts=True)
    usual: Indices = places[2 * counts >= len(wafers)]
    return usual if len(usual) <= _MOST_PLACES else usual[:0]
