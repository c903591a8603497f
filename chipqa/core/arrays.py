"""Array types. Scores are always laid out as (chips, tests)."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Codes = NDArray[np.uint8]
Indices = NDArray[np.intp]
Rows = slice | Flags | Indices  # a choice of chips
