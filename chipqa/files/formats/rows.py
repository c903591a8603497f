"""What a text file or a sheet holds, before anyone knows which rows are chips."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray


class Row(NamedTuple):
    line: int
    cells: list[str]  # stripped, and not all empty


@dataclass(frozen=True)
class Body:
    """A run of rows, by column. An empty cell is null, or NaN in a column of numbers."""

    columns: list[pa.ChunkedArray]
    lines: range | NDArray[np.int64]
    lengths: dict[int, int]  # by position: how many cells a row had, if fewer than the others
