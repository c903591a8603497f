"""A screening as tables."""

import numpy as np

from chipqa.core.arrays import Floats
from chipqa.core.identity import Coded
from chipqa.files.output import decision_columns
from chipqa.wafer.explanation import used_limits
from chipqa.wafer.screening import Screening


def screened_columns(screening: Screening) -> dict[str, Coded | Floats]:
    columns = decision_columns(screening.chips, screening.decisions)
    return columns | {"bin": screening.bins, "rule": screening.rules}


def limit_columns(screening: Screening) -> dict[str, Coded | Floats]:
    rows, columns = list(used_limits(screening)), dict[str, Coded | Floats]()
    for name in ("lot", "wafer", "file", "step"):
        columns[name] = Coded.of(getattr(row.group, name) for row in rows)
    for name in ("site", "test", "source"):
        columns[name] = Coded.of(getattr(row, name) for row in rows)
    for name in ("dies", "median", "sigma", "low", "high"):
        columns[name] = np.array([getattr(row, name) for row in rows])
    return columns
