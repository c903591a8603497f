"""Finding the table among a file's first rows: its header, units, limits and first chip."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from chipqa.files.formats import Row
from chipqa.files.layout.markers import filled_width
from chipqa.files.layout.row_kinds import RowKinds
from chipqa.files.layout.split_header import joined_header
from chipqa.files.layout.unmarked_limits import refuse_unknown_markers, unmarked_limits
from chipqa.files.size_limits import MAX_HEADING_LINES

_ENOUGH_CELLS, _ENOUGH_WIDE_ROWS = 10_000, 40


@dataclass(frozen=True)
class Layout:
    head: list[Row]  # the file's first rows
    kinds: RowKinds
    header: Row | None
    start: int  # the position, among those rows, of the first chip
    preamble: list[Row]
    described: dict[str, list[Row]]  # by tag: "unit", "low", "high" and others


def first_rows(rows: Iterator[Row]) -> list[Row]:
    """Enough rows to reach past any preamble: 1,000, or fewer where they are very wide."""
    head, counts, cells = [], [], 0
    for row in rows:
        head.append(row)
        counts.append(len(row.cells) - row.cells.count(""))
        cells += counts[-1]
        if len(head) == MAX_HEADING_LINES:
            break
        if cells > _ENOUGH_CELLS and len(head) % 10 == 0:
            half = max(counts) / 2
            if sum(count > half for count in counts) >= _ENOUGH_WIDE_ROWS:
                break
    return head


def find_layout(origin: str, head: list[Row]) -> Layout | None:
    """None where there are no chips."""
    if not head:
        return None
    kinds = RowKinds(head)
    # A preamble may hold narrower tables of its own, such as the counts of the bins.
    wide = next(n for n, row in enumerate(head) if filled_width(row.cells) >= kinds.width)
    surely_chips = next((n for n in range(wide, len(head)) if kinds.starts_at(head, n)), len(head))
    position, header, tagged = joined_header(head[:surely_chips], kinds) or (
        *_likeliest_header(head[:surely_chips], kinds),
        {},
    )
    if header:
        tagged |= unmarked_limits(origin, head, surely_chips, header, kinds)
        start = _end_of_heading(head, max([position, *tagged]) + 1, kinds)
    else:
        damaged = (n for n in range(surely_chips) if kinds.resembles(head[n].cells))
        start = next(damaged, surely_chips)
    if start == len(head) or not (header or kinds.numeric):
        return None

    described: dict[str, list[Row]] = {}
    preamble = []
    for n, row in enumerate(head[:start]):
        below = header is not None and n > position
        if n in tagged:
            described.setdefault(tagged[n][0], []).append(tagged[n][1])
        elif (below or not header or kinds.lines_up(row.cells)) and (
            tag := kinds.describes(row.cells) or ("caption" if below else None)
        ):
            described.setdefault(tag, []).append(row)
        elif not header or n < position:
            preamble.append(row)
    described.setdefault("unit", described.get("words", [])[:1])
    if "statistic" not in described:  # beside a mean, these are the lot's extremes, not limits
        described.setdefault("low", described.get("min", []))
        described.setdefault("high", described.get("max", []))
        if not (described["low"] and described["high"]):
            marked = described["low"] + described["high"]
            refuse_unknown_markers(origin, described.get("caption", []), marked, kinds)
    return Layout(head, kinds, header, start, preamble, described)


def _likeliest_header(rows: Sequence[Row], kinds: RowKinds) -> tuple[int, Row | None]:
    headers = [n for n, row in enumerate(rows) if kinds.could_be_named_by(row.cells)]
    if not headers:
        return 0, None
    # Of equally likely rows the last is the header, unless it merely repeats an earlier one.
    in_order = reversed(headers) if kinds.numeric else headers
    best = max(in_order, key=lambda n: kinds.likelihood(rows[n].cells))
    return next((n, rows[n]) for n in headers if rows[n].cells == rows[best].cells)


def _end_of_heading(rows: Sequence[Row], start: int, kinds: RowKinds) -> int:
    """The first row after the units, limits and test conditions that follow `start`."""
    for n, (_, cells) in enumerate(rows[start:], start):
        if kinds.describes(cells) or kinds.is_remark(cells):
            start = n + 1
        elif not kinds.is_unidentified(cells):
            break
    return start
