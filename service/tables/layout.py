"""Finding the table among a file's first rows: its header, units, limits and first chip."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from service.tables.cells import is_number
from service.tables.rows import Row, is_footer
from service.tables.shape import Shape


@dataclass(frozen=True)
class Layout:
    header: Row | None
    start: int  # the position, among the rows, of the first chip
    length: int  # how many cells a chip's row usually has
    numeric: list[int]  # the columns that hold numbers
    described: dict[str, Row] = field(default_factory=dict)  # "unit", "low" and "high" rows


def find_layout(rows: Sequence[Row]) -> Layout | None:
    """None where no row holds a number."""
    numbered = [row for row in rows if any(map(is_number, row.cells))]
    chips = [row for row in numbered if not is_footer(row.cells)] or numbered
    if not chips:
        return None
    shape = Shape([row.cells for row in chips[len(chips) // 2 :][-40:]])
    surely_chips = next((n for n in range(len(rows)) if shape.starts_at(rows, n)), len(rows))
    headers = [n for n in range(surely_chips) if shape.could_be_named_by(rows[n].cells)]
    if not headers:
        start = next((n for n in range(surely_chips) if shape.resembles(rows[n].cells)), None)
        start = surely_chips if start is None else start
        described = _described(shape, rows[:start])
        return Layout(None, start, shape.length, shape.numeric, described)

    # Of equally likely rows the last is the header, unless it merely repeats an earlier one.
    best = max(reversed(headers), key=lambda n: shape.likelihood(rows[n].cells))
    header = next(n for n in headers if rows[n].cells == rows[best].cells)
    start = header + 1
    while start < len(rows) and shape.describes(rows[start].cells):
        start += 1
    above = [row for row in rows[:header] if shape.lines_up(row.cells)]
    described = _described(shape, [*above, *rows[header + 1 : start]])
    return Layout(rows[header], start, shape.length, shape.numeric, described)


def _described(shape: Shape, rows: Sequence[Row]) -> dict[str, Row]:
    described: dict[str, Row] = {}
    for row in rows:
        tag = shape.describes(row.cells)
        if tag and tag != "other":
            described.setdefault(tag, row)
    return described
