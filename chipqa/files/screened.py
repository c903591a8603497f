"""A screening as tables."""

import numpy as np

from chipqa.core.arrays import Floats
from chipqa.core.identity import Coded
from chipqa.files.output import decision_columns
from chipqa.wafer.screening import Screening, UsedLimits

_FIGURES = ("median", "sigma", "low", "high")


def screened_columns(screening: Screening) -> dict[str, Coded | Floats]:
    columns = decision_columns(screening.chips, screening.decisions)
    return columns | {"bin": screening.bins, "rule": screening.rules}


def limit_columns(screening: Screening) -> dict[str, Coded | Floats]:
    rows, columns = list(screening.limits()), dict[str, Coded | Floats]()
    for at, name in enumerate(UsedLimits._fields):
        cells = [row[at] for row in rows]
        texts = (None if cell is None else str(cell) for cell in cells)
        columns[name] = np.array(cells, np.float64) if name in _FIGURES else Coded.of(texts)
    return columns
