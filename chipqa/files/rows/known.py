"""A heading that training has met: how it is kept, and how it is known again in another file.

Its rows are then what they were, however few or dead the chips below them are.
"""

import re
from collections.abc import Sequence
from zlib import crc32

from chipqa.files.cells import is_verdict, is_word
from chipqa.files.layout import FileLayout, Heading, Layout, RowsLayout
from chipqa.files.rows.proposal import PlacedRows
from chipqa.files.rows.row_kinds import filled_width, is_quantity
from chipqa.files.table import Row

_EXACT = "names", "id_names", "units"


def heading_of(proposal: PlacedRows, file: FileLayout) -> Heading | None:
    """The heading's fingerprint, for a model to keep. None where there is no header."""
    placed, scores = proposal.rows, sorted(proposal.sample.fractional)
    first_chip = placed.first_chip or 0
    if not (placed.names or placed.id_names):
        return None
    numbers = placed.model_dump(exclude={"first_chip"})
    top = min(line for lines in numbers.values() for line in lines)
    rows = [Row(x.number, x.cells) for x in proposal.head if top <= x.number < first_chip]
    places = {
        place: [n for n, row in enumerate(rows) if row.line in lines]
        for place, lines in numbers.items()
        if lines
    }
    exact = {n for place in _EXACT for n in places.get(place, ())}
    keys = [_checksum(row) if n in exact else _caption(row) for n, row in enumerate(rows)]
    if all(cell.isascii() for n in exact for cell in rows[n].cells):  # so it shows no encoding
        file = file.model_copy(update={"encoding": None})
    return Heading(file=file, keys=keys, places=places, first_chip=first_chip, scores=scores)


def known_rows(head: Sequence[Row], layout: Layout) -> tuple[Heading | None, RowsLayout, int]:
    """The heading of training's that a file has, its rows there, and the line that follows them.

    If it has none, the rows are as stated, and the line is 0.
    """
    for heading in sorted(layout.found.headings, key=lambda each: -len(each.keys)):
        for start in range(len(head) - len(heading.keys)):
            *rows, chip = head[start : start + len(heading.keys) + 1]
            pairs = zip(heading.keys, rows, strict=True)
            if all(key in (_checksum(row), _caption(row)) for key, row in pairs):
                placed = {place: lines for place, lines in layout.rows if lines == []}
                placed |= {p: [rows[n].line for n in own] for p, own in heading.places.items()}
                if layout.rows.first_chip:
                    placed["first_chip"] = chip.line
                return heading, RowsLayout.model_validate(placed), chip.line
    return None, layout.rows, 0


def _caption(row: Row) -> str:
    """A row's words, as its numbers may change. A row that starts as a chip might has none."""
    first, *others = filter(None, row.cells)
    if not is_word(first) or is_quantity(first) or is_verdict(first):
        return _checksum(row)
    return "|".join([first, *(cell for cell in others if not re.search(r"\d", cell))])


def _checksum(row: Row) -> str:
    return str(crc32(ascii(row.cells[: filled_width(row.cells)]).encode()))
