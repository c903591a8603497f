"""The rows below the chips: totals, statistics and closing remarks."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from chipqa.files.cells import is_word
from chipqa.files.formats import Row
from chipqa.files.layout.header import Layout
from chipqa.files.layout.markers import filled_width, is_footer

_LONGEST_FOOTER = 30_000  # rows: one for each test's statistics, and more
_REMEMBERED = 99  # rows of a footer, among which a repeated first cell shows a chip


def without_footer(
    rows: Iterable[Row], layout: Layout, width: int, footer: list[Row]
) -> Iterator[Row]:
    """The chips, less repeats of the heading. The closing rows are put in `footer`."""
    heading = {tuple(row.cells) for row in layout.head[: layout.start]}
    of_chips: set[str] = set()  # an operator called Max is no summary
    for row in rows:
        if tuple(row.cells) in heading:
            continue
        if row.cells[0] not in of_chips and _closes(row.cells, footer, layout, width):
            footer.append(row)
            continue
        if footer:
            of_chips.update(earlier.cells[0] for earlier in footer)
            yield from footer
            footer.clear()
        yield row


def footer_of(upwards: Iterator[Row], layout: Layout, width: int) -> tuple[int, list[Row]]:
    """The last chip's line, or 0, and the footer, given a file's rows from the last one up."""
    tail: list[Row] = []
    first, chips = layout.head[layout.start].line, 0
    for row in islice(upwards, _LONGEST_FOOTER):
        if row.line < first or chips == 3:
            break
        tail.append(row)
        closing = is_footer(row.cells) or layout.kinds.has_caption(row.cells)
        chips += layout.kinds.fits(row.cells) and not closing
    footer: list[Row] = []
    lines = [row.line for row in without_footer(reversed(tail), layout, width, footer)]
    return max(lines, default=0), footer


def _closes(cells: Sequence[str], footer: Sequence[Row], layout: Layout, width: int) -> bool:
    first = cells[0]
    if first[:1].isdigit():
        # Only under a narrower header of the footer's own, as in a table of bins and counts.
        return bool(footer) and any(
            1 < filled_width(above) == filled_width(cells) < width
            and all(map(is_word, filter(None, above)))
            for _, above in footer[-_REMEMBERED:]
        )
    if layout.kinds.is_remark(cells) or (footer and layout.kinds.has_caption(cells)):
        return True
    if first and any(first == other.cells[0] for other in footer[:_REMEMBERED]):
        return False
    narrow = bool(footer) and filled_width(cells) < width
    return is_footer(cells) or (narrow and not any(map(str.isdigit, first)))
