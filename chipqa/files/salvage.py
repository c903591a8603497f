"""Which wafers a file has results of, though no model takes it, or it cannot be read."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, suppress
from itertools import islice
from pathlib import Path

from chipqa.core.errors import InputError
from chipqa.core.identity import canonical_id
from chipqa.files import formats
from chipqa.files.columns import identity_of
from chipqa.files.formats import Sheet, Text
from chipqa.files.layout import Layout, reader_of, short_lot, stated_above
from chipqa.files.sources import Content, as_tables, pages_of, read_content
from chipqa.files.table import Row, Table

Wafers = set[tuple[str, str | None]]  # lots and wafers, in one spelling

_MOST_ROWS, _FIRST_ROWS = 1_000_000, 100


def wafers_in(content: Sequence[Content], layouts: Collection[Layout]) -> Wafers:
    """By the columns of any of the layouts, and with the lots as any would shorten them."""
    named = set[tuple[str | None, str | None]]()
    for columns in {(), *(tuple(layout.columns.items()) for layout in layouts)}:
        with suppress(InputError):  # it has no chips, or the layout does not fit
            tables = as_tables(content, Layout(columns=dict(columns)))
            identity = identity_of(tables, (), [table.datalog for table in tables])
            named.update(zip(identity["lot"].tolist(), identity["wafer"].tolist(), strict=True))
    return _as_keys(named, layouts)


def wafers_in_damaged(path: Path, encoding: str | None, layouts: Collection[Layout]) -> Wafers:
    """As far as they can be read. It raises nothing, as the file has failed already."""
    found = Wafers()
    with suppress(Exception), closing(formats.members_before_damage(path)) as members:
        for member in members:
            for layout in {each.model_dump_json(): each for each in layouts}.values():
                with suppress(Exception):
                    found |= _in_member(path.name, member, encoding, layout)
    return found


def _in_member(origin: str, path: Path, encoding: str | None, layout: Layout) -> Wafers:
    start = formats.first_bytes(path)
    if formats.is_stdf(start):
        lot, wafers = formats.names_before_damage(path)
        return _as_keys({(lot, wafer) for wafer in wafers or [""]}, [layout])
    if formats.is_parquet(start):
        return wafers_in(read_content(origin, path, encoding, layout), [layout])
    found, pages = Wafers(), pages_of(origin, path, encoding, layout)
    if isinstance(pages[0], Text) and b'"' in (content := path.read_bytes()):  # one may be unclosed
        unquoted = content.replace(b'"', b"")
        pages = [*pages, Text(origin, unquoted, encoding or layout.file.encoding)]
    for page in pages:
        rows = list(islice(_rows_before_damage(page), _MOST_ROWS))
        for table in islice(_tables(page, rows, layout), 1):
            found |= wafers_in([table], [layout])
        above = stated_above("lot", rows[:_FIRST_ROWS]), stated_above("wafer", rows[:_FIRST_ROWS])
        lots = {lot for lot, _ in found}
        found |= {wafer for wafer in _as_keys([above], [layout]) if wafer[0] not in lots}
    return found


def _rows_before_damage(page: Text | Sheet) -> Iterator[Row]:
    with suppress(InputError):
        yield from page.rows()


def _tables(page: Text | Sheet, rows: list[Row], layout: Layout) -> Iterator[Table]:
    """Of all the rows, cut to the table's width, and of ever fewer."""
    with suppress(InputError):
        reader = reader_of(page, layout)
        while reader and rows and rows[-1].line >= reader.first_line:
            with suppress(InputError):
                yield reader.read_rows(Row(line, cells[: reader.width]) for line, cells in rows)
            rows = rows[: len(rows) // 2]


def _as_keys(
    named: Collection[tuple[str | None, str | None]], layouts: Collection[Layout]
) -> Wafers:
    patterns = {layout.lot.pattern for layout in layouts}
    return {
        (key, canonical_id(wafer or ""))
        for lot, wafer in named
        for pattern in patterns
        if lot and (key := canonical_id((pattern and short_lot(lot, pattern)) or lot))
    }
