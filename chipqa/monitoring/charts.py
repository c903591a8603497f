"""A test's histogram, from the log."""

from typing import Any

import numpy as np
import sqlalchemy as sql

from chipqa.core.arrays import Floats
from chipqa.log.query import DecisionQuery
from chipqa.log.search import Chosen
from chipqa.model.decision import ACCEPTS


def histogram(
    connection: sql.Connection, query: DecisionQuery, last: int | None, test: str, edges: Floats
) -> dict[str, Any]:
    """The chips' counts between `edges`. A score on an edge belongs to the bin above it."""
    accepted, rejected = np.zeros((2, len(edges) - 1), np.int64)
    total = 0
    for rows, scores in Chosen.chips(connection, query, last).scored(connection, [test], "reason"):
        is_accepted = ACCEPTS[rows["reason"]]
        accepted += np.histogram(scores[is_accepted, 0], edges)[0]
        rejected += np.histogram(scores[~is_accepted, 0], edges)[0]
        total += len(scores)
    unmeasured = total - int(accepted.sum() + rejected.sum())
    return {"accepted": accepted.tolist(), "rejected": rejected.tolist(), "unmeasured": unmeasured}
