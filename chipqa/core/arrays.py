"""Array types. Scores are always laid out as (chips, tests)."""

from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Codes = NDArray[np.uint8]
Indices = NDArray[np.intp]
Rows = slice | Flags | Indices  # a choice of chips

# One chip's score, or the same test's scores on many chips. Arithmetic written for both rounds
# alike on both, which a BLAS product does not: so no chip's decision depends on its batch.
Column = TypeVar("Column", float, Floats)
