"""Tables of later verdicts to chips that have a label and no tests."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from chipqa.core.chips import Chips, Reading
from chipqa.core.errors import InputError, parameter
from chipqa.core.identity import Identity
from chipqa.core.same_chip import has_place, is_running_number
from chipqa.core.specs import TestSpec
from chipqa.core.text import counted, listed
from chipqa.core.verdicts import Verdicts
from chipqa.files.columns import Clues, Proposal, Proposed, no_good_chip, propose, stated_ranges
from chipqa.files.datasets.records import read_chips
from chipqa.files.ids import coded
from chipqa.files.layout import Found
from chipqa.files.names import chip_id_rank, identity_field
from chipqa.files.options import ReadOptions
from chipqa.files.table import Column, Table, is_unnamed, layout_error, unnamed


def later_verdicts(
    tables: Sequence[Table], label: str | None, accept: str | None, returns: bool, found: Found
) -> Chips:
    """The rows that give a verdict. Each has a `chip_id`, or `x` and `y`."""
    tables = [_with_id(_without_false_header(table)) for table in filter(len, tables)]
    options = ReadOptions(label=label, accept=accept, exclude=["stage"])
    proposal = propose(tables, Clues(options, found, later="returns" if returns else "verdicts"))
    are_datalogs = [_has_tests(table, proposal) for table in proposal.tables]
    files = [_checked(file, options, returns) for file in proposal.files]
    files = [_numbered_afresh(f) if own else f for f, own in zip(files, are_datalogs, strict=True)]
    tables, named_by = [file.table for file in files], files[0].identity.get("chip_id")
    notes = [f"Every chip that {f.table.origin} lists counts as bad." for f in files if not f.label]
    reading = Reading(notes=notes, id_column=named_by.name if named_by else None)
    rows = read_chips(replace(proposal, files=files), {}, reading)
    identity, verdicts = rows.identity, rows.label
    first = next((file.label for file in files if file.label), None)
    if accept and first and len(first.values) > 1 and not (verdicts.good.any() or returns):
        raise InputError(no_good_chip(verdicts, first.values))
    _check_identity(tables, identity, verdicts)
    if blank := int(np.count_nonzero(~verdicts.given)):
        if returns:
            raise InputError(
                f"{tables[0].origin} lists {counted(blank, 'chip')} with no {verdicts.column}, "
                f"which {parameter('unlisted')} would make good; give each a verdict, or remove "
                "its row"
            )
        rows = rows.noting(
            f"Skipped {counted(blank, 'row')} of {tables[0].origin} with no verdict."
        )
    # In a mere list, a pass after a failure may be another stage's, or a mistake.
    is_retestable = all(are_datalogs) and "stage" not in identity
    rows = rows.last_results() if is_retestable else rows
    return rows.take(rows.label.given)


def _checked(file: Proposed, options: ReadOptions, returns: bool) -> Proposed:
    """Checks the label and adds the stage. In returns with no label, every chip is bad."""
    table = file.table
    if file.doubt:
        may_go = returns and str(file.doubt).endswith(parameter("accept", "VALUE"))
        mend = ", or remove that column if every listed chip is bad" if may_go else ""
        raise InputError(f"{file.doubt}{mend}")
    if not file.label and (options.label or options.accept or not returns):
        raise InputError(
            f"no column of {table.origin} says which chips were good; name it with "
            f"{parameter('label', 'COLUMN')} or, if the file lists only bad chips, add "
            f"{parameter('unlisted', 'good')}. Its columns are "
            f"{listed(column.name for column in table.columns)}"
        )
    stages = {"stage": stage} if (stage := table.find("stage") or table.find("test stage")) else {}
    verdicts = (
        file.verdicts if file.label else replace(file.verdicts, bad=np.full(len(table), True))
    )
    return replace(file, verdicts=verdicts, identity={**file.identity, **stages})


def _has_tests(table: Table, proposal: Proposal) -> bool:
    """Whether it is a tester's datalog, and not only a list of chips and verdicts."""
    tests = (column for column in proposal.limits if table in column.parts and column.is_readable)
    return table.is_stdf or any(stated_ranges(test) or test.starts_fractional for test in tests)


def _numbered_afresh(file: Proposed) -> Proposed:
    """The file, marked as having its own numbers if its ids count from 0 or 1."""
    ids = coded(column.cells).canonical.values if (column := file.identity.get("chip_id")) else ()
    is_afresh = bool({"0", "1"}.intersection(ids)) and all(map(is_running_number, ids))
    datalog = replace(file.table.datalog, has_own_numbers=is_afresh)
    return replace(file, table=replace(file.table, datalog=datalog))


def _without_false_header(table: Table) -> Table:
    """Takes back a first row such as `SN0007,fail`, which passed for a header as it is text."""
    names = [column.name for column in table.columns]
    identified = any(chip_id_rank(name) is not None or identity_field(name) for name in names)
    identified = identified or any(column.role for column in table.columns)
    if identified or not (table.headed and re.search(r"\d", names[0])) or is_unnamed(names[0]):
        return table
    columns = []
    for n, column in enumerate(table.columns):
        first = pa.array([None if is_unnamed(column.name) else column.name], pa.string())
        cells = pa.chunked_array([first, *column.cells.cast(pa.string()).chunks])
        columns.append(Column(TestSpec(unnamed(n)), cells))
    lines = np.append(table.lines[0] - 1, table.lines)
    short_rows = {chip + 1: cells for chip, cells in table.short_rows.items()}
    return replace(table, columns=columns, lines=lines, headed=False, short_rows=short_rows)


def _with_id(table: Table) -> Table:
    """The table with its id named. Without a header, the chip's id comes first."""
    if table.headed or any(column.role for column in table.columns):
        return table
    first = table.columns[0]
    return table.with_columns({first: replace(first, role="chip_id")})


def _check_identity(tables: Sequence[Table], identity: Identity, verdicts: Verdicts) -> None:
    if "chip_id" not in identity and "x" not in identity:
        raise layout_error(
            f"{tables[0].origin} does not say which chip each row is; it needs a header with "
            f"chip_id, or x and y. Its columns are {listed(c.name for c in tables[0].columns)}"
        )
    placed = has_place(identity, verdicts.bad)
    for code, datalog in enumerate(identity["datalog"].values):
        if datalog.has_own_numbers and not placed[identity.codes("datalog") == code].any():
            raise InputError(
                f"{datalog.name} is a datalog with tests of its own, and its tester numbered the "
                "parts from 1, so those numbers are not the chips' earlier ones; give a file with "
                "their serial numbers, or their lot, wafer, x and y. If the numbers are the same, "
                "give a list of only the ids and verdicts"
            )
    is_named = identity["chip_id"].given | (identity["x"].given & identity["y"].given)
    nameless = verdicts.given & ~is_named
    for table in tables:
        if nameless[: len(table)].any():
            raise InputError(
                f"{table.origin}, {table.line_word} {table.lines[nameless.argmax()]} has a verdict "
                "but no chip_id, nor x and y; mend or remove that row"
            )
        nameless = nameless[len(table) :]
