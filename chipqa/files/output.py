"""Chips and their decisions as a table: in Arrow, or as CSV that is safe in a spreadsheet."""

import csv
import io
from collections.abc import Iterator, Mapping
from math import isnan
from typing import Any

import numpy as np
import pyarrow as pa

from chipqa.core.arrays import Floats
from chipqa.core.chips import Chips
from chipqa.core.identity import Coded
from chipqa.core.text import as_text, printable
from chipqa.model.decision import DECISIONS, REASONS, Decisions

Columns = Mapping[str, Coded | Floats]

_BLOCK_CHIPS = 20_000
_WHOLE_NUMBERS = ("x", "y")


def decision_columns(chips: Chips, decisions: Decisions) -> dict[str, Coded | Floats]:
    reasons = Coded(REASONS, decisions.reasons.astype(np.intp))
    return {
        "chip_id": chips.ids,
        "decision": reasons.map(dict(zip(REASONS, DECISIONS, strict=True)).get),
        "probability": decisions.probabilities,
        "reason": reasons,
        "failed_test": Coded([test.name for test in chips.tests], decisions.failed_tests),
        **{field: chips.identity[field] for field in ("lot", "wafer", "x", "y", "site")},
    }


def as_arrow(columns: Columns) -> pa.Table:
    arrays = {}
    for name, cells in columns.items():
        if isinstance(cells, Coded):
            values = pa.array(cells.values, pa.int64() if name in _WHOLE_NUMBERS else pa.string())
            arrays[name] = values.take(pa.array(cells.codes, mask=~cells.given))
        else:
            arrays[name] = pa.array(cells, from_pandas=True)
    return pa.table(arrays)


def as_csv(columns: Columns) -> Iterator[str]:
    """Yields the columns as CSV, in blocks of lines."""
    yield ",".join(columns) + "\n"
    texts = {n: [*map(_safe, c.values), ""] for n, c in columns.items() if isinstance(c, Coded)}
    for start in range(0, len(next(iter(columns.values()))), _BLOCK_CHIPS):
        rows, text = slice(start, start + _BLOCK_CHIPS), io.StringIO()
        block: list[Iterator[Any]] = [
            map(texts[name].__getitem__, cells.codes[rows].tolist())
            if isinstance(cells, Coded)
            else ("" if isnan(number) else number for number in cells[rows].tolist())
            for name, cells in columns.items()
        ]
        csv.writer(text, lineterminator="\n").writerows(zip(*block, strict=True))
        yield text.getvalue()


def _safe(value: object) -> str:
    text = str(value)
    return text if text.isalnum() else as_text(printable(text))
