"""One file's table, whatever its format, before its columns have roles."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from chipqa.core.arrays import Flags
from chipqa.core.errors import InputError, parameter
from chipqa.core.identity import Coded, Datalog
from chipqa.core.specs import TestSpec
from chipqa.core.text import counted, listed
from chipqa.core.verdicts import Verdicts
from chipqa.files.layout import Found
from chipqa.files.names import key

SEE_INSPECT = ". `chipqa inspect FILE` shows how a file is read"


class Row(NamedTuple):
    """A row of a text file or a sheet, before anyone knows which rows are chips."""

    line: int
    cells: list[str]  # stripped, and not all empty


@dataclass(frozen=True)
class Body:
    """A run of rows, by column. An empty cell is null, or NaN in a column of numbers."""

    columns: list[pa.ChunkedArray]
    lines: range | NDArray[np.int64]
    lengths: dict[int, int]  # by position: how many cells a row had, if fewer than the others


@dataclass(frozen=True, eq=False)
class Column:
    spec: TestSpec  # with the stated limits, placeholders too, in the unit of the values
    cells: pa.ChunkedArray  # float64, or text
    aliases: tuple[str, ...] = ()  # what another file of the same product may call it
    objection: str | None = None  # to its limits, to follow "Held back because"
    is_stdf_test: bool = False
    failures: Flags | None = None  # the chips that the tester marked as failing this test
    role: str | None = None  # as a layout states it, or as it was in training

    @property
    def name(self) -> str:
        return self.spec.name


@dataclass(frozen=True, eq=False)
class Table:
    origin: str  # the file, as messages name it
    columns: list[Column]
    lines: range | NDArray[np.int64]  # where each chip stands in the file
    line_word: str = "line"
    headed: bool = True
    decimal_marks: str = "."  # those believed where a column's own numbers leave it open
    thousands_mark: str | None = None  # where a layout states the decimal one
    is_text: bool = False  # or a sheet: it has rows that a layout places
    empty_rows: Sequence[int] = ()  # the lines, among the chips', that hold only separators
    # For each chip whose row ended early, how many cells it had. The others are null.
    short_rows: Mapping[int, int] = field(default_factory=dict)
    lot: str | None = None  # of every chip, by the preamble
    wafer: str | None = None
    notes: list[str] = field(default_factory=list)  # sentences for the summary
    datalog: Datalog = field(default_factory=lambda: Datalog(""))  # what it says of its run
    part_flags: Verdicts | None = None  # an STDF file's verdicts
    temperatures: Coded | None = None  # of each chip, where a column gives several
    found: Found = field(default_factory=Found)  # what its reader found of its layout

    @property
    def is_stdf(self) -> bool:
        return self.part_flags is not None

    def __len__(self) -> int:
        return len(self.lines)

    def place(self, chip: int, column: Column) -> str:
        name = column.name if is_unnamed(column.name) else f"column {column.name!r}"
        return f"{self.origin}, {self.line_word} {self.lines[chip]}, {name}"

    def short_row_error(self, chip: int) -> str:
        """What to say of a short row that is not a failed chip's."""
        found = self.short_rows[chip]
        return (
            f"{self.origin}, {self.line_word} {self.lines[chip]}: {counted(found, 'value')} where "
            f"the table has {counted(len(self.columns), 'column')}, so none for column "
            f"{self.columns[found].name!r}; mend or remove that row"
        )

    def check_short_rows(self, verdicts: Verdicts) -> None:
        """A tester stops at a chip's first failure; any other short row is damaged."""
        for chip in self.short_rows:
            if not verdicts.bad[chip]:
                raise layout_error(self.short_row_error(chip))

    def take(self, chips: NDArray[np.intp]) -> "Table":
        """A table of text or a sheet, with these chips alone."""
        short = self.short_rows
        return replace(
            self,
            columns=[replace(column, cells=column.cells.take(chips)) for column in self.columns],
            lines=np.asarray(self.lines)[chips],
            short_rows={new: short[old] for new, old in enumerate(chips.tolist()) if old in short},
        )

    def at_step(self, step: str | None) -> "Table":
        return replace(self, datalog=replace(self.datalog, step=step))

    def with_columns(self, new: Mapping[Column, Column]) -> "Table":
        return replace(self, columns=[new.get(column, column) for column in self.columns])

    def find(self, name: str, title: str | None = None) -> Column | None:
        """The title tells apart the tests that share a number here, but did not in training."""
        found = self._by_key.get(key(name), [])
        if len(found) > 1:
            found = [column for column in found if column.name == name] or found
        if len(found) > 1 and title:
            found = [column for column in found if column.spec.title == title] or found
        if len(found) > 1:
            names = dict.fromkeys(column.name for column in found)
            mend = f"they are {listed(names)}" if len(names) > 1 else "give each its own name"
            raise InputError(f"{self.origin} has {len(found)} columns named {name!r}; {mend}")
        return found[0] if found else None

    def column(self, name: str) -> Column:
        if found := self.find(name):
            return found
        names = listed(column.name for column in self.columns)
        if self.headed:
            raise layout_error(f"{self.origin} has no column {name!r}; its columns are {names}")
        raise layout_error(
            f"{self.origin} has no header, so no column {name!r}; its columns were named {names}. "
            "Add a header line"
        )

    @cached_property
    def _by_key(self) -> dict[str, list[Column]]:
        by_key: dict[str, list[Column]] = {}
        for column in self.columns:
            name, unit, title = column.name, column.spec.unit, column.spec.title
            aliases = [f"{name} [{unit}]", f"{name} ({unit})"] if unit else []
            for alias in {key(alias) for alias in (name, title or name, *aliases, *column.aliases)}:
                by_key.setdefault(alias, []).append(column)
        return by_key


def layout_error(message: str) -> InputError:
    return InputError(f"{message}{SEE_INSPECT}, and {parameter('layout')} corrects that")


def unnamed(position: int) -> str:
    return f"column {position + 1}"


def is_unnamed(name: str) -> bool:
    return name.startswith("column ") and name[7:].isdigit()
