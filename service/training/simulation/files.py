"""Simulated lots as the files that a tester and a burn-in oven would write."""

from collections.abc import Iterable, Sequence
from math import isnan

import numpy as np

from service.training.simulation.wafers import SPECS, SimulatedLot


def datalog(lot: SimulatedLot) -> str:
    blanks = [""] * len(lot.identity)
    rows: list[Sequence[object]] = [
        [*lot.identity, "result", *(test.name for test in SPECS)],
        ["Unit", *blanks, *(test.unit for test in SPECS)],
        ["LimitL", *blanks, *(test.low_limit for test in SPECS)],
        ["LimitU", *blanks, *(test.high_limit for test in SPECS)],
    ]
    chips = zip(*lot.identity.values(), _verdicts(lot.passed), strict=True)
    for chip, scores in zip(chips, lot.scores.tolist(), strict=True):
        rows.append([*chip, *(None if isnan(score) else score for score in scores)])
    return _as_csv("Simulated wafer sort", rows)


def burn_in_results(lots: Sequence[SimulatedLot]) -> str:
    """Of the dies that passed sort."""
    rows: list[Sequence[object]] = [["lot", "wafer", "chip_id", "result"]]
    for lot in lots:
        columns = [lot.identity[field] for field in ("lot", "wafer", "chip_id")]
        rows += np.transpose([*columns, _verdicts(lot.survives)])[lot.passed].tolist()
    return _as_csv("Simulated burn-in", rows)


def _verdicts(good: Iterable[bool]) -> list[str]:
    return ["pass" if each else "fail" for each in good]


def _as_csv(title: str, rows: Iterable[Sequence[object]]) -> str:
    lines = (",".join("" if cell is None else str(cell) for cell in row) for row in rows)
    return "\n".join([title, *lines, ""])
