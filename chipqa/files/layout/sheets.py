"""Which of a workbook's sheets hold chips."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from chipqa.core.arrays import Flags
from chipqa.core.errors import InputError
from chipqa.core.text import listed
from chipqa.files.formats import Row, Sheet
from chipqa.files.layout.header import find_layout, first_rows
from chipqa.files.layout.text_table import TableReader
from chipqa.files.names import key, role_of
from chipqa.files.table import Table
from chipqa.files.units import split_unit


def sheet_tables(origin: str, sheets: Sequence[Sheet]) -> list[Table]:
    """The sheet with the most numbers and the others that share its columns, each chip once."""
    readers = {}
    for sheet in sheets:
        place = f"{origin}, sheet {sheet.name!r}"
        if layout := find_layout(place, first_rows(sheet.rows())):
            readers[sheet] = TableReader(place, "row", layout, ".")
    if not readers:
        raise InputError(f"{origin} has no chips: no visible sheet has a row of scores")
    main = max(readers, key=lambda s: (s.height * len(readers[s].layout.kinds.numeric), s.height))
    alike = [sheet for sheet in readers if _alike(readers[sheet], readers[main])]

    kept: dict[Sheet, Table] = {}
    found = {sheet: readers[sheet].read(_chip_rows(sheet, readers[sheet])) for sheet in alike}
    for sheet in sorted(alike, key=lambda sheet: _fullness(found[sheet]), reverse=True):
        table = found[sheet]
        for earlier in kept.values():
            if (copies := _copies(table, earlier)).any():
                table = table.take(np.flatnonzero(~copies))
        if len(table) or not kept:
            kept[sheet] = table

    tables = [kept[sheet] for sheet in alike if sheet in kept]
    groups = {
        f"Sheets read from {origin}": [sheet for sheet in alike if sheet in kept],
        "Chips copied from another sheet count once": [
            sheet for sheet in alike if kept.get(sheet) is not found[sheet]
        ],
        "Skipped, for their other columns": [sheet for sheet in readers if sheet not in alike],
    }
    if len(readers) > 1:
        said = (
            f"{what}: {listed(repr(s.name) for s in some)}."
            for what, some in groups.items()
            if some
        )
        tables[0].notes.append(" ".join(said))
    return tables


def _fullness(table: Table) -> tuple[int, int, int]:
    """Greatest for the original, of sheets that have the same chips."""
    limits = [limit for c in table.columns for limit in (c.spec.low_limit, c.spec.high_limit)]
    return len(table), len(limits) - limits.count(None), len(table.columns)


def _chip_rows(sheet: Sheet, reader: TableReader) -> Iterator[Row]:
    """Less any remarks beside the table: in a sheet they cannot be cells that slipped."""
    for number, cells in islice(sheet.rows(), reader.layout.start, None):
        if any(cells[: reader.width]):
            yield Row(number, cells[: reader.width] + [""] * (len(cells) - reader.width))


def _alike(one: TableReader, other: TableReader) -> bool:
    if not (one.layout.header and other.layout.header):
        return one.layout.header is other.layout.header and one.width == other.width
    ours, theirs = (
        {key(split_unit(cell)[0]) for cell in header.cells if cell}
        for header in (one.layout.header, other.layout.header)
    )
    return 2 * len(ours & theirs) > len(theirs)


def _copies(table: Table, original: Table) -> Flags:
    """The chips that are also the original's. Dead dies read alike, and prove nothing."""
    none = np.zeros(len(table), np.bool_)
    if table.wafer and original.wafer and table.wafer != original.wafer:
        return none
    theirs = {key(column.name): column for column in original.columns}
    shared = [(c, theirs[key(c.name)]) for c in table.columns if key(c.name) in theirs]
    # A filtered copy may number its rows anew, so its scores are compared first.
    scores = [pair for pair in shared if not role_of(pair[0].name)]
    for pairs in filter(None, (scores, shared)):
        rows, originals = (
            list(zip(*(column.cells.to_pylist() for column in side), strict=True))
            for side in zip(*pairs, strict=True)
        )
        counts = Counter(originals)
        unique = [row for row, count in Counter(rows).items() if count == 1]
        found = sum(counts[row] == 1 for row in unique)
        if 2 * found > len(unique) if pairs is scores else found == len(rows):
            copies = none.copy()
            for n, row in enumerate(rows):
                copies[n], counts[row] = counts[row] > 0, counts[row] - 1
            return copies
    return none
