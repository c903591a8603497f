"""Which wafers a file has results of, though no model takes it, or it cannot be read."""

from collections.abc import Collection, Generator, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from io import BytesIO
from itertools import islice
from pathlib import Path
from zlib import crc32

from chipqa.core.errors import InputError
from chipqa.core.identity import Identity, canonical_id
from chipqa.files import formats
from chipqa.files.columns import identity_in
from chipqa.files.formats import Sheet, Text
from chipqa.files.layout import Found, Layout
from chipqa.files.rows import datalog_above, reader_of, short_lot, stated_above
from chipqa.files.sources import Content, as_tables, pages_of, read_content
from chipqa.files.table import Row, Table

Wafers = set[tuple[str, str | None]]  # lots and wafers, in one spelling
Named = Collection[tuple[str | None, str | None]]  # as the file spells them

_MOST_ROWS, _FIRST_ROWS, _FIRST_BYTES = 1_000_000, 100, (2**20, 2**14)
_KINDS = _STARTED, _CHIP, _ROW = "started ", "chip ", "row "
_FEWEST_CELLS = 4  # in a chip's row, as against a line of the heading


@dataclass
class Remains:
    """What can still be read of a file."""

    wafers: Wafers = field(default_factory=set)
    # Its start time and its first chips, which tell a mended file from another of the same name.
    marks: set[str] = field(default_factory=set)
    # Checksums of its first rows that name the lot. They serve where it has no such marks.
    rows: set[str] = field(default_factory=set)

    def add_tables(self, content: Sequence[Content], layouts: Collection[Layout]) -> None:
        """Notes the tables' wafers and first chips, as any of the layouts would read them."""
        for columns in {(), *(tuple(layout.columns.items()) for layout in layouts)}:
            with suppress(InputError):  # it has no chips, or the layout does not fit
                tables = as_tables(content, Layout(columns=dict(columns)))
                identity = Identity.joined([identity_in(t, needs_places=False) for t in tables])
                named = set(zip(identity["lot"].tolist(), identity["wafer"].tolist(), strict=True))
                self.add(named, layouts, tables[0].datalog.started)
                for at in range(min(len(identity), _FIRST_ROWS)):
                    name = [identity[field][at] for field in ("x", "y", "chip_id")]
                    self.marks |= {f"{_CHIP}{name}"} if name != [None] * 3 else set()

    def add(self, named: Named, layouts: Collection[Layout], started: int = 0) -> None:
        self.wafers |= _as_keys(named, layouts)
        self.marks |= {f"{_STARTED}{started}"} if started else set()

    @property
    def telling(self) -> set[str]:
        """What to keep of a damaged file, for `starts_like`."""
        return self.marks or self.rows

    def starts_like(self, marks: Collection[str]) -> bool:
        """Whether it has half or more of those marks of each kind, as mending may change some."""
        kinds = ({mark for mark in marks if mark.startswith(kind)} for kind in _KINDS)
        own = self.marks | self.rows
        return bool(marks) and all(2 * len(theirs & own) >= len(theirs) for theirs in kinds)


def remains_of(path: Path, encoding: str | None, layouts: Collection[Layout]) -> Remains:
    """The wafers and first chips that a damaged file still shows. It raises nothing."""
    found, distinct = Remains(), {each.model_dump_json(): each for each in layouts}.values()
    with suppress(Exception), closing(formats.members_before_damage(path)) as members:
        for member in members:
            own = Remains()
            with closing(_ever_less_of(member)) as parts:
                while not own.wafers and (part := next(parts, None)):
                    for layout in distinct:
                        with suppress(Exception):
                            _read(own, path.name, part, encoding, layout)
            found.wafers |= own.wafers
            found.marks |= own.marks
            found.rows |= own.rows
    return found


def _ever_less_of(path: Path) -> Generator[Path, None, None]:
    """All of it may be too much for the memory, or may end in what is not text."""
    yield path
    for size in _FIRST_BYTES:
        with path.open("rb") as file:
            lines = file.read(size).rpartition(b"\n")[0]
        with formats.copied(path.name, BytesIO(lines)) as start:
            yield start


def _read(found: Remains, origin: str, path: Path, encoding: str | None, layout: Layout) -> None:
    start = formats.first_bytes(path)
    if formats.is_stdf(start):
        lot, wafers, started = formats.names_before_damage(path)
        found.add({(lot, wafer) for wafer in wafers or [""]}, [layout], started)
        return
    if formats.is_parquet(start):
        found.add_tables(read_content(origin, path, encoding, layout), [layout])
        return
    pages = pages_of(origin, path, encoding, layout)
    if isinstance(pages[0], Text) and b'"' in (content := path.read_bytes()):  # one may be unclosed
        unquoted = content.replace(b'"', b"")
        pages = [*pages, Text(origin, unquoted, encoding or layout.file.encoding)]
    for page in pages:
        rows = list(islice(_rows_before_damage(page), _MOST_ROWS))
        for table in islice(_tables(page, rows, layout), 1):
            found.add_tables([table], [layout])
        above = stated_above("lot", rows[:_FIRST_ROWS]), stated_above("wafer", rows[:_FIRST_ROWS])
        if not found.marks:
            found.add((), [layout], datalog_above(origin, rows[:_FIRST_ROWS]).started)
        lots = {lot for lot, _ in found.wafers}
        found.wafers |= {wafer for wafer in _as_keys([above], [layout]) if wafer[0] not in lots}
        lots = {lot for lot, _ in found.wafers}
        for _, cells in rows[:_FIRST_ROWS]:
            if len(cells) >= _FEWEST_CELLS and lots.intersection(map(canonical_id, cells)):
                found.rows.add(f"{_ROW}{crc32(ascii(cells).encode())}")


def _rows_before_damage(page: Text | Sheet) -> Iterator[Row]:
    with suppress(InputError):
        yield from page.rows()


def _tables(page: Text | Sheet, rows: list[Row], layout: Layout) -> Iterator[Table]:
    """Yields tables of all the rows, cut to the table's width, and of ever fewer."""
    with suppress(InputError):
        reader = reader_of(page, layout.model_copy(update={"found": Found()}))
        while reader and rows and rows[-1].line >= reader.first_line:
            with suppress(InputError):
                yield reader.read_rows(Row(line, cells[: reader.width]) for line, cells in rows)
            rows = rows[: len(rows) // 2]


def _as_keys(named: Named, layouts: Collection[Layout]) -> Wafers:
    patterns = {layout.lot.pattern for layout in layouts}
    return {
        (key, canonical_id(wafer or ""))
        for lot, wafer in named
        for pattern in patterns
        if lot and (key := canonical_id((pattern and short_lot(lot, pattern)) or lot))
    }
