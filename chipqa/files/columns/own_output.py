"""The columns that chipqa itself writes. To learn from them would be to copy an earlier model."""

import pyarrow as pa

from chipqa.files.columns.patterns import SAMPLE_CHIPS
from chipqa.files.names import key
from chipqa.files.table import Column, Table
from chipqa.model.decision import DECISIONS, REASONS

_ALWAYS = {"probability", "failed test"}
_BESIDE_A_DECISION = {"decision", "reason", "threshold", "model", "version", "scores"}


def own_columns(table: Table) -> set[Column]:
    named = [(key(column.name), column) for column in table.columns]
    first = dict(reversed(named))
    decided = _holds_only(first.get("reason"), REASONS) or (
        "probability" in first and _holds_only(first.get("decision"), DECISIONS)
    )
    names = _ALWAYS | _BESIDE_A_DECISION if decided else _ALWAYS
    # A threshold voltage has a unit or limits.
    return {
        column
        for name, column in named
        if name in names
        and (column.spec.unit, column.spec.low_limit, column.spec.high_limit) == (None,) * 3
    }


def _holds_only(column: Column | None, words: tuple[str, ...]) -> bool:
    if column is None:
        return False
    cells = column.cells[:SAMPLE_CHIPS].cast(pa.string()).unique().drop_null().to_pylist()
    values = {cell.strip().lower() for cell in cells} - {""}
    return bool(values) and values <= set(words)
