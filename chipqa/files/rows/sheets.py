"""Which of a workbook's sheets hold chips."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from chipqa.core.arrays import Flags
from chipqa.core.text import listed
from chipqa.files.formats import Pages, Sheet
from chipqa.files.ids import coded
from chipqa.files.layout import Layout
from chipqa.files.names import VERDICT_ROLES, chip_id_rank, identity_field, key, role_of
from chipqa.files.rows.reader import TableReader, reader_of
from chipqa.files.size_limits import MAX_HEADING_LINES
from chipqa.files.table import Table, layout_error
from chipqa.files.units import split_unit


def page_readers(origin: str, pages: Pages, layout: Layout) -> list[TableReader]:
    """A reader of the text, or of each sheet that has chips."""
    sheets, names = [page for page in pages if isinstance(page, Sheet)], layout.file.sheets
    if sheets and names:
        pages = [sheet for sheet in sheets if sheet.name in names]
        if len(pages) < len(set(names)):
            raise layout_error(
                f"{origin}: the layout does not fit: the visible sheets are "
                f"{listed(repr(sheet.name) for sheet in sheets)}"
            )
    readers = [reader for page in pages if (reader := reader_of(page, layout))]
    if not readers:
        raise layout_error(
            f"{origin} has no chips: no row of scores is among its first {MAX_HEADING_LINES:,}. "
            "It should be a table with a row for each chip and a column for each test"
        )
    return readers


def main_reader(readers: Sequence[TableReader]) -> TableReader:
    """The one with the most numbers, of those whose heading is known if any is."""
    known = [reader for reader in readers if reader.is_known] or readers
    return max(known, key=lambda r: (r.page.height * len(r.proposal.sample.numeric), r.page.height))


def page_tables(origin: str, pages: Pages, layout: Layout) -> list[Table]:
    """The stated sheets, or the main one and those that share its columns; each chip once."""
    readers = page_readers(origin, pages, layout)
    if len(readers) == 1:
        return [readers[0].read()]
    main = main_reader(readers)
    alike = [sheet for sheet in readers if layout.file.sheets or _alike(sheet, main)]

    kept: dict[TableReader, Table] = {}
    found = {sheet: sheet.read() for sheet in alike}
    found = {sheet: _named_as(table, found[main]) for sheet, table in found.items()}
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
    named = {what: listed(repr(s.page.name) for s in some) for what, some in groups.items()}
    tables[0].notes.append(" ".join(f"{what}: {some}." for what, some in named.items() if some))
    return tables


def _fullness(table: Table) -> tuple[int, int, int]:
    """Greatest for the original, of sheets that have the same chips."""
    limits = [limit for c in table.columns for limit in (c.spec.low_limit, c.spec.high_limit)]
    return len(table), len(limits) - limits.count(None), len(table.columns)


def _alike(one: TableReader, other: TableReader) -> bool:
    ours, theirs = (
        {key(split_unit(name)[0]) for name in each.heading.names if name} for each in (one, other)
    )
    if not (ours and theirs):
        return ours == theirs and one.width == other.width
    return 2 * len(ours & theirs) > len(theirs) or _is_retest(one, theirs)


def _is_retest(sheet: TableReader, main_columns: set[str]) -> bool:
    """Whether a narrow sheet names its chips and judges them, mostly by the main one's tests."""
    names = list(filter(None, sheet.heading.names))
    has_id = any(chip_id_rank(name) is not None for name in names)
    tests = {key(split_unit(name)[0]) for name in names if not role_of(name)}
    return (
        (has_id or {"x", "y"} <= set(map(identity_field, names)))
        and any(role_of(name) in VERDICT_ROLES for name in names)
        and 2 * len(tests & main_columns) >= len(tests)
    )


def _named_as(table: Table, main: Table) -> Table:
    """A sheet that lacks the main one's column of lots or wafers is of the only one there."""
    ours, theirs = ({identity_field(c.name): c for c in each.columns} for each in (table, main))
    for field in "lot", "wafer":
        is_lacking = field in theirs and field not in ours and not getattr(table, field)
        if is_lacking and len(names := coded(theirs[field].cells).distinct()) == 1:
            table = replace(table, **{field: names[0]})
    return table


def _copies(table: Table, original: Table) -> Flags:
    """The chips that are also the original's. Dead dies read alike, and prove nothing."""
    none = np.zeros(len(table), np.bool_)
    if table.wafer and original.wafer and table.wafer != original.wafer:
        return none
    theirs = {key(column.name): column for column in original.columns}
    shared = [(c, theirs[key(c.name)]) for c in table.columns if key(c.name) in theirs]
    # A filtered copy may number its rows anew, so its scores are compared first.
    scores = [pair for pair in shared if not role_of(pair[0].name)]
    if scores:  # a row with another verdict is no copy
        scores += [pair for pair in shared if role_of(pair[0].name) in VERDICT_ROLES]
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
