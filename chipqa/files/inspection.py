"""How a file is read, as a layout in commented TOML."""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from textwrap import wrap
from typing import Any

import numpy as np

from chipqa.core.errors import InputError, parameter
from chipqa.core.specs import OPEN, TestSpec
from chipqa.core.text import printable
from chipqa.core.verdicts import Verdicts, names_a_bin
from chipqa.files.columns import EMPTY, Label, Roles, find_label, identity_columns, match_columns
from chipqa.files.datasets import training_set
from chipqa.files.formats import Pages, Text
from chipqa.files.layout import Layout, TableReader, as_stated, main_reader, page_readers
from chipqa.files.numbers import numbers
from chipqa.files.options import ReadOptions
from chipqa.files.sources import first_pages, read_tables, rereadable
from chipqa.files.table import SEE_INSPECT, Column, Row, Table

_CHIPS, _ROWS, _COLUMNS, _WIDTH = 5, 20, 12, 100  # the most that are shown
_PLACES = {
    "names": "of the tests",
    "id_names": "of the other columns, if they have a header of their own",
    "units": "of the tests",
    "low": "limits",
    "high": "limits",
    "skip": "rows that are none of these",
}
_WAFER_EXAMPLE = {"x_grows": "right", "y_grows": "down", "flat": "down"}


def inspection(path: Path, options: ReadOptions) -> str:
    """What a later file may rightly do otherwise, such as its encoding, is only a comment."""
    with rereadable(path) as file:
        return _inspection(file, options)


def _inspection(path: Path, options: ReadOptions) -> str:
    layout = Layout.stated(None if options.layout is None else Path(options.layout))
    origin, pages = first_pages(path, options.encoding, layout)
    reader = table = refusal = None
    try:
        reader = main_reader(page_readers(origin, pages, layout)) if pages else None
        tables, _ = read_tables(path, options.encoding, layout)
        table = next((t for t in tables if reader and t.origin == reader.page.origin), tables[0])
        refusal = training_set(tables, options, [], None).reading.unlabelled
    except InputError as error:
        refusal = str(error)
    if table is None and reader:
        with suppress(InputError):
            rows = (row for row in reader.page.rows() if row.line >= reader.first_line)
            table = as_stated(reader.read_rows(islice(rows, _CHIPS)), layout) or None

    stated = layout.as_data() or {}
    roles = _roles(table, options) if table else {}
    geometry = asdict(table.datalog.geometry) if table else {}
    lines = [
        *_remark(f"The layout of {origin}. Correct what is wrong, and pass it with "
                 f"{parameter('layout')}. Whatever you delete is found from each file."),
        *_remark(f"Training would refuse: {refusal.partition(SEE_INSPECT)[0]}." if refusal else ""),
        *_text(reader, pages, stated),
        *_table("words", stated, {}, {"over_range": ["999.9"], "missing": ["untested"]}),
        *_columns(table, roles),
        *_table("lot", stated, {}, {"pattern": "^([^-]+)"}),
        *_table("wafer", stated, geometry | {"centre": None}, _WAFER_EXAMPLE),
        *([] if pages else _table("stdf", stated, {}, {"sampled": True, "strips": True})),
        *(_first_chips(table, roles) if table else []),
    ]  # fmt: skip
    return "".join(f"{printable(line.rstrip())}\n" for line in lines)


def _text(reader: TableReader | None, pages: Pages, stated: Mapping[str, Any]) -> Iterator[str]:
    if not pages:
        return
    page = reader.page if reader else pages[0]
    found: dict[str, Any] = {"sheets": [page.name]}
    if isinstance(page, Text):
        found = {"encoding": page.encoding, "delimiter": page.delimiter or " "}
        found["decimal"] = reader.blank.decimal_marks[-1:] or None if reader else None
    yield from _table("file", stated, found, {})
    yield from ("", "[rows]")
    first_chip = reader.first_line if reader else 0
    shown = [row for row in islice(page.rows(), 1_000) if row.line <= first_chip or not reader]
    for row in shown[-2 * _ROWS :] if reader else shown[:_ROWS]:
        yield _clipped(f"# {row.line:>4}: {_cells(row)}")
    yield from _remark("Give a row by its number, or by a cell that only it has; 0 is none.")
    for place, what in _PLACES.items():
        own = stated.get("rows", {}).get(place)
        numbers = getattr(reader.proposal.rows, place) if reader and own is None else own
        is_live = own is not None or (numbers and place != "skip") or (reader and place == "names")
        value = numbers[0] if numbers and len(numbers) == 1 else numbers or 0
        yield f"{'' if is_live else '# '}{place} = {_toml(value)}  # {what}"
    yield f"first_chip = {first_chip}" if reader else "# first_chip = 2"


def _table(
    name: str, stated: Mapping[str, Any], found: Mapping[str, Any], examples: Mapping[str, Any]
) -> Iterator[str]:
    yield from ("", f"[{name}]")
    own = stated.get(name, {})
    yield from (f"{key} = {_toml(value)}" for key, value in own.items())
    for key in (key for key in {**examples, **found} if key not in own):
        if found.get(key) is not None:
            yield f"# {key} = {_toml(found[key])}  # as in this file"
        elif key in examples:
            yield f"# {key} = {_toml(examples[key])}  # for example"


def _roles(table: Table, options: ReadOptions) -> dict[Column, tuple[str | None, str]]:
    """Each column's role, or None if it is in doubt, and a remark."""
    label = None
    with suppress(InputError):
        label = find_label(table, options.label, options.accept)
    taken = {label.column} if label else set()
    matched = match_columns([table], taken)
    roles = Roles([table], matched, _verdicts(table, label, options.accept))
    found: dict[Column, tuple[str | None, str]] = {}
    for column in matched:
        part = column.parts[table]
        try:
            why = roles.why_not(column, False)
            bounds = OPEN if why else next(iter(roles.limits(column)), OPEN)
        except InputError:  # a word among its numbers
            why, bounds = None, part.spec.bounds
        found[part] = ("ignore", why) if why else ("test", _about(part.spec.with_bounds(*bounds)))
    if all(role == "ignore" for role, _ in found.values()):
        found = {part: (None, why) for part, (_, why) in found.items()}
    taken |= {part for part, (role, _) in found.items() if role == "test"}
    for part, (role, why) in found.items():
        if role == "ignore" and (part.role == "bin" or (not part.role and names_a_bin(part.name))):
            found[part] = "bin", ""
        elif role == "ignore" and not part.role and (why == EMPTY or not label):
            found[part] = None, why
    found |= {part: (field, "") for field, (part, _) in identity_columns(table, taken).items()}
    found |= {label.column: ("label", "")} if label else {}
    return {column: found[column] for column in table.columns}


def _verdicts(table: Table, label: Label | None, accept: str | None) -> Verdicts:
    """Where the good value is in doubt, most chips are likely to be good."""
    if label:
        with suppress(InputError):
            return label.read(accept)
        with suppress(InputError):
            return max(map(label.read, label.values), key=lambda each: int(each.good.sum()))
    return Verdicts.unknown(len(table))


def _about(spec: TestSpec) -> str:
    low, high = spec.low_limit, spec.high_limit
    sides = [f"{word} {x:.9g}" for word, x in (("from", low), ("up to", high)) if x is not None]
    limits = " ".join(sides) or "no limits"
    return ", ".join(filter(None, [spec.title, spec.unit, limits]))


def _columns(table: Table | None, roles: Mapping[Column, tuple[str | None, str]]) -> Iterator[str]:
    yield from ("", "[columns]")
    yield from _remark("test, label, bin, chip_id, lot, wafer, x, y, site, retest or ignore.")
    names = [column.name.casefold() for column in roles]
    for column, (role, remark) in roles.items():
        # An STDF file says itself what its columns are, and its tests' names depend on the files.
        is_sure = role and names.count(column.name.casefold()) == 1 and table and not table.is_stdf
        line = (
            f'{"" if is_sure or column.role else "# "}{_toml(column.name)} = "{role or "ignore"}"'
        )
        yield f"{line}  # {remark}" if remark and not (column.role and role != "test") else line


def _first_chips(table: Table, roles: Mapping[Column, tuple[str | None, str]]) -> Iterator[str]:
    about = {"lot": table.lot, "wafer": table.wafer}
    about |= {"part type": table.datalog.part_type}
    about |= {name: getattr(table.datalog, name) for name in ("program", "revision", "step")}
    if table.datalog.started:
        about["started"] = str(np.datetime64(table.datalog.started, "s"))
    yield ""
    yield from _remark("; ".join(f"{name} {value}" for name, value in about.items() if value))
    for note in table.notes:
        yield from _remark(note)
    yield "# The first chips, as they are read:"
    used = [(column, role) for column, (role, _) in roles.items() if role not in (None, "ignore")]
    columns = [[c.name[:24], f"({role})", *_values(table, c, role)] for c, role in used[:_COLUMNS]]
    for row in zip(*columns, strict=True):
        cells = (cell.rjust(max(map(len, own))) for cell, own in zip(row, columns, strict=True))
        yield "#   " + "  ".join(cells) + "  ..." * (len(used) > _COLUMNS)


def _values(table: Table, column: Column, role: str | None) -> list[str]:
    if role == "test":
        with suppress(InputError):
            return ["" if np.isnan(x) else f"{x:.9g}" for x in numbers(table, column)[:_CHIPS]]
    return ["" if cell is None else str(cell)[:24] for cell in column.cells[:_CHIPS].to_pylist()]


def _toml(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _remark(text: str) -> Iterable[str]:
    return wrap(text, _WIDTH, initial_indent="# ", subsequent_indent="# ", break_on_hyphens=False)


def _cells(row: Row) -> str:
    return "|".join(row.cells[:_WIDTH])


def _clipped(line: str) -> str:
    return line if len(line) <= _WIDTH else f"{line[: _WIDTH - 3]}..."
