"""Finding the table among a file's first rows: its header, units, limits and first chip."""

from collections.abc import Sequence
from dataclasses import dataclass

from service.tables.layout.row_kinds import RowKinds
from service.tables.layout.rows import Row


@dataclass(frozen=True)
class Layout:
    header: Row | None
    start: int  # the position, among the rows, of the first chip
    length: int  # how many cells a chip's row usually has
    numeric: set[int]  # the columns that hold numbers
    described: dict[str, list[Row]]  # by tag: "unit", "low", "high" and others


def find_layout(rows: Sequence[Row]) -> Layout | None:
    """None where there are no chips."""
    if not rows:
        return None
    shape = RowKinds(rows)
    surely_chips = next((n for n in range(len(rows)) if shape.starts_at(rows, n)), len(rows))
    headers = [n for n in range(surely_chips) if shape.could_be_named_by(rows[n].cells)]
    if headers:
        # Of equally likely rows the last is the header, unless it merely repeats an earlier one.
        in_order = reversed(headers) if shape.numeric else headers
        best = max(in_order, key=lambda n: shape.likelihood(rows[n].cells))
        position = next(n for n in headers if rows[n].cells == rows[best].cells)
        header, start = rows[position], position + 1
        while start < len(rows) and shape.describes(rows[start].cells):
            start += 1
        above = [row for row in rows[:position] if shape.lines_up(row.cells)]
        heading = [*above, *rows[position + 1 : start]]
    else:
        damaged = (n for n in range(surely_chips) if shape.resembles(rows[n].cells))
        header, start = None, next(damaged, surely_chips)
        heading = list(rows[:start])
    if start == len(rows) or not (header or shape.numeric):
        return None
    return Layout(header, start, shape.length, shape.numeric, _described(shape, heading))


def _described(shape: RowKinds, rows: Sequence[Row]) -> dict[str, list[Row]]:
    described: dict[str, list[Row]] = {}
    for row in rows:
        if tag := shape.describes(row.cells):
            described.setdefault(tag, []).append(row)
    if "statistic" not in described:  # beside a mean, these are the lot's extremes, not limits
        described.setdefault("low", described.get("min", []))
        described.setdefault("high", described.get("max", []))
    return described
