"""What all parts of an artifact share."""

from typing import Annotated

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from chipqa.core.arrays import Floats

Positive = Annotated[float, Field(gt=0)]


class Section(BaseModel):
    model_config = ConfigDict(strict=True, frozen=True, extra="forbid", allow_inf_nan=False)


def pack(matrix: Floats) -> bytes:
    """Large matrices are stored as bytes, since checking a pickle takes time for each number."""
    return matrix.astype("<f8").tobytes()


def unpack(packed: bytes, rows: int, columns: int) -> Floats:
    matrix = np.frombuffer(packed, "<f8").astype(np.float64).reshape(rows, columns)
    if not np.isfinite(matrix).all():
        raise ValueError("a matrix is not finite")
    return matrix
