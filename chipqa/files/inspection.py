"""How a file is read, as a layout in commented TOML."""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from textwrap import wrap
from typing import Any, get_args

import numpy as np

from chipqa.core.errors import InputError, parameter
from chipqa.core.specs import OPEN, TestSpec
from chipqa.core.text import printable
from chipqa.files.columns import EMPTY, Clues, Proposal, Proposed, propose
from chipqa.files.datasets import chips_to_train_on
from chipqa.files.formats import Pages, Text
from chipqa.files.layout import ColumnRole, Layout
from chipqa.files.numbers import numbers
from chipqa.files.options import ReadOptions
from chipqa.files.rows import TableReader, as_stated, main_reader, page_readers
from chipqa.files.sources import first_pages, read_tables, rereadable
from chipqa.files.table import SEE_INSPECT, Column, Table, unnamed

Roles = dict[Column, tuple[str | None, str]]

_CHIPS, _ROWS, _COLUMNS, _WIDTH = 5, 20, 12, 100  # the most that are shown
_PLACES = {
    "names": "of the tests",
    "id_names": "of the other columns, if they have a header of their own",
    "units": "of the tests",
    "low": "limits",
    "high": "limits",
    "sides": "of < and >, where one row is both low and high",
    "skip": "rows that are none of these",
}
_STDF_EXAMPLE = {"sampled": True, "strips": True, "wafer": "none"}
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
        refusal = chips_to_train_on(propose(tables, Clues(options)), options).reading.unlabelled
    except InputError as error:
        refusal = str(error)
    if table is None and reader:
        with suppress(InputError):
            rows = (row for row in reader.page.rows() if row.line >= reader.first_line)
            table = as_stated(reader.read_rows(islice(rows, _CHIPS)), layout) or None

    stated = layout.as_data() or {}
    roles: Roles = {}
    if table:
        with suppress(InputError):
            proposal = propose([table], Clues(options))
            table, roles = proposal.tables[0], _roles(proposal, proposal.files[0])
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
        *([] if pages else _table("stdf", stated, {}, _STDF_EXAMPLE)),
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
        line = f"# {row.line:>4}: {'|'.join(row.cells[:_WIDTH])}"
        yield line if len(line) <= _WIDTH else f"{line[: _WIDTH - 3]}..."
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


def _roles(proposal: Proposal, file: Proposed) -> Roles:
    """Each column's role, or None if it is in doubt, and a remark."""
    found: Roles = {}
    for column, role, own in proposal.roles(file):
        why = proposal.non_tests.get(own, "") if own and role == "ignore" else ""
        if own and role == "test":
            why = _about(column.spec.with_bounds(*next(iter(proposal.limits[own]), OPEN)))
        is_unsure = why == EMPTY or not (file.label and proposal.limits)
        found[column] = None if role == "ignore" and is_unsure and not column.role else role, why
    return found


def _about(spec: TestSpec) -> str:
    low, high = spec.low_limit, spec.high_limit
    sides = [f"{word} {x:.9g}" for word, x in (("from", low), ("up to", high)) if x is not None]
    limits = " ".join(sides) or "no limits"
    return ", ".join(filter(None, [spec.title, spec.unit, limits]))


def _columns(table: Table | None, roles: Roles) -> Iterator[str]:
    yield from ("", "[columns]")
    *others, last = get_args(ColumnRole)
    yield from _remark(f"{', '.join(others)} or {last}.")
    names = [column.name.casefold() for column in roles]
    for n, (column, (role, remark)) in enumerate(roles.items()):
        name = column.name if table and table.headed else unnamed(n)
        # An STDF file says itself what its columns are, and its tests' names depend on the files.
        is_sure = role and names.count(column.name.casefold()) == 1 and table and not table.is_stdf
        line = f'{"" if is_sure or column.role else "# "}{_toml(name)} = "{role or "ignore"}"'
        yield f"{line}  # {remark}" if remark and not (column.role and role != "test") else line


def _first_chips(table: Table, roles: Roles) -> Iterator[str]:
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
        yield "#   " + "  ".join(cells) + ("  ..." if len(used) > _COLUMNS else "")


def _values(table: Table, column: Column, role: str | None) -> list[str]:
    if role == "test":
        with suppress(InputError):
            return ["" if np.isnan(x) else f"{x:.9g}" for x in numbers(table, column)[:_CHIPS]]
    return ["" if cell is None else str(cell)[:24] for cell in column.cells[:_CHIPS].to_pylist()]


def _toml(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _remark(text: str) -> Iterable[str]:
    return wrap(text, _WIDTH, initial_indent="# ", subsequent_indent="# ", break_on_hyphens=False)
