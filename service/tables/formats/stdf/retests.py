"""Which part records are superseded by a retest. Parts are merged only on evidence."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pyarrow as pa

from service.model.arrays import Flags
from service.tables.formats.stdf.parts import Parts
from service.tables.formats.stdf.records import integers, texts


@dataclass(frozen=True, eq=False)
class Run:
    """One datalog's pass over a lot."""

    origin: str
    parts: Parts
    lot: str
    sublot: str
    insertion: Hashable  # equal for runs of one lot under the same conditions
    started: int
    earlier_runs: int  # by RTST_COD
    stands: Flags  # by part record, until a retest supersedes it
    notes: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, origin: str, parts: Parts, lot_record: pa.Table) -> Self:
        names = ("LOT_ID", "SBLOT_ID", "TEST_COD", "TST_TEMP", "RTST_COD")
        lot, sublot, step, temperature, retest = (
            next(iter(texts(lot_record, name)), "") for name in names
        )
        insertion = (lot, step, temperature) if lot else object()
        started = int(integers(lot_record, "START_T").max(initial=0))
        earlier_runs = int(retest) if retest.isdecimal() else int(retest.upper() == "Y")
        stands = np.ones(len(parts), np.bool_)
        return cls(origin, parts, lot, sublot, insertion, started, earlier_runs, stands)


def supersede(runs: Sequence[Run]) -> None:
    """Clears `stands` for each record of a part but its last, whichever run holds that."""
    dies: dict[Hashable, tuple[Run, int]] = {}
    packaged: dict[Hashable, list[Run]] = defaultdict(list)
    for run in sorted(runs, key=lambda run: (run.started, run.earlier_runs)):
        _within_run(run)
        for part, (wafer, place) in enumerate(zip(run.parts.wafers, run.parts.places, strict=True)):
            if wafer and place:
                die = (run.insertion, wafer, place)
                if die in dies:
                    earlier, its_part = dies[die]
                    earlier.stands[its_part] = False
                dies[die] = run, part
        if not (any(run.parts.wafers) and any(run.parts.places)):
            earlier_runs = packaged[run.insertion, run.sublot]
            if run.earlier_runs and earlier_runs:
                _by_id(run, earlier_runs)
            earlier_runs.append(run)


def _within_run(run: Run) -> None:
    """By the parts' own flags or, with no wafer, by places that only failed parts come back to."""
    parts = run.parts
    if not (any(parts.places) or parts.replaces_id.any() or parts.replaces_place.any()):
        return
    by_id: dict[Hashable, int] = {}
    by_place: dict[Hashable, int] = {}
    unflagged = []
    flags = zip(parts.replaces_id.tolist(), parts.replaces_place.tolist(), strict=True)
    for part, (wafer, place, name, (same_id, same_place)) in enumerate(
        zip(parts.wafers, parts.places, parts.ids, flags, strict=True)
    ):
        there, namesake = by_place.get((wafer, place)), by_id.get((wafer, name))
        if namesake is not None and (same_id or (same_place and not place)):
            run.stands[namesake] = False
        elif there is not None and (same_id or same_place):
            run.stands[there] = False
        elif there is not None and not wafer:
            unflagged.append(there)
        if place:
            by_place[wafer, place] = part
        if name:
            by_id[wafer, name] = part
    if parts.failed[unflagged].all():
        run.stands[unflagged] = False


def _by_id(retest: Run, earlier_runs: Sequence[Run]) -> None:
    """Handlers may count from 1 again at a retest; the ids then name parts that had passed."""
    standing = defaultdict(list)
    for run in earlier_runs:
        for part in np.flatnonzero(run.stands).tolist():
            standing[run.parts.wafers[part], run.parts.ids[part]].append((run, part))
    names = zip(retest.parts.wafers, retest.parts.ids, strict=True)
    found = [standing[wafer, name] if name else [] for wafer, name in names]
    if all(len(one) == 1 and one[0][0].parts.failed[one[0][1]] for one in found):
        for ((run, part),) in found:
            run.stands[part] = False
    else:
        retest.notes.append(
            f"{retest.origin} is a retest, but not all its ids are those of parts that had "
            "failed, so they may have been given anew. Both tests of each part are kept."
        )
