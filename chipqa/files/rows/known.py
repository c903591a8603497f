"""A heading that training has met: how it is kept, and how it is known again in another file.

Its rows are then what they were, however few or dead the chips below them are.
"""

import re
from collections.abc import Sequence
from zlib import crc32

from chipqa.files.cells import is_verdict, is_word
from chipqa.files.layout import FileLayout, Heading, RowsLayout
from chipqa.files.rows.row_kinds import filled_width, is_quantity
from chipqa.files.table import Row

_EXACT = "names", "id_names", "units"


def heading_of(above: Sequence[Row], placed: RowsLayout, file: FileLayout) -> Heading | None:
    """From the rows above the first chip. None where there is no header."""
    if not (placed.names or placed.id_names):
        return None
    numbers = placed.model_dump(exclude={"first_chip"})
    top = min(line for lines in numbers.values() for line in lines)
    rows = [row for row in above if row.line >= top]
    places = {
        place: [n for n, row in enumerate(rows) if row.line in lines]
        for place, lines in numbers.items()
        if lines
    }
    exact = {n for place in _EXACT for n in places.get(place, ())}
    keys = [_checksum(row) if n in exact else _caption(row) for n, row in enumerate(rows)]
    if all(cell.isascii() for n in exact for cell in rows[n].cells):  # so it shows no encoding
        file = file.model_copy(update={"encoding": None})
    return Heading(file=file, keys=keys, places=places)


def rows_under(heading: Heading, head: Sequence[Row]) -> Sequence[Row]:
    """The rows of a file that are this heading's, if it has them all."""
    for start in range(len(head) - len(heading.keys)):
        rows = head[start : start + len(heading.keys)]
        if all(
            key in (_checksum(row), _caption(row))
            for key, row in zip(heading.keys, rows, strict=True)
        ):
            return rows
    return []


def _caption(row: Row) -> str:
    """Its words, as its numbers may change. A row that starts as a chip might has none."""
    first, *others = filter(None, row.cells)
    if not is_word(first) or is_quantity(first) or is_verdict(first):
        return _checksum(row)
    return "|".join([first, *(cell for cell in others if not re.search(r"\d", cell))])


def _checksum(row: Row) -> str:
    return str(crc32(ascii(row.cells[: filled_width(row.cells)]).encode()))
